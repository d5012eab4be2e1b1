// Products of a few rows x with a large operand w, which is read once, in the order of its memory.
#pragma once

#include "backends/cpu/mainloop/simd/piece.hpp"
#include "backends/cpu/mainloop/simd/thin_fp4.hpp"

namespace kernelc::cpu::KC_PATH {

// Of w, at a time.
inline constexpr int64_t kDottedTogether = kFloatLanes == 16 ? 4 : 2;
inline constexpr int64_t kSweptTogether = kFloatLanes == 16 ? 8 : 4;

// The sums of neighbouring lanes: those of a, and then those of b.
template <size_t... Lane>
[[gnu::always_inline]] inline Floats pair_sums(Floats a, Floats b, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (2 * Lane)...) + __builtin_shufflevector(a, b, (2 * Lane + 1)...);
}

// Lane i of the result is the sum of the lanes of x[i].
[[gnu::always_inline]] inline Floats lane_sums(const Floats (&x)[kDottedTogether]) {
  constexpr std::make_index_sequence<kFloatLanes> kEach;
  Floats sums = pair_sums(x[0], x[1], kEach);
  if constexpr (kDottedTogether == 4) {
    sums = pair_sums(sums, pair_sums(x[kDottedTogether - 2], x[kDottedTogether - 1], kEach), kEach);
  }
  KC_UNROLL_ALL
  for (int64_t merged = kDottedTogether; merged < kFloatLanes; merged *= 2) sums = pair_sums(sums, sums, kEach);
  return sums;
}

template <int64_t Rows>
[[gnu::always_inline]] inline void add_to_dots(const FloatRows& x, int64_t term, const Floats (&w)[kDottedTogether],
                                               Floats (&dots)[Rows][kDottedTogether]) {
  KC_UNROLL_ALL
  for (int64_t i = 0; i < Rows; ++i) {
    const auto left = load<Floats>(x[i] + term);
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kDottedTogether; ++j) dots[i][j] = multiply_add(left, w[j], dots[i][j]);
  }
}

// For a few rows of w, from `row` on.
template <int64_t Rows, class Element>
[[gnu::noinline]] void add_dots(const FloatRows x, const Reader<Element>& w, int64_t row, const FloatRows sums) {
  const int64_t whole =
      w.term_stride == 1 && row + kDottedTogether <= w.rows ? round_down(w.size_k, kFloatLanes) : 0;
  Floats dots[Rows][kDottedTogether] = {};
  Floats right[kDottedTogether];
  for (int64_t term = 0; term < whole; term += kFloatLanes) {
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kDottedTogether; ++j) {
      right[j] = w.whole_k(row + j, term);
      fetch_ahead(w.at(row + 2 * kDottedTogether + j, 0) + term);
    }
    add_to_dots(x, term, right, dots);
  }
  for (int64_t term = whole; term < w.size_k; term += kFloatLanes) {
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kDottedTogether; ++j) right[j] = w.any_k(row + j, term);
    add_to_dots(x, term, right, dots);
  }
  KC_UNROLL_ALL
  for (int64_t i = 0; i < Rows; ++i) {
    using Few = float __attribute__((vector_size(kDottedTogether * sizeof(float))));
    const Floats added = lane_sums(dots[i]);
    save(sums[i] + row, load<Few>(sums[i] + row) + load<Few>(&added));
  }
}

template <class Element>
void add_dotted(const FloatRows& x, int64_t rows, const Reader<Element>& w, const FloatRows& sums) {
  for (int64_t row = 0; row < w.rows; row += kDottedTogether) {
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4) add_dots<4>(x.from(i, 0), w, row, sums.from(i, 0));
    if (i + 3 == rows) add_dots<3>(x.from(i, 0), w, row, sums.from(i, 0));
    if (i + 2 == rows) add_dots<2>(x.from(i, 0), w, row, sums.from(i, 0));
    if (i + 1 == rows) add_dots<1>(x.from(i, 0), w, row, sums.from(i, 0));
  }
}

using SweptBlock = Floats[kSweptTogether][kPanelVectors];

[[gnu::always_inline]] inline void add_block(const FloatRows& x, int64_t rows, const SweptBlock& w,
                                             const FloatRows& sums) {
  for (int64_t i = 0; i < rows; ++i) {
    Floats run[kPanelVectors] = {};
    KC_UNROLL_ALL
    for (int64_t t = 0; t < kSweptTogether; ++t) {
      KC_UNROLL_ALL
      for (int64_t j = 0; j < kPanelVectors; ++j) run[j] = multiply_add(x[i][t] - Floats{}, w[t][j], run[j]);
    }
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kPanelVectors; ++j) {
      save(sums[i] + j * kFloatLanes, load<Floats>(sums[i] + j * kFloatLanes) + run[j]);
    }
  }
}

template <class Element>
void add_swept(const FloatRows x, int64_t rows, const Reader<Element> w, const FloatRows sums) {
  for (int64_t term = 0; term < w.size_k; term += kSweptTogether) {
    const int64_t whole =
        w.row_stride == 1 && term + kSweptTogether <= w.size_k ? round_down(w.rows, kPanelColumns) : 0;
    for (int64_t row = 0; row < whole; row += kPanelColumns) {
      SweptBlock block;
      KC_UNROLL_ALL
      for (int64_t t = 0; t < kSweptTogether; ++t) {
        KC_UNROLL_ALL
        for (int64_t j = 0; j < kPanelVectors; ++j) {
          block[t][j] = w.whole_rows(row + j * kFloatLanes, term + t);
          if (j * kFloatLanes * sizeof(Element) % kLineBytes != 0) continue;
          fetch_ahead(w.at(0, term + kSweptTogether + t) + row + j * kFloatLanes);
        }
      }
      add_block(x.from(0, term), rows, block, sums.from(0, row));
    }
    for (int64_t row = whole; row < w.rows; row += kPanelColumns) {
      SweptBlock block;
      for (int64_t t = 0; t < kSweptTogether; ++t) {
        for (int64_t j = 0; j < kPanelVectors; ++j) block[t][j] = w.any_rows(row + j * kFloatLanes, term + t);
      }
      add_block(x.from(0, term), rows, block, sums.from(0, row));
    }
  }
}

inline void add_thin(const FloatRows& x, int64_t rows, const Piece& piece, const FloatRows& sums) {
  if (piece.element == KC_ELEMENT_UI8) return add_thin_fp4(x, rows, piece, sums);
  with_reader(piece, [&](const auto& w) {
    w.has_closer_rows() ? add_swept(x, rows, w, sums) : add_dotted(x, rows, w, sums);
  });
}

}  // namespace kernelc::cpu::KC_PATH
