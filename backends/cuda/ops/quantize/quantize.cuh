// The three quantisers. `Traits` is a TileConfig with a Prologue, and with Blocks for the first or Fp8 for the
// others.
#pragma once

#include "backends/cuda/device/aligned_patch.cuh"
#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {

// With no bound on the blocks, ptxas would widen the aligned kernel's values twice, to save registers.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, Traits::Addressing::kIsAligned ? 1 : 0)
    quantize_rows(const __grid_constant__ QuantizeArguments job) {
  await_prior_grids();
  for_each_patch<Traits>(job.patching, [&](const auto& patch) {
    float values[Traits::kLayers][Traits::kRun] = {};
    patch.template evaluate<typename Traits::Prologue>(job.prologue, 0, true, values);
    Run<typename Traits::Blocks::Data, Traits::kRun> data[Traits::kLayers];
    Traits::Blocks::template scale_runs<typename Traits::Addressing>(
        values, [&](int layer) { return patch.spot(layer); }, job.out.scales, data);
    patch.store(data, job.out.data, 0);
  });
}

// A thread's part in one pass over many runs that share a scale. Without a multiplier it only measures them.
template <class Traits>
struct ScalingPass {
  float multiplier = 0;
  float limit = 0;  // values above it are counted, unless it is 0
  uint32_t largest = 0;
  uint64_t above_limit = 0;

  template <class AnyPatch>
  KC_HD void take(const QuantizeArguments& job, const AnyPatch& patch, int first_layer) {
    constexpr int N = Traits::kRun;
    const bool writes = multiplier != 0;
    float values[Traits::kLayers][N] = {};
    patch.template evaluate<typename Traits::Prologue>(job.prologue, first_layer, writes, values);
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer) {
      const int count = patch.spot(first_layer + layer).count;
      const int filled = Traits::Addressing::template filled<N>(count);
      make_finite_or_nan(values[layer]);
      const uint32_t bits = largest_bits<true, false>(values[layer], filled);
      const uint32_t found = count > 0 ? bits : 0;
      largest = max(largest, found);
      if (limit == 0 || __uint_as_float(found) <= limit) continue;
#pragma unroll
      for (int i = 0; i < N; ++i) above_limit += i < filled && fabsf(values[layer][i]) > limit ? 1 : 0;
    }
    if (!writes) return;
    Run<typename Traits::Fp8, N> data[Traits::kLayers];
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer)
      data[layer] = scaled_to<typename Traits::Fp8, false>(values[layer], multiplier);
    patch.store(data, job.out.data, first_layer);
  }

  KC_HD float largest_of_block() const { return __uint_as_float(highest_of_group(largest, kBlockThreads)); }

  KC_HD void scale_by(float block_largest, float* scale, bool writes_scale) {
    const numerics::BlockScale<float> found = numerics::float_scale<typename Traits::Fp8>(block_largest);
    multiplier = found.multiplier;
    if (writes_scale) *scale = found.scale;
  }
};

// A patch is a block of 128 by 128. That is too much for the registers, so the second pass reads it from the cache.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) quantize_squares(const __grid_constant__ QuantizeArguments job) {
  constexpr int kAllLayers = numerics::kScaleBlock * numerics::kScaleBlock / (kBlockThreads * Traits::kRun);
  await_prior_grids();
  for_each_patch<Traits>(job.patching, [&](const auto& patch) {
    ScalingPass<Traits> pass;
#pragma unroll 1
    for (int step = 0; step < 2 * kAllLayers; step += Traits::kLayers) {
      if (step == kAllLayers) {
        auto block = patch.origin();
        block.at[Traits::kRank - 2] /= numerics::kScaleBlock;
        block.at[Traits::kRank - 1] /= numerics::kScaleBlock;
        pass.scale_by(pass.largest_of_block(), block.template in<float>(job.out.scales), threadIdx.x == 0);
      }
      pass.take(job, patch, step % kAllLayers);
    }
  });
}

KC_HD float largest_finite(const float* values, int64_t count) {
  uint32_t largest = 0;
  for (int64_t i = threadIdx.x; i < count; i += kBlockThreads)
    largest = max(largest, largest_bits<true>({values[i]}, 1));
  return __uint_as_float(highest_of_group(largest, kBlockThreads));
}

KC_HD void push_front(float* history, int64_t length, float newest) {
  for (int64_t end = length; end > 0; end -= kBlockThreads) {
    const int64_t i = end - 1 - threadIdx.x;
    const float moved = i > 0 ? history[i - 1] : newest;
    __syncthreads();
    if (i >= 0) history[i] = moved;
  }
}

// It is launched twice, on one grid. The first launch measures the tensor, and quantises it too if the history
// gives a scale. The second quantises it otherwise, and brings the history up to date.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) quantize_tensor(const __grid_constant__ QuantizeArguments job) {
  await_prior_grids();
  const bool leads = blockIdx.x == 0 && threadIdx.x == 0;
  const bool is_done = job.is_second && job.survey->is_quantized;
  if (is_done && blockIdx.x != 0) return;
  const float known = largest_finite(job.is_second ? job.survey->largest : job.history,
                                     job.is_second ? gridDim.x : job.history_length);
  if (job.is_second && blockIdx.x == 0) push_front(job.history, job.history_length, known);
  if (is_done) return;

  ScalingPass<Traits> pass{.limit = job.is_second ? 0 : known};
  if (job.is_second || known != 0) pass.scale_by(known, static_cast<float*>(job.out.scales.data), leads);
  // The second starts with what the first has left in the cache.
  for_each_patch<Traits>(job.patching, [&](const auto& patch) { pass.take(job, patch, 0); }, job.is_second);
  if (job.is_second) return;

  const float largest = pass.largest_of_block();
  if (threadIdx.x == 0) job.survey->largest[blockIdx.x] = largest;
  if (leads) job.survey->is_quantized = known != 0;
  const uint64_t clipped = sum_of_group(pass.above_limit, kWarpThreads);
  if (clipped > 0 && lane_index() == 0 && job.clipped != nullptr) atomicAdd(job.clipped, clipped);
}

}  // namespace kernelc::cuda
