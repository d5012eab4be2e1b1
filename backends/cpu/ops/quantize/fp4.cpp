// The ops `quantize_fp4` and `dequantize_fp4`. A task is a tile of one matrix.
#include "backends/common/ops/quantize/fp4.hpp"

#include <algorithm>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/product_kernels.hpp"

namespace kernelc::cpu {
namespace {

using backends::Fp4Tensors;
using backends::kAxes;
using backends::kColumnAxis;
using backends::kRowAxis;

struct Tile {
  static constexpr int64_t kRows = 32;
  static constexpr int64_t kColumns = 512;

  // That row's first element in a tensor that has one for so many values.
  template <class Element>
  Element* in(const backends::Strided& tensor, int64_t row, int64_t values_each) const {
    backends::Place<kAxes> place = first;
    place.at[kRowAxis] += row;
    place.at[kColumnAxis] /= values_each;
    return place.in<Element>(tensor);
  }

  backends::Place<kAxes> first;
  int64_t rows;
  int64_t columns;
};

Team team_for(const Machine& machine, const Fp4Tensors& tensors, int64_t scratch_each) {
  return {machine, 4 * static_cast<double>(tensors.all_rows) * static_cast<double>(tensors.columns()),
          scratch_each};
}

// Calls visit(tile, scratch).
template <class Visit>
void for_each_tile(const Team& team, const kc_launch& launch, const Fp4Tensors& tensors, const Visit& visit) {
  if (tensors.all_rows == 0) return;
  const int64_t rows = tensors.sizes[kRowAxis];
  const int64_t down = divide_up(rows, Tile::kRows);
  const int64_t across = divide_up(tensors.columns(), Tile::kColumns);
  team.run(launch, tensors.all_rows / rows * down * across, [&](int64_t task, char* scratch) {
    auto first = backends::place_numbered<kAxes, 2>(task / across / down, tensors.sizes);
    const int64_t row = first.at[kRowAxis] = task / across % down * Tile::kRows;
    const int64_t column = first.at[kColumnAxis] = task % across * Tile::kColumns;
    visit(Tile{first, lesser(Tile::kRows, rows - row), lesser(Tile::kColumns, tensors.columns() - column)},
          scratch);
  });
}

// The bits of the largest magnitude, among those up to `limit`.
int32_t largest_bits(const float* values, int64_t count, int32_t limit) {
  int32_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) {
    const auto size = static_cast<int32_t>(numerics::bits_of(values[i]) & INT32_MAX);
    largest = greater(largest, size <= limit ? size : 0);
  }
  return largest;
}

class QuantizeFp4 : public OperationOf<backends::QuantizeFp4Op> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    return team_for(machine_, backends::QuantizeFp4Op::tensors_of(launch), kScratchBytes).scratch_bytes();
  }

  void run(const Launch& launch) const override {
    const Fp4Tensors tensors = backends::QuantizeFp4Op::tensors_of(launch);
    float tensor_scale = 1;
    if (op_.has_tensor_scale) {
      tensor_scale = numerics::nvfp4_tensor_scale(largest_finite(launch, tensors));
      *static_cast<float*>(tensors.tensor_scale.data) = tensor_scale;
    }
    for_each_row(launch, tensors, [&](const Tile& tile, int64_t row, float* values) {
      write_row(tensors, tile, row, values, tensor_scale);
    });
  }

 private:
  static constexpr int64_t kStride = Tile::kColumns + kLineFloats;
  static constexpr int64_t kScratchBytes = Tile::kRows * kStride * sizeof(float);

  // Calls visit(tile, row, values), with the values in f32.
  template <class Visit>
  void for_each_row(const Launch& launch, const Fp4Tensors& tensors, const Visit& visit) const {
    const backends::Strided& x = tensors.wide;
    const kc_element element = op_.types.x.element;
    for_each_tile(
        team_for(machine_, tensors, kScratchBytes), launch, tensors, [&](const Tile& tile, char* scratch) {
          const FloatRows values{reinterpret_cast<float*>(scratch), kStride};
          products_.widen({static_cast<const char*>(x.data) + tile.first.offset_in(x) * backends::bytes_of(element),
                           element, tile.rows, tile.columns, x.strides[kRowAxis], x.strides[kColumnAxis]},
                          values);
          for (int64_t row = 0; row < tile.rows; ++row) visit(tile, row, values[row]);
        });
  }

  float largest_finite(const Launch& launch, const Fp4Tensors& tensors) const {
    constexpr int32_t kLargestFloat = 0x7F7FFFFF;
    std::atomic<int32_t> largest = 0;
    for_each_row(launch, tensors, [&](const Tile& tile, int64_t /*row*/, const float* values) {
      const int32_t found = largest_bits(values, tile.columns, kLargestFloat);
      for (int32_t seen = largest; seen < found && !largest.compare_exchange_weak(seen, found);) {
      }
    });
    return numerics::float_from(largest);
  }

  void write_row(const Fp4Tensors& tensors, const Tile& tile, int64_t row, const float* values,
                 float tensor_scale) const {
    auto* scale = tile.in<uint8_t>(tensors.scales, row, op_.block);
    uint32_t codes[Tile::kColumns + 1];
    for (int64_t first = 0; first < tile.columns;
         first += op_.block, scale += tensors.scales.strides[kColumnAxis]) {
      const int64_t count = lesser(op_.block, tile.columns - first);
      const uint32_t largest = largest_bits(values + first, count, INT32_MAX);
      const numerics::BlockScale<uint8_t> found = op_.has_tensor_scale
                                                      ? numerics::nvfp4_scale(largest, tensor_scale)
                                                      : numerics::mxfp4_scale(largest, op_.mx_rounding);
      *scale = found.scale;
      const float multiplier = found.multiplier;
#pragma omp simd
      for (int64_t i = first; i < first + count; ++i) codes[i] = numerics::fp4_code(values[i] * multiplier);
    }
    codes[tile.columns] = 0;
    auto* pair = tile.in<uint8_t>(tensors.data, row, 2);
    const int64_t stride = tensors.data.strides[kColumnAxis];
    for (int64_t i = 0, end = tile.columns; i < end; i += 2, pair += stride) *pair = codes[i] | codes[i + 1] << 4;
  }

  const ProductKernels& products_ = product_kernels(machine_);
};

