// The three quantisers. `Traits` is a TileConfig with a Prologue, and with Blocks for the first or Fp8 for the
// others.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/device/patch.cuh"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) quantize_rows(const __grid_constant__ QuantizeArguments job) {
  await_prior_grids();
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Traits> patch(job.patching, item);
    patch.template evaluate<typename Traits::Prologue>(job.prologue, 0, true, [&](int layer, const auto& values) {
      const auto [first, count] = patch.spot(layer);
      patch.store(Traits::Blocks::to_scaled(values, count, first, job.out.scales), job.out.data, layer);
    });
  }
}

// A thread's part in one pass over many runs that share a scale. Without a multiplier it only measures them.
template <class Traits>
struct ScalingPass {
  float multiplier = 0;
  float limit = 0;  // values above it are counted, unless it is 0
  uint32_t largest = 0;
  uint64_t above_limit = 0;

  KC_HD void take(const QuantizeArguments& job, const Patch<Traits>& patch, int first_layer) {
    const bool writes = multiplier != 0;
    patch.template evaluate<typename Traits::Prologue>(
        job.prologue, first_layer, writes, [&](int layer, const auto& values) {
          const int count = patch.spot(layer).count;
          const uint32_t found = largest_bits<true>(values, count);
          largest = max(largest, found);
          if (limit != 0 && __uint_as_float(found) > limit) {
#pragma unroll
            for (int i = 0; i < Traits::kRun; ++i)
              above_limit += i < count && isfinite(values[i]) && fabsf(values[i]) > limit ? 1 : 0;
          }
          if (writes) patch.store(scaled_to<typename Traits::Fp8>(values, multiplier), job.out.data, layer);
        });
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
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Traits> patch(job.patching, item);
    ScalingPass<Traits> pass;
#pragma unroll 1
    for (int step = 0; step < 2 * kAllLayers; step += Traits::kLayers) {
      if (step == kAllLayers) {
        Place<Traits::kRank> block = patch.origin();
        block.at[Traits::kRank - 2] /= numerics::kScaleBlock;
        block.at[Traits::kRank - 1] /= numerics::kScaleBlock;
        pass.scale_by(pass.largest_of_block(), block.template in<float>(job.out.scales), threadIdx.x == 0);
      }
      pass.take(job, patch, step % kAllLayers);
    }
  }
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
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    // The second starts with what the first has left in the cache.
    pass.take(job, Patch<Traits>(job.patching, job.is_second ? job.patching.count - 1 - item : item), 0);
  }
  if (job.is_second) return;

  const float largest = pass.largest_of_block();
  if (threadIdx.x == 0) job.survey->largest[blockIdx.x] = largest;
  if (leads) job.survey->is_quantized = known != 0;
  const uint64_t clipped = sum_of_group(pass.above_limit, kWarpThreads);
  if (clipped > 0 && lane_index() == 0 && job.clipped != nullptr) atomicAdd(job.clipped, clipped);
}

}  // namespace kernelc::cuda
