// Products of a few rows x with FP4 weights w. A byte shuffle looks up the upper byte of each weight as a bf16, and
// another the lower. Interleaving those leaves the weights out of order, so x is put in that order first.
//
// A *chunk* is the terms in one vector of bytes. Shuffles stay within 16 bytes, which are 32 terms, or two *halves*
// of 16. Each half is summed alone and then scaled, so that a scale costs one multiply-add for four vectors.
#pragma once

#include "backends/cpu/mainloop/product_kernels.hpp"
#include "backends/cpu/simd/floats.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "numerics/narrow/fp4.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr int64_t kChunkBytes = sizeof(Floats);
inline constexpr int64_t kChunkTerms = 2 * kChunkBytes;
static_assert(kDottedK % kChunkTerms == 0);

using ChunkBytes = uint8_t __attribute__((vector_size(kChunkBytes)));
using EachChunkByte = std::make_index_sequence<kChunkBytes>;

// Each 16 bytes of the table are the same, and the indices are below 16.
[[gnu::always_inline]] inline ChunkBytes look_up(ChunkBytes table, ChunkBytes indices) {
#if defined(__AVX512F__)
  return ChunkBytes(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
#elif defined(__AVX2__)
  return ChunkBytes(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
#elif defined(__clang__)
  for (int i = 0; i < kChunkBytes; ++i) indices[i] = table[indices[i]];
  return indices;
#else
  return __builtin_shuffle(table, indices);
#endif
}

// That byte of each code's value as a bf16.
template <int Byte, size_t... Place>
[[gnu::always_inline]] inline ChunkBytes fp4_table(std::index_sequence<Place...> /*places*/) {
  constexpr uint16_t kSizes[] = {0, 0x3F00, 0x3F80, 0x3FC0, 0x4000, 0x4040, 0x4080, 0x40C0};
  return ChunkBytes{static_cast<uint8_t>((kSizes[Place % 8] | (Place & 8) << 12) >> 8 * Byte)...};
}

template <size_t Half, size_t... Place>
[[gnu::always_inline]] inline FloatBits interleaved(ChunkBytes low, ChunkBytes high,
                                                    std::index_sequence<Place...> /*places*/) {
  return FloatBits(__builtin_shufflevector(
      low, high, (Place / 16 * 16 + Half * 8 + Place % 16 / 2 + Place % 2 * kChunkBytes)...));
}

// For each four lanes, the scale of that half of their 32 terms. `scales` starts at the chunk's first.
template <int Block, size_t Half, size_t... Lane>
[[gnu::always_inline]] inline Floats scales_of_half(const float* scales, std::index_sequence<Lane...> /*lanes*/) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // The load repeats them in both halves of the vector, which saves a slow shuffle across those.
  const Words places{static_cast<int32_t>((Lane / 4 * 32 + Half * 16) / Block)...};
  return _mm256_permutevar_ps(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(scales)), __m256i(places));
#else
  const auto all = load<Floats>(scales);
  return __builtin_shufflevector(all, all, ((Lane / 4 * 32 + Half * 16) / Block)...);
#endif
}

// Rows of x, in the order in which a chunk's weights come out, and padded with zeros to whole chunks. Vector 4 h +
// i of a chunk has terms i, i + 4, i + 8 and i + 12 of half h.
template <int64_t Rows>
struct OrderedRows {
  OrderedRows(const FloatRows& x, int64_t size_k) {
    using Four = float __attribute__((vector_size(16)));
    for (int64_t row = 0; row < Rows; ++row) {
      for (int64_t term = 0; term < round_up(size_k, kChunkTerms); term += 16) {
        Four square[4];
        KC_UNROLL_ALL
        for (int64_t i = 0; i < 4; ++i)
          square[i] = term + 4 * i < size_k ? load<Four>(x[row] + term + 4 * i) : Four{};
        transpose(square);
        float* to = values[row] + round_down(term, kChunkTerms) + term / 16 % 2 * 4 * kFloatLanes +
                    term % kChunkTerms / 32 * 4;
        KC_UNROLL_ALL
        for (int64_t i = 0; i < 4; ++i) save(to + i * kFloatLanes, square[i]);
      }
    }
  }

  alignas(Floats) float values[Rows][kDottedK + kLineFloats];
};

// One row's scales, as f32. Those past the last are 0, and some are there only to be loaded.
template <int Block>
struct RowScales {
  using Code = std::conditional_t<Block == numerics::kMxBlock, E8M0, E4M3>;

  [[gnu::always_inline]] void decode(const Fp4Scales& scales, int64_t row, int64_t count) {
    const uint8_t* codes = scales.codes + row * scales.row_stride;
    if (scales.block_stride != 1 || count < kFloatLanes) {
      for (int64_t i = 0; i < count; ++i) values[i] = scales.value_of_code[codes[i * scales.block_stride]];
      return;
    }
    for (int64_t i = 0; i < count; i += kFloatLanes) {
      const int64_t first = lesser(i, count - kFloatLanes);
      save(values + first, load_floats(reinterpret_cast<const Code*>(codes) + first));
    }
  }

  float values[kDottedK / Block + kFloatLanes] = {};
};

