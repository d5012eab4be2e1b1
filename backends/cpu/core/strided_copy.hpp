// Copies a small matrix between any two layouts.
#pragma once

#include <cstdint>

namespace kernelc::cpu {

// In elements.
struct Steps {
  int64_t row;
  int64_t column;
};

// An element has 1, 2, 4 or 8 bytes.
void copy_strided(void* to, Steps to_steps, const void* from, Steps from_steps, int64_t rows, int64_t columns,
                  int element_bytes);

}  // namespace kernelc::cpu
