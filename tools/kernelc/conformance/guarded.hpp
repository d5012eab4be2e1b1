// A tensor on a device, amid bytes that no kernel may change. They are NaN in every float type, so that a stray
// read shows too.
#pragma once

#include <kernelc/kernelc.hpp>

#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::conformance {

// kScattered has the first axis fastest and backwards, and a gap after each run.
enum class Layout { kRowMajor, kScattered };

class GuardedTensor {
 public:
  // With no bytes in `content`, the elements start as the guard does.
  GuardedTensor(Device device, DLDataType dtype, const formats::Dense& content, Layout layout);

  // It borrows from this.
  DLTensor tensor();
  // Throws a Fault that names the tensor if a byte around or between the elements has changed.
  formats::Dense read(std::string_view name) const;

 private:
  // Calls visit(offset in the buffer, offset in a row-major array) for each element.
  template <class Visit>
  void for_each_element(const Visit& visit) const;

  Device device_;
  DLDataType dtype_;
  formats::Dtype element_;
  formats::Shape shape_;
  formats::Shape strides_;
  int64_t first_ = 0;  // the offset of element (0, 0, ...), in bytes
  size_t bytes_ = 0;
  std::shared_ptr<void> memory_;
};

}  // namespace kernelc::conformance
