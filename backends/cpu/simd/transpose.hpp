// Transposes a square of vectors in registers.
#pragma once

#include <utility>

#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

// Swaps the off-diagonal Span × Span squares of each square of twice that size, and so on down to single entries.
template <size_t Span, class Vector, size_t Side, size_t... Lane>
[[gnu::always_inline]] inline void swap_squares(Vector (&square)[Side], std::index_sequence<Lane...> lanes) {
  KC_UNROLL_ALL
  for (size_t i = 0; i < Side; ++i) {
    if ((i & Span) != 0) continue;
    const Vector upper = square[i];
    const Vector lower = square[i + Span];
    square[i] = __builtin_shufflevector(upper, lower, ((Lane & Span) != 0 ? Side + Lane - Span : Lane)...);
    square[i + Span] = __builtin_shufflevector(upper, lower, ((Lane & Span) != 0 ? Side + Lane : Lane + Span)...);
  }
  if constexpr (Span > 1) swap_squares<Span / 2>(square, lanes);
}

template <class Vector, size_t Side>
[[gnu::always_inline]] inline void transpose(Vector (&square)[Side]) {
  swap_squares<Side / 2>(square, std::make_index_sequence<Side>());
}

}  // namespace kernelc::cpu::KC_PATH
