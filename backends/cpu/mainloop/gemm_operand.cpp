#include "backends/cpu/mainloop/gemm_operand.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backends/common/checks.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::cpu {
namespace {

using numerics::E8M0;

// FP8 magnitudes lie from 2^-16 to below 2^16.
constexpr float kLeastTameScale = 0x1p-110F;
constexpr float kMostTameScale = 0x1p112F;

float value_of(float scale) { return scale; }
float value_of(E8M0 scale) { return scale.to_float(); }

bool is_extreme_scale(float scale) {
  return std::abs(scale) > kMostTameScale || (scale != 0 && std::abs(scale) < kLeastTameScale);
}
// Even the least of these powers of two leaves every bit of a value in a subnormal f32.
bool is_extreme_scale(E8M0 scale) { return scale.to_float() > kMostTameScale; }

int64_t block_of(int64_t place, int64_t block) { return block == 0 ? 0 : place / block; }

// Calls visit with a pointer to that value's scale.
template <class Visit>
auto with_scale(const GemmOperand& x, int64_t row, int64_t term, const Visit& visit) {
  const char* scale =
      x.scales.at(block_of(x.first_row + row, x.block_rows), block_of(x.first_term + term, x.block_k));
  return x.scales.element == KC_ELEMENT_F32 ? visit(reinterpret_cast<const float*>(scale))
                                            : visit(reinterpret_cast<const E8M0*>(scale));
}

// Writes each row's scale at one term, and returns whether any is extreme.
template <class Scale>
bool spread_scales(const GemmOperand& x, const Scale* scale, float* to) {
  bool extreme = false;
  if (x.block_rows == 1) {
    for (int64_t row = 0; row < x.rows; ++row, scale += x.scales.row_stride) {
      to[row] = value_of(*scale);
      extreme |= is_extreme_scale(*scale);
    }
    return extreme;
  }
  int64_t end = x.block_rows == 0 ? x.rows : x.block_rows - x.first_row % x.block_rows;
  for (int64_t row = 0; row < x.rows; row = end, end += x.block_rows, scale += x.scales.row_stride) {
    std::fill(to + row, to + lesser(end, x.rows), value_of(*scale));
    extreme |= is_extreme_scale(*scale);
  }
  return extreme;
}

template <class Scale>
const float* values_of_codes() {
  static const std::array<float, 256> values = [] {
    std::array<float, 256> all{};
    for (size_t code = 0; code < all.size(); ++code) all[code] = Scale{static_cast<uint8_t>(code)}.to_float();
    return all;
  }();
  return values.data();
}

// The kernels decode these scales as they go. The other operand has none, so none of them is extreme.
Piece fp4_piece(const GemmOperand& x) {
  Piece piece = x.piece({}, std::countr_zero(static_cast<uint64_t>(x.block_k)));
  piece.fp4_scales = {reinterpret_cast<const uint8_t*>(x.scales.at(x.first_row, x.first_term / x.block_k)),
                      x.scales.row_stride, x.scales.term_stride,
                      x.block_k == numerics::kMxBlock ? values_of_codes<E8M0>() : values_of_codes<numerics::E4M3>(),
                      x.tensor_scale};
  return piece;
}

}  // namespace

Plane::Plane(const kc_operand& tensor, int64_t offset)
    : element(tensor.element),
      bytes(backends::bytes_of(tensor.element)),
      row_stride(tensor.strides[tensor.rank - 2]),
      term_stride(tensor.strides[tensor.rank - 1]) {
  data = static_cast<const char*>(tensor.data) + offset * bytes;
}

Plane Plane::transposed() const {
  Plane result = *this;
  std::swap(result.row_stride, result.term_stride);
  return result;
}

GemmOperand GemmOperand::row_block(int64_t row, int64_t count) const {
  GemmOperand block = *this;
  block.first_row += row;
  block.rows = lesser(count, rows - row);
  return block;
}

GemmOperand GemmOperand::term_block(int64_t term, int64_t count) const {
  GemmOperand block = *this;
  block.first_term += term;
  block.size_k = std::clamp<int64_t>(size_k - term, 0, count);
  return block;
}

Piece GemmOperand::piece(const FloatRows& table, int shift) const {
  return {values.at(first_row, is_fp4() ? first_term / 2 : first_term),
          values.element,
          rows,
          size_k,
          values.row_stride,
          values.term_stride,
          table,
          shift};
}

float GemmOperand::scale(int64_t row, int64_t term) const {
  return is_scaled() ? with_scale(*this, row, term, [](const auto* found) { return value_of(*found); }) : 1;
}

bool GemmOperand::is_extreme(int64_t row) const {
  for (int64_t term = 0; is_scaled() && term < size_k; term += numerics::kMxBlock) {
    if (with_scale(*this, row, term, [](const auto* found) { return is_extreme_scale(*found); })) return true;
  }
  return false;
}

Piece ScaleTable::piece_of(const GemmOperand& x) {
  constexpr int kWholeK = 62;
  if (!x.is_scaled()) return x.piece({}, kWholeK);
  if (x.is_fp4()) return fp4_piece(x);
  // The longest runs, of a power of two, that cross no block's edge.
  const int shift = x.block_k == 0 ? kWholeK : std::countr_zero(static_cast<uint64_t>(x.block_k | x.first_term));
  const FloatRows table{memory_, round_up(x.rows, kColumnUnit)};
  for (int64_t run = 0; (run << shift) < x.size_k; ++run) {
    met_extremes_ |=
        with_scale(x, 0, run << shift, [&](const auto* first) { return spread_scales(x, first, table[run]); });
  }
  return x.piece(table, shift);
}

void widen_row(const ProductKernels& kernels, const kc_operand& x, int64_t row, int64_t first, int64_t count,
               float* to) {
  const int64_t stride = x.strides[x.rank - 1];
  const int64_t offset = (x.rank > 1 ? row * x.strides[0] : 0) + first * stride;
  kernels.widen(
      {static_cast<const char*>(x.data) + offset * backends::bytes_of(x.element), x.element, 1, count, 0, stride},
      {to, 0});
}

void clear_rows(const FloatRows& x, int64_t first, int64_t end, int64_t columns) {
  for (int64_t row = first; row < end; ++row) std::fill_n(x[row], columns, 0.0F);
}

}  // namespace kernelc::cpu
