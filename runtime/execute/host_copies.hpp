// A launch's operands, copied from a device's memory to the host's, so that the CPU plugin can run it.
#pragma once

#include <span>
#include <vector>

#include "runtime/execute/device.hpp"

namespace kernelc::runtime {

class HostCopies {
 public:
  // `opaque_bytes` has an entry for each input and then each output, which is read if that operand is opaque.
  // Outputs are copied too, since an op may write only a part of one.
  HostCopies(const Device& device, const Device& cpu, const kc_launch& original,
             std::span<const size_t> opaque_bytes, size_t scratch_bytes);
  HostCopies(const HostCopies&) = delete;
  HostCopies& operator=(const HostCopies&) = delete;

  // The same launch, on the copies.
  const kc_launch& launch() const { return launch_; }
  // Copies the outputs and the counters to the device. What lies between a strided output's elements is left alone.
  void write_back() const;

 private:
  std::byte* allocate(size_t bytes);
  std::byte* download(const void* from, size_t bytes);
  kc_operand copy_of(kc_operand operand, size_t opaque_bytes);
  void upload(void* to, const void* from, size_t bytes) const;

  const Device& device_;
  const Device& cpu_;
  const kc_launch& original_;
  std::span<const size_t> opaque_bytes_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<kc_operand> operands_;
  std::vector<const kc_operand*> pointers_;
  kc_launch launch_;
};

}  // namespace kernelc::runtime
