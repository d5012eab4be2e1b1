// sparse.sddmm and sparse.spmm.
#pragma once

#include "backends/cuda/ops/sparse/merge.cuh"

namespace kernelc::cuda::sparse {

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) sddmm(const SddmmArguments job) {
  using T = typename Types::Element;
  await_prior_grids();
  const Lines lines = job.work.format->rows;
  for_each_task(job.work, lines, [&](const Task& task) {
    Dots<T, Types::kWidth> dots(job.q, job.k, task);
    for_each_batch(job.work, lines, task, [&](const Batch& batch) {
      const SumOf<T> score = static_cast<SumOf<T>>(job.scale) * dots.of(batch);
      if (batch.has_entry() && task.lane < kBatchEntries) {
        store_value<typename Types::Out>(job.out, batch.place, task.head, score);
      }
    });
  });
}

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) spmm(const SpmmArguments job) {
  using T = typename Types::Element;
  await_prior_grids();
  const Lines lines = job.work.format->rows;
  for_each_task(job.work, lines, [&](const Task& task) {
    RowSum<T, Types::kWidth> sum;
    for_each_batch(job.work, lines, task, [&](const Batch& batch) {
      const Gathered<T, Types::kWidth> x(job.x, batch, task, task.chunk);
      sum.add(load_value<typename Types::Value>(job.values, batch.place, task.head), x, batch);
    });
    sum.template store<typename Types::Out>(job.targets, task);
  });
}

}  // namespace kernelc::cuda::sparse
