// Conversion between element types.
#pragma once

#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::formats {

// Rounds once, to nearest even; FP8 saturates. A value that an integer type cannot hold, a fraction included, is a
// Fault, and so is a real type for complex values. The result is aligned, and shares the array's memory if nothing
// had to change.
Dense convert(const Dense& array, Dtype to);

// The element at a row-major position, with all its digits.
std::string entry_text(const Dense& array, size_t position);

}  // namespace kernelc::formats