template <int Block, int64_t Rows>
class Fp4Dots {
 public:
  [[gnu::always_inline]] void add(const OrderedRows<Rows>& x, int64_t term, ChunkBytes pairs, const float* scales) {
    const ChunkBytes codes[] = {pairs & 15, ChunkBytes(FloatBits(pairs) >> 4) & 15};
    ChunkBytes low[2];
    ChunkBytes high[2];
    KC_UNROLL_ALL
    for (int odd = 0; odd < 2; ++odd) {
      low[odd] = look_up(fp4_table<0>(EachChunkByte()), codes[odd]);
      high[odd] = look_up(fp4_table<1>(EachChunkByte()), codes[odd]);
    }
    add_half<0>(x, term, low, high, scales);
    add_half<1>(x, term, low, high, scales);
  }

  [[gnu::always_inline]] float total(int64_t row) const {
    return sum_of_lanes(kChains == 1 ? sums_[row][0] : sums_[row][0] + sums_[row][kChains - 1]);
  }

 private:
  // One row alone would wait for its own sums.
  static constexpr int kChains = Rows == 1 ? 2 : 1;

  template <size_t Half>
  [[gnu::always_inline]] void add_half(const OrderedRows<Rows>& x, int64_t term, const ChunkBytes (&low)[2],
                                       const ChunkBytes (&high)[2], const float* scales) {
    const FloatBits even = interleaved<Half>(low[0], high[0], EachChunkByte());
    const FloatBits odd = interleaved<Half>(low[1], high[1], EachChunkByte());
    const Floats w[] = {Floats(even << 16), Floats(odd << 16), Floats(even & 0xFFFF0000), Floats(odd & 0xFFFF0000)};
    const Floats scale = scales_of_half<Block, Half>(scales, std::make_index_sequence<kFloatLanes>());
    KC_UNROLL_ALL
    for (int64_t row = 0; row < Rows; ++row) {
      const float* left = x.values[row] + term + Half * 4 * kFloatLanes;
      Floats sum = load<Floats>(left) * w[0];
      KC_UNROLL_ALL
      for (int64_t i = 1; i < 4; ++i) sum = multiply_add(load<Floats>(left + i * kFloatLanes), w[i], sum);
      sums_[row][Half % kChains] = multiply_add(sum, scale, sums_[row][Half % kChains]);
    }
  }

  Floats sums_[Rows][kChains] = {};
};

// The chunk that starts at that term, for any stride and at the row's end.
[[gnu::noinline]] inline ChunkBytes gather_chunk(const Piece& w, const char* row, int64_t term) {
  uint8_t bytes[kChunkBytes] = {};
  const int64_t count = lesser(kChunkBytes, divide_up(w.size_k - term, 2));
  if (w.term_stride == 1) __builtin_memcpy(bytes, row + term / 2, count);
  for (int64_t i = 0; i < count && w.term_stride != 1; ++i) bytes[i] = row[(term / 2 + i) * w.term_stride];
  return load<ChunkBytes>(bytes);
}

template <int Block, int64_t Rows>
[[gnu::noinline]] void add_fp4_dots(const FloatRows x, const Piece w, const FloatRows sums) {
  constexpr int64_t kRowsAhead = 4;
  const OrderedRows<Rows> ordered(x, w.size_k);
  const int64_t whole = w.term_stride == 1 ? w.size_k / kChunkTerms : 0;
  const int64_t blocks = divide_up(w.size_k, Block);
  // A row's scales are decoded a row early, so that they have reached the cache when they are loaded.
  RowScales<Block> scales[2];
  if (w.rows > 0) scales[0].decode(w.fp4_scales, 0, blocks);
  for (int64_t row = 0; row < w.rows; ++row) {
    if (row + 1 < w.rows) scales[(row + 1) % 2].decode(w.fp4_scales, row + 1, blocks);
    for (int64_t block = 0; block < blocks + kLineBytes; block += kLineBytes)
      __builtin_prefetch(w.fp4_scales.codes + (row + 2 * kRowsAhead) * w.fp4_scales.row_stride + block);
    const char* pairs = w.data + row * w.row_stride;
    const float* own = scales[row % 2].values;
    Fp4Dots<Block, Rows> dots;
    for (int64_t chunk = 0; chunk < whole; ++chunk) {
      __builtin_prefetch(pairs + kRowsAhead * w.row_stride + chunk * kChunkBytes);
      dots.add(ordered, chunk * kChunkTerms, load<ChunkBytes>(pairs + chunk * kChunkBytes),
               own + chunk * (kChunkTerms / Block));
    }
    for (int64_t term = whole * kChunkTerms; term < w.size_k; term += kChunkTerms)
      dots.add(ordered, term, gather_chunk(w, pairs, term), own + term / Block);
    KC_UNROLL_ALL
    for (int64_t i = 0; i < Rows; ++i) sums[i][row] += dots.total(i) * w.fp4_scales.tensor_scale;
  }
}

inline void add_thin_fp4(const FloatRows& x, int64_t rows, const Piece& w, const FloatRows& sums) {
  constexpr int kMostRows = 4;
  for (int64_t i = 0; i < rows; i += kMostRows) {
    with_count<kMostRows>(rows - i, [&](auto count) {
      const auto add = 1 << w.scale_shift == numerics::kMxBlock ? add_fp4_dots<numerics::kMxBlock, count>
                                                                : add_fp4_dots<numerics::kNvBlock, count>;
      add(x.from(i, 0), w, sums.from(i, 0));
    });
  }
}

}  // namespace kernelc::cpu::KC_PATH
