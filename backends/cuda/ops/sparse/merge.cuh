// Merges the partial results of each hub's pieces, in a fixed order.
#pragma once

#include "backends/cuda/ops/sparse/walk.cuh"

namespace kernelc::cuda::sparse {

template <class Sum, bool Softmax>
struct PartialSum {
  static constexpr int kElements = kMergeFeatures / kWarpThreads;

  KC_HD void merge(const PartialSum& other) {
    Sum own_factor = 1;
    Sum other_factor = 1;
    if constexpr (Softmax) {
      own_factor = norm.raise(other.norm.maximum);
      other_factor = norm.weight(other.norm.maximum);
      norm.total = fma(other.norm.total, other_factor, norm.total);
    }
#pragma unroll
    for (int i = 0; i < kElements; ++i) sums[i] = fma(other.sums[i], other_factor, sums[i] * own_factor);
  }

  KC_HD static PartialSum load(const SumTargets& targets, int32_t row, int head, int first_feature) {
    PartialSum part{};
    if constexpr (Softmax) part.norm = norm_at<Sum>(targets.partial_norms, row, head);
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      const int feature = first_feature + i * kWarpThreads;
      if (feature < targets.out.size) part.sums[i] = targets.partial_sums.at<Sum>(row, head)[feature];
    }
    return part;
  }

  Norm<Sum> norm;
  Sum sums[kElements];
};

// A block takes a chunk of one head of one row, and its warps share the pieces.
template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) merge_hubs(const MergeSumsArguments job) {
  using Sum = SumOf<typename Types::Element>;
  using Part = PartialSum<Sum, Types::kSoftmax>;
  __shared__ Part parts[kWarps][kWarpThreads];
  await_prior_grids();
  const Work& work = job.work;
  const bool windows = job.prefers_windows != 0 && work.format->windows.piece_count > 0;
  const Lines lines = windows ? work.format->windows : lines_of(work);
  const int height = windows ? kWindowRows : 1;
  const uint32_t each = work.heads * work.chunks;
  const int warp = warp_index();
  for (int64_t task = blockIdx.x; task < int64_t{lines.hub_count} * height * each; task += gridDim.x) {
    const auto hub_row = static_cast<int32_t>(task / each);
    const auto part = static_cast<uint32_t>(task - int64_t{hub_row} * each);
    const Hub hub = lines.hubs.in(work.format)[hub_row / height];
    const Destination to{false, hub.line * height + hub_row % height, static_cast<int32_t>(part / work.chunks)};
    if (to.row >= job.targets.rows || (windows && job.finished.has(hub.line, to.head))) continue;
    const int first_feature = part % work.chunks * kMergeFeatures + lane_index();

    Part sum{Norm<Sum>::empty()};
#pragma unroll 4
    for (int piece = warp; piece < hub.pieces; piece += kWarps) {
      sum.merge(
          Part::load(job.targets, (hub.first_piece + piece) * height + hub_row % height, to.head, first_feature));
    }
    __syncthreads();
    parts[warp][lane_index()] = sum;
    __syncthreads();
    if (warp != 0) continue;
#pragma unroll 1
    for (int other = 1; other < kWarps; ++other) sum.merge(parts[other][lane_index()]);
    const Sum factor = Types::kSoftmax ? to.close(job.targets, sum.norm, first_feature == 0) : 1;
#pragma unroll
    for (int i = 0; i < Part::kElements; ++i) {
      store_vector<typename Types::Out, 1, false>(job.targets.out, to.row, to.head,
                                                  first_feature + i * kWarpThreads,
                                                  [&](int) { return sum.sums[i] * factor; });
    }
  }
}

}  // namespace kernelc::cuda::sparse
