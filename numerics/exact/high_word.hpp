// The upper half of a 64-bit product, which is one instruction on a GPU.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

#ifdef __CUDACC__
KC_HD uint32_t high_word_of_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
#else
KC_HD uint32_t high_word_of_product(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
#endif

}  // namespace kernelc::numerics
