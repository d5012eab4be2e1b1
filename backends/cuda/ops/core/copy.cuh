// Copies a strided tensor, a thread an element.
#pragma once

#include "backends/cuda/device/ptx/dependent_launch.cuh"
#include "backends/cuda/ops/core/copy_arguments.hpp"

namespace kernelc::cuda {

template <class Element>
KC_HD void copy_element(const uint8_t* from, uint8_t* to) {
  *reinterpret_cast<Element*>(to) = *reinterpret_cast<const Element*>(from);
}

__global__ void __launch_bounds__(kBlockThreads) copy_tensor(const CopyArguments job) {
  await_prior_grids();
  for (int64_t element = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; element < job.elements;
       element += int64_t{gridDim.x} * kBlockThreads) {
    const uint8_t* from = job.from;
    uint8_t* to = job.to;
    uint64_t rest = element;
#pragma unroll
    for (int i = 0; i < CopyArguments::kMaxRank; ++i) {
      if (i >= job.rank) break;
      const CopyArguments::Axis& axis = job.axes[i];
      const uint64_t slower = i + 1 < job.rank ? rest / axis.size : 0;
      const auto index = static_cast<int64_t>(rest - slower * axis.size);
      from += index * axis.from_bytes;
      to += index * axis.to_bytes;
      rest = slower;
    }
    if (job.element_bytes == 8) copy_element<uint64_t>(from, to);
    if (job.element_bytes == 4) copy_element<uint32_t>(from, to);
    if (job.element_bytes == 2) copy_element<uint16_t>(from, to);
    if (job.element_bytes == 1) copy_element<uint8_t>(from, to);
  }
}

}  // namespace kernelc::cuda
