#include "backends/cpu/fusion/jit/executable_code.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <system_error>

namespace kernelc::cpu::jit {

void ExecutableCode::Unmap::operator()(void* pages) const { munmap(pages, bytes); }

ExecutableCode::ExecutableCode(std::span<const uint8_t> code) : pages_(nullptr, Unmap{code.size()}) {
  void* pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  pages_.reset(pages);
  std::memcpy(pages, code.data(), code.size());
  if (mprotect(pages, code.size(), PROT_READ | PROT_EXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "mprotect");
}

}  // namespace kernelc::cpu::jit
