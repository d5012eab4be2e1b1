// Reads an operand of any narrow type and strides as scaled vectors of f32, and copies it to scratch.
#pragma once

#include "backends/cpu/mainloop/product_kernels.hpp"
#include "backends/cpu/simd/floats.hpp"
#include "backends/cpu/simd/transpose.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr int64_t kPanelVectors = 2;
inline constexpr int64_t kPanelColumns = kPanelVectors * kFloatLanes;
static_assert(kColumnUnit % kPanelColumns == 0);

// Places past the piece's edge read as 0, times a scale.
template <class Element>
struct Reader : Piece {
  static constexpr bool kIsScaled = sizeof(Element) == 1;

  const Element* at(int64_t row, int64_t term) const {
    return reinterpret_cast<const Element*>(data) + row * row_stride + term * term_stride;
  }

  // These two take a whole vector that is contiguous.
  [[gnu::always_inline]] Floats whole_k(int64_t row, int64_t term) const {
    return with_row_scale(load_floats(at(row, 0) + term), row, term);
  }
  [[gnu::always_inline]] Floats whole_rows(int64_t row, int64_t term) const {
    return with_scales(load_floats(at(0, term) + row), row, term);
  }

  [[gnu::noinline]] Floats any_k(int64_t row, int64_t term) const {
    if (row >= rows) return Floats{};
    if (term_stride == 1 && term + kFloatLanes <= size_k) return whole_k(row, term);
    return with_row_scale(gather(at(row, term), term_stride, size_k - term), row, term);
  }
  [[gnu::noinline]] Floats any_rows(int64_t row, int64_t term) const {
    if (row >= rows || term >= size_k) return Floats{};
    if (row_stride == 1 && row + kFloatLanes <= rows) return whole_rows(row, term);
    return with_scales(gather(at(row, term), row_stride, rows - row), row, term);
  }

  bool has_closer_rows() const {
    return (row_stride == 1 && term_stride != 1) || (row_stride == 2 && term_stride > 2);
  }

 private:
  // The second load ends at the last element that is wanted.
  template <size_t... Lane>
  static Floats every_other(const Element* first, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(load_floats(first), load_floats(first + kFloatLanes - 1),
                                   (2 * Lane + (2 * Lane < kFloatLanes ? 0 : 1))...);
  }

  static Floats gather(const Element* first, int64_t stride, int64_t count) {
    // As for one part of complex numbers.
    if (stride == 2 && count >= kFloatLanes) return every_other(first, std::make_index_sequence<kFloatLanes>());
    Element lanes[kFloatLanes] = {};
    for (int64_t i = 0; i < lesser<int64_t>(count, kFloatLanes); ++i) lanes[i] = first[i * stride];
    return load_floats(lanes);
  }

  [[gnu::always_inline]] Floats with_row_scale(Floats x, int64_t row, int64_t term) const {
    return kIsScaled ? x * scales[term >> scale_shift][row] : x;
  }
  [[gnu::always_inline]] Floats with_scales(Floats x, int64_t row, int64_t term) const {
    return kIsScaled ? x * load<Floats>(scales[term >> scale_shift] + row) : x;
  }
};

// Two FP4 values.
struct Fp4Pair {
  uint8_t bits;
};

// It reads only along the terms. `at(row, 0) + term` runs ahead of that term, which does for fetching ahead.
template <>
struct Reader<Fp4Pair> : Piece {
  const Fp4Pair* at(int64_t row, int64_t term) const {
    return reinterpret_cast<const Fp4Pair*>(data) + row * row_stride + term / 2 * term_stride;
  }

  [[gnu::always_inline]] Floats whole_k(int64_t row, int64_t term) const {
    return widened(at(row, 0) + (term >> 1)) * scale(row, term);
  }

  [[gnu::noinline]] Floats any_k(int64_t row, int64_t term) const {
    if (row >= rows) return Floats{};
    Fp4Pair pairs[kFloatLanes / 2] = {};
    for (int64_t i = 0; i < lesser(kFloatLanes, size_k - term); i += 2) pairs[i / 2] = *at(row, term + i);
    return lane_numbers() < static_cast<int32_t>(lesser(kFloatLanes, size_k - term))
               ? widened(pairs) * scale(row, term)
               : Floats{};
  }

 private:
  [[gnu::always_inline]] float scale(int64_t row, int64_t term) const {
    const Fp4Scales& all = fp4_scales;
    return all.value_of_code[all.codes[row * all.row_stride + (term >> scale_shift) * all.block_stride]] *
           all.tensor_scale;
  }

  [[gnu::always_inline]] static Floats widened(const Fp4Pair* pairs) {
    uint32_t words[2] = {};
    __builtin_memcpy(words, pairs, kFloatLanes / 2);
    const auto lanes = FloatBits(lane_numbers());
    const FloatBits codes = (lanes < 8 ? FloatBits{} + words[0] : FloatBits{} + words[1]) >> (lanes % 8 * 4);
    // The three bits are an exponent and a fraction. The subnormals, 0 and 0.5, would be read as 0.5 and 0.75.
    const auto size = Words(codes & 7);
    const auto normal = Floats((size << 22) + (126 << 23));
    return Floats(FloatBits(least(normal, normal + normal - 1)) | (codes & 8) << 28);
  }
};

