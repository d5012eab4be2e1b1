// Reads a struct of the embedding API that starts with its size.
#pragma once

#include <algorithm>
#include <cstring>

#include "runtime/error.hpp"

namespace kernelc::runtime {

// Fields that the host's version lacks are zero, as is all of a null struct.
template <class T>
T read_sized(const T* given, const char* name) {
  T known;
  std::memset(&known, 0, sizeof known);
  if (given == nullptr) return known;
  if (given->size <= sizeof given->size) fail(KC_ERROR_INVALID_CALL, "the `size` of a {} must be set", name);
  std::memcpy(&known, given, std::min(given->size, sizeof known));
  return known;
}

}  // namespace kernelc::runtime
