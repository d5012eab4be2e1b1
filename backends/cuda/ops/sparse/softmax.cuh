// sparse.softmax. A row that is one piece is finished at once. A hub's pieces wait for their norms to be merged.
#pragma once

#include "backends/cuda/ops/sparse/walk.cuh"

namespace kernelc::cuda::sparse {

// Gives each of `lanes` neighbours the norm of them all.
template <class Sum>
KC_HD Norm<Sum> merge_lanes(Norm<Sum> norm, int lanes) {
  norm.raise(maximum_of_lanes(norm.maximum, lanes));
  norm.total = sum_of_lanes(norm.total, lanes);
  return norm;
}

template <class Types>
struct SoftmaxPiece {
  using Sum = SumOf<typename Types::Element>;

  template <class Visit>
  KC_HD void for_each_value(const Visit& visit) const {
#pragma unroll 2
    for (uint32_t entry = task.piece.begin + task.lane; entry < task.piece.end; entry += task.lanes) {
      const int32_t place = lines.places_in(job.work.format)[entry];
      visit(place, load_value<typename Types::Element>(job.values, place, task.head));
    }
  }

  KC_HD Norm<Sum> measure() const {
    auto norm = Norm<Sum>::empty();
    for_each_value([&](int32_t /*place*/, Sum value) { norm.merge({value, 1}); });
    return merge_lanes(norm, task.lanes);
  }

  KC_HD void write(const Norm<Sum>& norm) const {
    const Sum factor = norm.reciprocal();
    for_each_value([&](int32_t place, Sum value) {
      store_value<typename Types::Out>(job.out, place, task.head, norm.weight(value) * factor);
    });
  }

  const SoftmaxArguments& job;
  const Lines& lines;
  const Task& task;
};

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) softmax(const SoftmaxArguments job) {
  using Sum = SumOf<typename Types::Element>;
  await_prior_grids();
  const Lines lines = job.work.format->rows;
  for_each_task(job.work, lines, [&](const Task& task) {
    const SoftmaxPiece<Types> piece{job, lines, task};
    const Norm<Sum> norm = piece.measure();
    if (task.piece.hub < 0) {
      piece.write(norm);
    } else if (task.is_real && task.lane == 0) {
      norm_at<Sum>(job.partial_norms, task.index, task.head) = norm;
    }
  });
}

// A warp leaves a hub's norm with its first piece.
template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) merge_norms(const SoftmaxArguments job) {
  using Sum = SumOf<typename Types::Element>;
  await_prior_grids();
  const Lines lines = job.work.format->rows;
  for (int64_t task = warp_in_grid(); task < int64_t{lines.hub_count} * job.work.heads; task += warps_in_grid()) {
    const Hub hub = lines.hubs.in(job.work.format)[task / job.work.heads];
    const int head = task % job.work.heads;
    auto norm = Norm<Sum>::empty();
#pragma unroll 1
    for (int piece = lane_index(); piece < hub.pieces; piece += kWarpThreads) {
      norm.merge(norm_at<Sum>(job.partial_norms, hub.first_piece + piece, head));
    }
    norm = merge_lanes(norm, kWarpThreads);
    if (lane_index() == 0) norm_at<Sum>(job.partial_norms, hub.first_piece, head) = norm;
  }
}

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) finish_hubs(const SoftmaxArguments job) {
  using Sum = SumOf<typename Types::Element>;
  await_prior_grids();
  Lines lines = job.work.format->rows;
  lines.piece_count = lines.hub_piece_count;
  for_each_task(job.work, lines, [&](const Task& task) {
    const Hub hub = lines.hubs.in(job.work.format)[task.piece.hub];
    SoftmaxPiece<Types>{job, lines, task}.write(norm_at<Sum>(job.partial_norms, hub.first_piece, task.head));
  });
}

}  // namespace kernelc::cuda::sparse
