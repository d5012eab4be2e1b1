// The register tile of digits' products, and the reduction of its sums.
#pragma once

#include "backends/cpu/mainloop/simd/multiply.hpp"
#include "backends/cpu/ops/ozaki/simd/residues.hpp"

namespace kernelc::cpu::KC_PATH {

// The parts of the words go one after another. Both operands are reordered alike, so the sums don't change.
inline void widen(const Word* digits, int64_t count, bool is_signed, Word* wide) {
  for (int64_t i = 0; i < count; i += kWordLanes) {
    const auto words = load<Words>(digits + i);
    KC_UNROLL_ALL
    for (int part = 0; part < kWidening; ++part) save(wide + part * count + i, widen_lanes(words, part, is_signed));
  }
}

inline void multiply_digits(const Word* a, const Word* b, int64_t size_k, bool add, int32_t* sums) {
  DigitLanes tile[kTileRows][kDigitVectors] = {};
  multiply_panels<kHeldDigitVectors>(a, b, size_k / kWordBytes * kWidening, tile);
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kTileRows; ++i) {
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kDigitVectors; ++j) {
      int32_t* to = sums + i * kDigitColumns + j * kWordLanes;
      const Words run = __builtin_convertvector(tile[i][j], Words);
      save(to, add ? run + load<Words>(to) : run);
    }
  }
}

// Calls visit(word, sums) for each vector of a tile's words, with the sums of the four rows that those hold.
template <class Visit>
[[gnu::flatten]] inline void for_each_word(const int32_t* tile, const Visit& visit) {
  for (int64_t row = 0; row < kTileRows; row += kWordBytes) {
    for (int64_t column = 0; column < kDigitColumns; column += kLanes) {
      Doubles sums[kWordBytes];
      KC_UNROLL_ALL
      for (int64_t i = 0; i < kWordBytes; ++i) {
        sums[i] = to_doubles(load<Ints>(tile + (row + i) * kDigitColumns + column));
      }
      visit(row / kWordBytes * kDigitColumns + column, sums);
    }
  }
}

inline void reduce_to_bytes(const int32_t* sums, const Reducer by, double weight, bool add, Word* residues) {
  for_each_word(sums, [&](int64_t word, Doubles(&x)[kWordBytes]) {
    KC_UNROLL_ALL
    for (int i = 0; i < kWordBytes; ++i) {
      x[i] = reduced(
          add ? multiply_add(x[i], splat(weight), byte_of(load<Ints>(residues + word), i)) : x[i] * weight, by);
    }
    save(residues + word, join_bytes(x, false));
  });
}

inline void reduce(const int32_t* sums, const Reducer& reducer, double weight, bool add, const ResidueTile& tile) {
  if (tile.high == nullptr) return reduce_to_bytes(sums, reducer, weight, add, tile.low);
  for_each_word(sums, [by = reducer, weight, add, tile](int64_t word, Doubles(&x)[kWordBytes]) {
    Doubles high[kWordBytes];
    KC_UNROLL_ALL
    for (int i = 0; i < kWordBytes; ++i) {
      x[i] *= weight;
      if (add) x[i] += byte_of(load<Ints>(tile.low + word), i) + 256 * byte_of(load<Ints>(tile.high + word), i);
      const Doubles residue = reduced(x[i], by);
      const Doubles above = nearest_multiple(residue - 127.5, 256);
      x[i] = residue - above;
      high[i] = above * 0x1p-8;
    }
    save(tile.low + word, join_bytes(x, false));
    save(tile.high + word, join_bytes(high, false));
  });
}

inline void encode_guard(const int32_t* sums, bool add, Word* codes) {
  for_each_word(sums, [add, codes](int64_t word, Doubles(&x)[kWordBytes]) {
    KC_UNROLL_ALL
    for (int i = 0; i < kWordBytes; ++i) {
      if (add) x[i] += least(decode_guard(byte_of(load<Ints>(codes + word), i)), splat(0x1p31));
      const auto code = Doubles((Longs(x[i]) >> 49) | Longs(splat(kIntegerPlace)));
      x[i] = x[i] < 8 ? x[i] : code - (kIntegerPlace + kGuardCodeBias);
    }
    save(codes + word, join_bytes(x, false));
  });
}

}  // namespace kernelc::cpu::KC_PATH
