// An operand narrower than f64, with its scales, and how it is handed to the kernels in pieces.
#pragma once

#include <algorithm>

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "backends/cpu/mainloop/product_kernels.hpp"

namespace kernelc::cpu {

// Two axes of a tensor.
struct Plane {
  const char* data = nullptr;
  kc_element element = KC_ELEMENT_NONE;
  int64_t bytes = 0;
  int64_t row_stride = 0;
  int64_t term_stride = 0;

  Plane() = default;
  // The last two, at `offset` elements from the first.
  Plane(const kc_operand& tensor, int64_t offset);

  Plane transposed() const;
  const char* at(int64_t row, int64_t term) const { return data + (row * row_stride + term * term_stride) * bytes; }
};

// Some rows and K of a matrix. Its first term is a multiple of 32, unless all lie within one run of 32.
struct GemmOperand {
  Plane values;
  int64_t rows = 0;
  int64_t size_k = 0;
  Plane scales;            // has no element if the operand is plain
  int64_t block_rows = 0;  // that share a scale; 0 for all
  int64_t block_k = 0;
  int64_t first_row = 0;
  int64_t first_term = 0;
  float tensor_scale = 1;  // of FP4 values

  // Both are cut short at the edge.
  GemmOperand row_block(int64_t row, int64_t count) const;
  GemmOperand term_block(int64_t term, int64_t count) const;

  bool is_scaled() const { return scales.element != KC_ELEMENT_NONE; }
  bool is_fp4() const { return values.element == KC_ELEMENT_UI8; }
  // Whether bf16 holds its scaled values, but for very small ones.
  bool is_like_bf16() const { return values.element == KC_ELEMENT_BF16 || scales.element == KC_ELEMENT_F8E8M0FNU; }
  // With these scales in place of its own.
  Piece piece(const FloatRows& table, int shift) const;
  float scale(int64_t row, int64_t term) const;
  // Whether a value of the row times its scale could overflow f32, or lose bits as a subnormal.
  bool is_extreme(int64_t row) const;
};

// Part of a row of a plain matrix, as f32. `to` is padded to whole units.
void widen_row(const ProductKernels& kernels, const kc_operand& x, int64_t row, int64_t first, int64_t count,
               float* to);

// Holds the scales of one piece at a time, as f32.
class ScaleTable {
 public:
  // A piece may have this many rows times runs of 32 terms, both rounded up.
  static constexpr int64_t kFloats = int64_t{1152} * 8;

  explicit ScaleTable(float* memory) : memory_(memory) {}

  Piece piece_of(const GemmOperand& x);
  // Whether any row so far was extreme.
  bool met_extremes() const { return met_extremes_; }

 private:
  float* memory_;
  bool met_extremes_ = false;
};

// Hands out one thread's scratch, or counts it.
class FloatArena {
 public:
  explicit FloatArena(void* memory) : memory_(static_cast<float*>(memory)) {}

  float* take(int64_t count) {
    float* first = memory_ != nullptr ? memory_ + taken_ : nullptr;
    taken_ += round_up(count, kLineFloats);
    return first;
  }
  FloatRows take_rows(int64_t rows, int64_t stride) { return {take(round_up(rows, kRowUnit) * stride), stride}; }
  int64_t bytes_taken() const { return taken_ * static_cast<int64_t>(sizeof(float)); }

 private:
  float* memory_;
  int64_t taken_ = 0;
};

// A stride for rows of that length: whole units, and an odd number of cache lines.
constexpr int64_t spaced(int64_t columns) { return round_up(columns, kColumnUnit) + kLineFloats; }

// Rows of padding are cleared too, since garbage could be subnormal, which slows some processors down.
void clear_rows(const FloatRows& x, int64_t first, int64_t end, int64_t columns);

}  // namespace kernelc::cpu
