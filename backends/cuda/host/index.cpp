#include "backends/cuda/host/index.hpp"

#include <fmt/format.h>

#include <kernelc/plugin.hpp>
#include <sstream>

#include "backends/cuda/kernels/layouts.hpp"

namespace kernelc::cuda {
namespace {

int read_field(std::istream& lines, std::string_view name) {
  std::string word;
  int value = 0;
  if (lines >> word >> value && word == name) return value;
  throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("{} is damaged: it has no '{}' line", kIndexFile, name));
}

}  // namespace

std::string write_index(const Index& index) {
  std::string text = fmt::format("interface {}\nnvrtc {}\n", kKernelInterface, index.nvrtc_version);
  for (const auto& [expression, symbol] : index.symbols) text += fmt::format("{} {}\n", symbol, expression);
  return text;
}

Index read_index(std::string_view text) {
  std::istringstream lines{std::string(text)};
  if (const int interface = read_field(lines, "interface"); interface != kKernelInterface) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED,
                          fmt::format("its kernels have interface version {}, and this plugin calls version {}: "
                                      "compile the program again with this kernelc",
                                      interface, kKernelInterface));
  }
  Index index{read_field(lines, "nvrtc")};
  for (std::string symbol, expression; lines >> symbol >> std::ws && std::getline(lines, expression);) {
    index.symbols[expression] = symbol;
  }
  return index;
}

}  // namespace kernelc::cuda
