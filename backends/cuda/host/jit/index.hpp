// The file that tells load() what compile() made. It is text:
//
//     interface <kernel_interface()>
//     nvrtc 13000
//     <symbol> <name expression>     (a line for each kernel)
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kernelc::cuda {

inline constexpr std::string_view kIndexFile = "index.txt";

// A digest of every header that the host and the kernels share. embed_sources.cmake defines it.
const char* kernel_interface();

struct Index {
  int nvrtc_version = 0;
  std::map<std::string, std::string> symbols;  // by name expression
};

std::string write_index(const Index& index);

// Throws plugin::Failure if the text is damaged, or if its kernels take other arguments than this plugin passes.
Index read_index(std::string_view text);

}  // namespace kernelc::cuda
