// The vectors that an instance keeps from call to call, in device memory.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/execute/function.hpp"

namespace kernelc::runtime {

class States {
 public:
  explicit States(const Function& function);

  std::byte* data(size_t index) const { return static_cast<std::byte*>(memory_[index].get()); }
  void read(const char* name, std::span<float> values, void* stream) const;
  void write(const char* name, std::span<const float> values, void* stream) const;

 private:
  void* find(const char* name, size_t length) const;

  const Function& function_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace kernelc::runtime
