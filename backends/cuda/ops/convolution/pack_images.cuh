// Copies images or filters whose strides the kernels can't follow. No pixel is copied twice.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/convolution/arguments.hpp"

namespace kernelc::cuda {

// A thread a piece.
template <int ElementBytes>
__global__ void __launch_bounds__(kBlockThreads) pack_images(const PackImagesArguments job) {
  using Bits = Chunk<ElementBytes>;
  constexpr int kElements = piece_bytes(ElementBytes) / ElementBytes;
  await_prior_grids();
  const uint32_t item = blockIdx.x * kBlockThreads + threadIdx.x;
  if (item >= job.count) return;
  const Images& x = job.from;
  const Raster::Point point = job.pieces[item];
  const uint32_t piece = point.at[2] % job.round * job.spacing + point.at[2] / job.round;
  const uint8_t* const line =
      x.data + point.box * x.image_bytes + point.at[0] * x.axis_bytes[0] + point.at[1] * x.axis_bytes[1];
  const bool has_line = point.at[0] < x.sizes[0] && point.at[1] < x.sizes[1];
  Run<Bits, kElements> run;
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const uint32_t element = piece * kElements + i;
    const uint32_t pixel = element / job.pixel_elements - job.padding;
    const uint32_t group = element % job.pixel_elements / job.group_elements;
    const uint32_t channel = element % job.pixel_elements % job.group_elements;
    const uint8_t* const from =
        line + pixel * x.axis_bytes[2] + (group * job.group_channels + channel) * x.channel_bytes;
    const bool is_inside = has_line && pixel < x.sizes[2] && channel < job.group_channels;
    run.set(i, is_inside ? *reinterpret_cast<const Bits*>(from) : Bits{});
  }
  run.store_aligned(reinterpret_cast<Bits*>(job.to) + int64_t{item - point.at[2] + piece} * kElements);
}

}  // namespace kernelc::cuda
