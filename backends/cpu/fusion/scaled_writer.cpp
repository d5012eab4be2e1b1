#include "backends/cpu/fusion/scaled_writer.hpp"

#include "backends/cpu/core/strided_copy.hpp"

namespace kernelc::cpu {

using namespace numerics;

ScaledWriter::ScaledWriter(const Machine& machine, const backends::ScaledOutput& how, const kc_operand& data,
                           const kc_operand& scales)
    : kernels_(row_kernels(machine)),
      how_(how),
      data_(backends::strided_of(data)),
      scales_(backends::strided_of(scales)) {}

void ScaledWriter::add_to(Axes& axes) {
  axes.add(data_);
  axes.add_blocked(scales_, how_.block);
}

Place ScaledWriter::block_of(Place place) const {
  place.at[kColumnAxis] /= how_.scaling == backends::Scaling::kMxfp8 ? kMxBlock : kScaleBlock;
  if (how_.is_square()) place.at[kRowAxis] /= kScaleBlock;
  return place;
}

// Calls convert(row, column, run, count, bytes). Data that is not contiguous along rows goes through a tile.
template <class Convert>
void ScaledWriter::write(const Patch& patch, Handed values, const Convert& convert) const {
  const auto* from = static_cast<const float*>(values.data);
  auto* to = patch.first.in<uint8_t>(data_);
  const Steps steps{data_.strides[kRowAxis], data_.strides[kColumnAxis]};
  if (steps.column == 1) {
    for (int64_t i = 0; i < patch.rows; ++i)
      convert(i, 0, from + i * values.stride, patch.columns, to + i * steps.row);
    return;
  }
  constexpr int64_t kTileRows = 64;
  uint8_t tile[kTileRows][kScaleBlock];
  for (int64_t row = 0; row < patch.rows; row += kTileRows) {
    const int64_t rows = lesser(kTileRows, patch.rows - row);
    for (int64_t column = 0; column < patch.columns; column += kScaleBlock) {
      const int64_t count = lesser<int64_t>(kScaleBlock, patch.columns - column);
      for (int64_t i = 0; i < rows; ++i)
        convert(row + i, column, from + (row + i) * values.stride + column, count, tile[i]);
      copy_strided(to + row * steps.row + column * steps.column, steps, tile, {kScaleBlock, 1}, rows, count, 1);
    }
  }
}

void ScaledWriter::write_blocks(const Patch& patch, Handed values) const {
  const bool is_mx = how_.scaling == backends::Scaling::kMxfp8;
  const int64_t first = block_of(patch.first).offset_in(scales_);
  const int64_t stride = scales_.strides[kColumnAxis];
  write(patch, values, [&](int64_t row, int64_t column, const float* run, int64_t count, uint8_t* bytes) {
    const int64_t scale =
        first + row * scales_.strides[kRowAxis] + column / (is_mx ? kMxBlock : kScaleBlock) * stride;
    kernels_.to_scaled_blocks(how_, run, count, bytes, static_cast<char*>(scales_.data) + scale * (is_mx ? 1 : 4),
                              stride);
  });
}

float ScaledWriter::write_scale(const Place& first, float largest) const {
  const BlockScale<float> found =
      how_.element == KC_ELEMENT_F8E4M3FN ? float_scale<E4M3>(largest) : float_scale<E5M2>(largest);
  *block_of(first).in<float>(scales_) = found.scale;
  return found.multiplier;
}

void ScaledWriter::write_scaled(const Patch& patch, Handed values, float multiplier) const {
  write(patch, values, [&](int64_t, int64_t, const float* run, int64_t count, uint8_t* bytes) {
    kernels_.to_fp8(how_.element, run, count, multiplier, bytes);
  });
}

}  // namespace kernelc::cpu
