// NumPy's .npy, versions 1 to 3.
#pragma once

#include <string>

#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

Dense read_npy(const Bytes& file);

// A .npy that holds one string, of ASCII letters.
std::string read_npy_word(const Bytes& file);

// A file is its header followed by its data.
struct NpyParts {
  std::string header;
  Bytes data;
};

// A type that NumPy lacks becomes f32.
NpyParts npy_parts(const Dense& array);

// What read_npy_word reads.
NpyParts npy_word_parts(std::string_view word);

}  // namespace kernelc::formats
