// The innermost loops of products narrower than f64, which each vector path compiles. All their arithmetic is f32.
#pragma once

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

// Each path's tile divides these.
inline constexpr int64_t kRowUnit = 12;
inline constexpr int64_t kColumnUnit = 32;
inline constexpr int64_t kLineFloats = 16;
// The most terms that a tile sums in registers.
inline constexpr int64_t kTileK = 256;
// Between the rows of a tile's left operand. It is fixed so that one pointer reaches them all, and is an odd number
// of cache lines so that they fall in different sets.
inline constexpr int64_t kLeftStride = kTileK + kLineFloats;
// With no more rows than this on one side, packing the other would take longer than the product.
inline constexpr int64_t kThinRows = 8;
// The most terms that add_thin takes. Long runs stream best, and a row of x still fits the first cache.
inline constexpr int64_t kDottedK = 2048;

// Rows of floats in scratch, padded to whole units both ways.
struct FloatRows {
  float* data;
  int64_t stride;

  [[gnu::always_inline]] float* operator[](int64_t row) const { return data + row * stride; }
  [[gnu::always_inline]] FloatRows from(int64_t row, int64_t column) const {
    return {data + row * stride + column, stride};
  }
};

// The scales of FP4 values, where they lie in their tensor.
struct Fp4Scales {
  const uint8_t* codes;
  int64_t row_stride;
  int64_t block_stride;
  const float* value_of_code;
  float tensor_scale;
};

// A part of an operand, where it lies in its tensor. FP8 values have `scales`. Elements of ui8 are pairs of FP4
// values, which have `fp4_scales`; their size_k counts values, and their strides bytes.
struct Piece {
  const char* data;
  kc_element element;
  int64_t rows;
  int64_t size_k;
  int64_t row_stride;
  int64_t term_stride;
  FloatRows scales;  // [term >> scale_shift][row]
  int scale_shift;   // the terms of a vector share a scale
  Fp4Scales fp4_scales;
};

// sums (+)= a · bᵀ. The padding of a and b is multiplied too, into that of the sums.
struct PanelProduct {
  const float* a;  // rows of kLeftStride
  const float* b;  // [panel][term][tile_columns]
  int64_t panel_stride;
  int64_t rows;
  int64_t columns;
  int64_t size_k;
  bool add;
  bool sums_are_far;  // they and the next rows of a are unlikely to be in the second cache
  FloatRows sums;
};

struct ProductKernels {
  int tile_columns;

  // Scales and copies to [row][term], padding each row with zeros to whole vectors.
  void (*widen)(const Piece& x, const FloatRows& to);
  // Scales and copies at most kTileK terms to [panel][term][tile_columns], padding with rows of zeros.
  void (*pack)(const Piece& x, float* panels);
  void (*multiply)(const PanelProduct& product);
  // sums += x · wᵀ, for at most kThinRows rows that are padded as by `widen`. It reads w once, where it lies.
  void (*add_thin)(const FloatRows& x, int64_t rows, const Piece& w, const FloatRows& sums);

  // Whether the processor multiplies pairs of bf16 values faster than floats. Only then may the rest be called.
  bool (*prefers_pairs)();
  // These two fold what `widen` (with kLeftStride) and `pack` wrote into half as many terms, in place. They return
  // false, having spoilt it, unless `multiply_pairs` will give the bits that `multiply` would have.
  bool (*pair_rows)(float* x, int64_t rows, int64_t size_k);
  bool (*pair_panels)(float* panels, int64_t rows, int64_t size_k);
  void (*multiply_pairs)(const PanelProduct& product);
};

KC_TABLE_OF_EACH_PATH(ProductKernels, product_kernels)

}  // namespace kernelc::cpu
