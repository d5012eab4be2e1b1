// To and from FP4, for any strides. A lane takes one byte of the data at a time, and so a pair of values.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {

template <class WideType, int Block>
struct Fp4Traits {
  using Wide = WideType;
  static constexpr int kBlock = Block;
};

template <class Element>
struct StridedRow {
  KC_HD StridedRow(const backends::Strided& tensor, const backends::Place<backends::kAxes>& row)
      : first(row.in<Element>(tensor)), stride(tensor.strides[backends::kColumnAxis]) {}

  KC_HD Element& operator[](uint64_t column) const { return first[static_cast<int64_t>(column) * stride]; }

  Element* first;
  int64_t stride;
};

template <class Wide>
struct Fp4Row {
  StridedRow<Wide> wide;
  StridedRow<uint8_t> data;
  StridedRow<uint8_t> scales;
  StridedRow<float> tensor_scale;
};

// Calls visit(row, column) for the first of each pair. A warp stays whole, so the column may lie past the row's
// end.
template <class Wide, class Visit>
KC_HD void for_each_pair(const Fp4Arguments& job, const Visit& visit) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  const backends::Fp4Tensors& tensors = job.tensors;
#pragma unroll 1
  for (int64_t span = int64_t{blockIdx.x} * kWarps + warp_index(); span < tensors.all_rows * job.row_spans;
       span += int64_t{gridDim.x} * kWarps) {
    const auto place = backends::place_numbered<backends::kAxes, 1>(span / job.row_spans, tensors.sizes);
    const Fp4Row<Wide> row{
        {tensors.wide, place}, {tensors.data, place}, {tensors.scales, place}, {tensors.tensor_scale, place}};
    const int64_t first = span % job.row_spans * Fp4Arguments::kSpanColumns;
    const int64_t end = numerics::lesser(first + Fp4Arguments::kSpanColumns, tensors.columns());
#pragma unroll 1
    for (int64_t column = first; column < end; column += int64_t{2} * kWarpThreads)
      visit(row, column + int64_t{2} * lane_index());
  }
}

template <class Wide>
KC_HD float2 pair_at(const Fp4Row<Wide>& row, int64_t column, int64_t columns) {
  return {column < columns ? widen(row.wide[column]) : 0, column + 1 < columns ? widen(row.wide[column + 1]) : 0};
}

KC_HD uint32_t magnitude_bits(float x) { return __float_as_uint(x) & 0x7FFFFFFF; }

// Leaves each block's largest finite magnitude, for NVFP4's tensor scale.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) survey_for_fp4(const __grid_constant__ Fp4Arguments job) {
  await_prior_grids();
  uint32_t largest = 0;
  for_each_pair<typename Traits::Wide>(job, [&](const auto& row, int64_t column) {
    const float2 pair = pair_at(row, column, job.tensors.columns());
    if (isfinite(pair.x)) largest = max(largest, magnitude_bits(pair.x));
    if (isfinite(pair.y)) largest = max(largest, magnitude_bits(pair.y));
  });
  largest = highest_of_group(largest, kBlockThreads);
  if (threadIdx.x == 0) job.survey->largest[blockIdx.x] = __uint_as_float(largest);
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) quantize_fp4(const __grid_constant__ Fp4Arguments job) {
  constexpr bool kIsMx = Traits::kBlock == numerics::kMxBlock;
  await_prior_grids();
  float tensor_scale = 1;
  if constexpr (!kIsMx) {
    uint32_t largest = 0;
    for (int i = static_cast<int>(threadIdx.x); i < job.survey_blocks; i += kBlockThreads)
      largest = max(largest, __float_as_uint(job.survey->largest[i]));
    tensor_scale = numerics::nvfp4_tensor_scale(__uint_as_float(highest_of_group(largest, kBlockThreads)));
    if (blockIdx.x == 0 && threadIdx.x == 0) *static_cast<float*>(job.tensors.tensor_scale.data) = tensor_scale;
  }
  for_each_pair<typename Traits::Wide>(job, [&](const auto& row, int64_t column) {
    const float2 pair = pair_at(row, column, job.tensors.columns());
    const uint32_t largest =
        highest_of_group(max(magnitude_bits(pair.x), magnitude_bits(pair.y)), Traits::kBlock / 2);
    const numerics::BlockScale<uint8_t> found =
        kIsMx ? numerics::mxfp4_scale(largest, job.rounding) : numerics::nvfp4_scale(largest, tensor_scale);
    if (column >= job.tensors.columns()) return;
    if (column % Traits::kBlock == 0) row.scales[column / Traits::kBlock] = found.scale;
    row.data[column / 2] =
        numerics::fp4_code(pair.x * found.multiplier) | numerics::fp4_code(pair.y * found.multiplier) << 4;
  });
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) dequantize_fp4(const __grid_constant__ Fp4Arguments job) {
  using Wide = typename Traits::Wide;
  await_prior_grids();
  for_each_pair<Wide>(job, [&](const auto& row, int64_t column) {
    if (column >= job.tensors.columns()) return;
    const float of_block = numerics::fp4_scale_value(Traits::kBlock, row.scales[column / Traits::kBlock]);
    const float of_tensor = job.tensors.tensor_scale.data != nullptr ? row.tensor_scale[0] : 1;
    const uint32_t pair = row.data[column / 2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float value = numerics::fp4_value(pair >> 4 * i);
      if constexpr (kSameType<Wide, double>) {
        row.wide[column + i] = value * (double{of_block} * of_tensor);
      } else {
        row.wide[column + i] = narrow<Wide>(value * (of_block * of_tensor));
      }
    }
  });
}

}  // namespace kernelc::cuda
