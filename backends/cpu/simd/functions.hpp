// Elementary functions of a path's vectors of floats.
#pragma once

#include "backends/cpu/simd/floats.hpp"

namespace kernelc::cpu::KC_PATH {

[[gnu::always_inline]] inline Floats blend(Words mask, Floats a, Floats b) { return mask ? a : b; }
inline Floats to_floats(Words x) { return __builtin_convertvector(x, Floats); }

}  // namespace kernelc::cpu::KC_PATH

#include "backends/cpu/simd/elementary.hpp"
