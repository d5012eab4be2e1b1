// Copies the rows that some indices name. `Traits` is a TileConfig with the types Element and Index.
#pragma once

#include "backends/cuda/device/patch.cuh"
#include "backends/cuda/device/ptx/dependent_launch.cuh"

namespace kernelc::cuda {

// Null for a bad index.
template <class Traits>
KC_HD const typename Traits::Element* source_of(const GatherArguments& job, const Place<Traits::kRank>& place) {
  const backends::Gathered& tensors = job.tensors;
  const int64_t index = *place.template in<typename Traits::Index>(tensors.indices);
  if (index >= 0 && index < tensors.rows)
    return place.template in<typename Traits::Element>(tensors.table) + index * tensors.row_stride;
  if (job.bad_index != nullptr) atomicMax(job.bad_index, ~static_cast<uint64_t>(place.offset_in(tensors.position)));
  return nullptr;
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) gather(const __grid_constant__ GatherArguments job) {
  using Element = typename Traits::Element;
  await_prior_grids();
  const backends::Gathered& tensors = job.tensors;
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Traits> patch(job.patching, item);
    if (tensors.position.strides[kColumnAxis] != 0) {
      // Each place has an index of its own.
#pragma unroll 1
      for (int i = 0; i < Traits::kLayers * Traits::kRun; ++i) {
        auto [place, count] = patch.spot(i / Traits::kRun);
        if (i % Traits::kRun >= count) continue;
        place.at[Traits::kRank - 1] += i % Traits::kRun;
        const Element* source = source_of<Traits>(job, place);
        *place.template in<Element>(tensors.out) = source == nullptr ? 0 : *source;
      }
      continue;
    }
    Run<Element, Traits::kRun> runs[Traits::kLayers];
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer) {
      const auto [first, count] = patch.spot(layer);
      const Element* source = count > 0 ? source_of<Traits>(job, first) : nullptr;
      runs[layer].load(source, tensors.table.strides[kColumnAxis], source == nullptr ? 0 : count);
    }
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer) {
      const auto [first, count] = patch.spot(layer);
      runs[layer].store(tensors.out, first, count);
    }
  }
}

}  // namespace kernelc::cuda
