// The environment's settings, which ptxsim.h lists.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "tools/ptxsim/device/fault.hpp"

namespace kernelc::ptxsim {

inline std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline uint64_t number_setting(const char* name, uint64_t otherwise) {
  const std::string_view text = setting(name);
  if (text.empty()) return otherwise;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) {
    throw Fault(CUDA_ERROR_INVALID_VALUE, fmt::format("{} must be a whole number, not '{}'", name, text));
  }
  return value;
}

}  // namespace kernelc::ptxsim
