#include "backends/cuda/host/jit/index.hpp"

#include <fmt/format.h>

#include <kernelc/plugin.hpp>
#include <sstream>

namespace kernelc::cuda {
namespace {

template <class Value>
Value read_field(std::istream& lines, std::string_view name) {
  std::string word;
  Value value{};
  if (lines >> word >> value && word == name) return value;
  throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("{} is damaged: it has no '{}' line", kIndexFile, name));
}

}  // namespace

std::string write_index(const Index& index) {
  std::string text = fmt::format("interface {}\nnvrtc {}\n", kernel_interface(), index.nvrtc_version);
  for (const auto& [expression, symbol] : index.symbols) text += fmt::format("{} {}\n", symbol, expression);
  return text;
}

Index read_index(std::string_view text) {
  std::istringstream lines{std::string(text)};
  if (const auto interface = read_field<std::string>(lines, "interface"); interface != kernel_interface()) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED,
                          fmt::format("its kernels have interface version {}, and this plugin calls version {}",
                                      interface, kernel_interface()));
  }
  Index index{read_field<int>(lines, "nvrtc")};
  for (std::string symbol, expression; lines >> symbol >> std::ws && std::getline(lines, expression);) {
    index.symbols[expression] = symbol;
  }
  return index;
}

}  // namespace kernelc::cuda