class DequantizeFp4 : public OperationOf<backends::DequantizeFp4Op> {
 public:
  using OperationOf::OperationOf;

  void run(const Launch& launch) const override {
    const Fp4Tensors tensors = backends::DequantizeFp4Op::tensors_of(launch);
    const kc_element element = op_.types.out.element;
    for_each_tile(team_for(machine_, tensors, 0), launch, tensors, [&](const Tile& tile, char* /*scratch*/) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        if (element == KC_ELEMENT_F64) write_row<double, double>(tensors, tile, row);
        if (element == KC_ELEMENT_F32) write_row<float, float>(tensors, tile, row);
        if (element == KC_ELEMENT_F16) write_row<float, numerics::F16>(tensors, tile, row);
        if (element == KC_ELEMENT_BF16) write_row<float, numerics::BF16>(tensors, tile, row);
      }
    });
  }

 private:
  // A block has only 16 different values, and half are the others' negatives.
  template <class Real, class Out>
  static void fill_table(Real scale, Out (&table)[16]) {
    for (uint32_t code = 0; code < 8; ++code) {
      const Real value = numerics::fp4_value(code) * scale;
      if constexpr (std::is_same_v<Real, Out>) {
        table[code] = value;
        table[code + 8] = -value;
      } else {
        table[code] = Out::nearest(value);
        table[code + 8] = {static_cast<uint16_t>(table[code].bits ^ Out::kSign)};
      }
    }
  }

  template <class Real, class Out>
  void write_row(const Fp4Tensors& tensors, const Tile& tile, int64_t row) const {
    const Real tensor_scale = op_.has_tensor_scale ? *tile.first.in<float>(tensors.tensor_scale) : 1;
    const auto* scale = tile.in<const uint8_t>(tensors.scales, row, op_.block);
    const auto* pairs = tile.in<const uint8_t>(tensors.data, row, 2);
    Out* out = tile.in<Out>(tensors.wide, row, 1);
    const int64_t pair_stride = tensors.data.strides[kColumnAxis];
    const int64_t out_stride = tensors.wide.strides[kColumnAxis];
    for (int64_t first = 0; first < tile.columns;
         first += op_.block, scale += tensors.scales.strides[kColumnAxis]) {
      Out table[16];
      fill_table(numerics::fp4_scale_value(static_cast<int>(op_.block), *scale) * tensor_scale, table);
      for (int64_t i = first, end = lesser(first + op_.block, tile.columns); i < end; i += 2) {
        const uint8_t pair = pairs[i / 2 * pair_stride];
        out[i * out_stride] = table[pair & 15];
        out[(i + 1) * out_stride] = table[pair >> 4];
      }
    }
  }
};

}  // namespace

std::unique_ptr<Operation> make_quantize_fp4(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<QuantizeFp4>(machine, op);
}

std::unique_ptr<Operation> make_dequantize_fp4(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<DequantizeFp4>(machine, op);
}

}  // namespace kernelc::cpu