// The reader is a copy, which the compiler can keep in registers across stores.
template <class Visit>
void with_reader(const Piece& x, const Visit& visit) {
  switch (x.element) {
    case KC_ELEMENT_F32:
      return visit(Reader<float>{x});
    case KC_ELEMENT_F16:
      return visit(Reader<numerics::F16>{x});
    case KC_ELEMENT_BF16:
      return visit(Reader<numerics::BF16>{x});
    case KC_ELEMENT_F8E4M3FN:
      return visit(Reader<numerics::E4M3>{x});
    default:
      return visit(Reader<numerics::E5M2>{x});
  }
}

[[gnu::always_inline]] inline void fetch_ahead(const void* address) { __builtin_prefetch(address, 0, 2); }

template <class Element>
void widen_by_copying(const Reader<Element> x, const FloatRows to) {
  constexpr int64_t kRowsAhead = 4;
  const int64_t whole = x.term_stride == 1 ? round_down(x.size_k, kFloatLanes) : 0;
  for (int64_t row = 0; row < x.rows; ++row) {
    for (int64_t term = 0; term < whole; term += kFloatLanes) {
      save(to[row] + term, x.whole_k(row, term));
      fetch_ahead(x.at(row + kRowsAhead, 0) + term);
    }
    for (int64_t term = whole; term < x.size_k; term += kFloatLanes) save(to[row] + term, x.any_k(row, term));
  }
}

template <class Element>
void widen_by_transposing(const Reader<Element> x, const FloatRows to) {
  for (int64_t term = 0; term < x.size_k; term += kFloatLanes) {
    for (int64_t row = 0; row < x.rows; row += kFloatLanes) {
      Floats square[kFloatLanes];
      for (int64_t i = 0; i < kFloatLanes; ++i) square[i] = x.any_rows(row, term + i);
      transpose(square);
      for (int64_t i = 0; i < lesser<int64_t>(x.rows - row, kFloatLanes); ++i) save(to[row + i] + term, square[i]);
    }
  }
}

inline void widen_piece(const Piece& piece, const FloatRows& to) {
  if (piece.element == KC_ELEMENT_UI8) return widen_by_copying(Reader<Fp4Pair>{piece}, to);
  with_reader(piece, [&](const auto& x) {
    x.has_closer_rows() && x.rows >= kFloatLanes ? widen_by_transposing(x, to) : widen_by_copying(x, to);
  });
}

// It goes along memory, a few terms at a time.
template <class Element>
void pack_by_copying(const Reader<Element> x, float* panels) {
  constexpr int64_t kTerms = 8;
  for (int64_t first = 0; first < x.size_k; first += kTerms) {
    const int64_t end = lesser(first + kTerms, x.size_k);
    for (int64_t top = 0; top < x.rows; top += kPanelColumns) {
      const bool is_whole = x.row_stride == 1 && top + kPanelColumns <= x.rows;
      for (int64_t term = first; term < end; ++term) {
        float* to = panels + top * x.size_k + term * kPanelColumns;
        KC_UNROLL_ALL
        for (int64_t i = 0; i < kPanelColumns; i += kFloatLanes) {
          save(to + i, is_whole ? x.whole_rows(top + i, term) : x.any_rows(top + i, term));
          fetch_ahead(x.at(top + i, term + kTerms));
        }
      }
    }
  }
}

template <class Element>
void pack_by_transposing(const Reader<Element> x, float* panels) {
  for (int64_t row = 0; row < round_up(x.rows, kPanelColumns); row += kFloatLanes) {
    float* to = panels + round_down(row, kPanelColumns) * x.size_k + row % kPanelColumns;
    const int64_t whole = x.term_stride == 1 && row + kFloatLanes <= x.rows ? round_down(x.size_k, kFloatLanes) : 0;
    for (int64_t term = 0; term < whole; term += kFloatLanes) {
      Floats square[kFloatLanes];
      KC_UNROLL_ALL
      for (int64_t i = 0; i < kFloatLanes; ++i) {
        square[i] = x.whole_k(row + i, term);
        fetch_ahead(x.at(row + kFloatLanes + i, 0) + term);
      }
      transpose(square);
      KC_UNROLL_ALL
      for (int64_t i = 0; i < kFloatLanes; ++i) save(to + (term + i) * kPanelColumns, square[i]);
    }
    for (int64_t term = whole; term < x.size_k; term += kFloatLanes) {
      Floats square[kFloatLanes];
      for (int64_t i = 0; i < kFloatLanes; ++i) square[i] = x.any_k(row + i, term);
      transpose(square);
      for (int64_t i = 0; i < lesser<int64_t>(x.size_k - term, kFloatLanes); ++i) {
        save(to + (term + i) * kPanelColumns, square[i]);
      }
    }
  }
}

inline void pack_piece(const Piece& piece, float* panels) {
  if (piece.element == KC_ELEMENT_UI8) return pack_by_transposing(Reader<Fp4Pair>{piece}, panels);
  with_reader(piece, [&](const auto& x) {
    x.has_closer_rows() ? pack_by_copying(x, panels) : pack_by_transposing(x, panels);
  });
}

}  // namespace kernelc::cpu::KC_PATH
