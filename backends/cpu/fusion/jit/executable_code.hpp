// Machine code in pages of its own, which are never writable and executable at once.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace kernelc::cpu::jit {

// The pages are private and no lock guards them, so they are as good in the child of a fork.
class ExecutableCode {
 public:
  // Throws std::system_error if the system refuses, as SELinux and systemd's MemoryDenyWriteExecute may.
  explicit ExecutableCode(std::span<const uint8_t> code);

  template <class Function>
  Function* entry() const {
    return reinterpret_cast<Function*>(pages_.get());
  }

 private:
  struct Unmap {
    void operator()(void* pages) const;

    size_t bytes;
  };

  std::unique_ptr<void, Unmap> pages_;
};

}  // namespace kernelc::cpu::jit
