#include "tools/ptxsim/ptx/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "tools/ptxsim/device/fault.hpp"

namespace kernelc::ptxsim {
namespace {

template <class Header>
Header elf_header_at(const char* place) {
  Header header;
  std::memcpy(&header, place, sizeof header);
  return header;
}

}  // namespace

std::string ptx_in_cubin(const char* image) {
  const auto file = elf_header_at<Elf64_Ehdr>(image);
  if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_machine != EM_CUDA)
    throw Fault(CUDA_ERROR_INVALID_IMAGE, "the image is an ELF file, but no CUBIN");
  const auto section = [&](size_t index) {
    return elf_header_at<Elf64_Shdr>(image + file.e_shoff + index * file.e_shentsize);
  };
  const char* const names = image + section(file.e_shstrndx).sh_offset;
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr found = section(index);
    if (!std::string_view(names + found.sh_name).starts_with(".nv_debug_ptx_txt")) continue;
    // Each line is a C string.
    std::string text(image + found.sh_offset, found.sh_size);
    std::ranges::replace(text, '\0', '\n');
    return text;
  }
  throw Fault(CUDA_ERROR_INVALID_IMAGE, "the CUBIN holds no PTX: compile it with --generate-line-info");
}

}  // namespace kernelc::ptxsim
