// sparse.attention. One kernel holds the methods by rows and by windows, since only the device knows how full the
// windows are.
#pragma once

#include "backends/cuda/ops/sparse/attention/windows.cuh"
#include "backends/cuda/ops/sparse/merge.cuh"

namespace kernelc::cuda::sparse {

template <class Types>
KC_HD void attend_to_row(const AttentionArguments& job, const Lines& lines, const Task& task) {
  using T = typename Types::Element;
  using Sum = SumOf<T>;
  Dots<T, Types::kWidth> dots(job.q, job.k, task);
  RowSum<T, Types::kWidth> sum;
  // Each lane totals the weights of its own entries.
  auto norm = Norm<Sum>::empty();
  for_each_batch(job.work, lines, task, [&](const Batch& batch) {
    // Asked for first, so that a batch waits for memory once.
    const Gathered<T, Types::kWidth> values(job.v, batch, task, task.chunk);
    Score<Types> score(job, batch.place, task.head);
    Sum weight = score.of(dots.of(batch));
    const uint32_t masked = Types::kSoftmax ? masked_entries(weight == minus_infinity()) : 0;
    if constexpr (Types::kSoftmax) {
      if (!batch.has_entry()) weight = minus_infinity();
      sum.scale(norm.raise(maximum_of_lanes(weight, kBatchEntries)));
      weight = norm.weight(weight);
      norm.total += weight;
    }
    sum.add(weight, values, batch, masked);
  });
  if constexpr (Types::kSoftmax) {
    norm.total = sum_of_lanes(norm.total, kBatchEntries);
    sum.scale(sum.destination_of(task).close(job.targets, norm, task.is_real && task.chunk == 0 && task.lane == 0));
  }
  sum.template store<typename Types::Out>(job.targets, task);
}

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastAttentionBlocks)
    attention(const __grid_constant__ AttentionArguments job) {
  await_prior_grids();
  if constexpr (sizeof(typename Types::Element) == 2) {
    const Lines windows = job.work.format->windows;
    if (windows.piece_count > 0) {
      for_each_task(job.window_work, windows, [&](const Task& task) {
        if (!job.finished.has(task.piece.line, task.head)) WindowPiece<Types>(job, windows, task).run();
      });
      return;
    }
  }
  const Lines rows = job.work.format->rows;
  for_each_task(job.work, rows, [&](const Task& task) { attend_to_row<Types>(job, rows, task); });
}

}  // namespace kernelc::cuda::sparse
