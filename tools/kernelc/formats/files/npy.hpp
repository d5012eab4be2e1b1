// NumPy's .npy, versions 1 to 3.
#pragma once

#include <string>

#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::formats {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

inline constexpr size_t kLongestNpyHeader = size_t{1} << 20;

Dense read_npy(const Bytes& file);

// Finds every fault that read_npy would, and reads no more than the header.
void check_npy(const Bytes& file);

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
