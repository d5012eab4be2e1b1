// Copies a panel of an operand whose strides the main loops can't follow.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

template <class Bits>
KC_HD void pack_chunk(const PackArguments& job, int64_t matrix, int64_t row, int chunk) {
  constexpr int kTerms = PackArguments::kChunkBytes / sizeof(Bits);
  using Chunk = Packed<8 * sizeof(Bits), kTerms>;
  const int first = chunk * kTerms;
  const uint8_t* const from = job.from.at(matrix, row, first);
  reinterpret_cast<Chunk*>(job.to)[(matrix * job.rows + row) * job.row_chunks + chunk] = Chunk::of([&](int i) {
    return first + i < job.size_k ? uint32_t{*reinterpret_cast<const Bits*>(from + i * job.from.term_bytes)} : 0;
  });
}

// A thread a chunk. A warp runs along whichever axis is closer in memory.
__global__ void __launch_bounds__(kBlockThreads) pack_operand(const PackArguments job) {
  await_prior_grids();
  const int64_t each = job.rows * job.row_chunks;
  for (int64_t item = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; item < job.matrices * each;
       item += int64_t{gridDim.x} * kBlockThreads) {
    const int64_t matrix = item / each;
    const int64_t place = item - matrix * each;
    const int64_t length = job.rows_are_closer ? job.rows : job.row_chunks;
    const int64_t line = place / length;
    const int64_t along = place - line * length;
    const int64_t row = job.rows_are_closer ? along : line;
    const auto chunk = static_cast<int>(job.rows_are_closer ? line : along);
    if (job.element_bytes == 1) {
      pack_chunk<uint8_t>(job, matrix, row, chunk);
    } else {
      pack_chunk<uint16_t>(job, matrix, row, chunk);
    }
  }
}

}  // namespace kernelc::cuda
