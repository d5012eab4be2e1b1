// sparse.attention_grad. Probabilities are made again from the log-sum-exp, by rows for q's gradient and by columns
// for those of k and v, so every sum has one owner and nothing is stored for an entry.
#pragma once

#include "backends/cuda/ops/sparse/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/merge.cuh"

namespace kernelc::cuda::sparse {

template <class Types>
__global__ void __launch_bounds__(kThreads) find_deltas(const DeltaArguments job) {
  using T = typename Types::Element;
  await_prior_grids();
  for (int64_t task = warp_in_grid(); task < job.rows * job.heads; task += warps_in_grid()) {
    const int64_t row = task / job.heads;
    const int head = task % job.heads;
    SumOf<T> sum = 0;
#pragma unroll 2
    for (int feature = lane_index(); feature < job.out.size; feature += kWarpThreads) {
      sum = fma(widen(load_vector<T, 1, false>(job.out, row, head, feature)[0]),
                widen(load_vector<T, 1, false>(job.out_gradient, row, head, feature)[0]), sum);
    }
    sum = sum_of_lanes(sum, kWarpThreads);
    if (lane_index() == 0) store_value<SumOf<T>>(job.deltas, row, head, sum);
  }
}

template <class Types>
__global__ void __launch_bounds__(kThreads, kLeastAttentionBlocks) attention_grad(const GradientArguments job) {
  using T = typename Types::Element;
  using Sum = SumOf<T>;
  await_prior_grids();
  const auto scale = static_cast<Sum>(job.scale);
  const bool by_columns = job.work.by_columns != 0;
  const Lines lines = lines_of(job.work);
  for_each_task(job.work, lines, [&](const Task& task) {
    Dots<T, Types::kWidth> scores(job.own_score, job.other_score, task);
    Dots<T, Types::kWidth> values(job.own_value, job.other_value, task);
    RowSum<T, Types::kWidth> score_sum;
    RowSum<T, Types::kWidth> value_sum;
    for_each_batch(job.work, lines, task, [&](const Batch& batch) {
      const int32_t row = by_columns ? greater(batch.other, 0) : task.piece.line;
      const Norm<Sum> norm{load_value<Sum>(job.lse, row, task.head), 1};
      const Sum delta = load_value<Sum>(job.deltas, row, task.head);
      const Sum bias = job.bias.data == nullptr ? 0 : load_value<Sum>(job.bias, batch.place, task.head);
      const Sum probability = norm.weight(scale * scores.of(batch) + bias);
      const Sum unmasked_gradient = probability * (values.of(batch) - delta);
      const Sum score_gradient = bias == minus_infinity() ? 0 : unmasked_gradient;
      const uint32_t masked = masked_entries(bias == minus_infinity());
      if (job.bias_gradient.data != nullptr && task.chunk == 0 && task.lane < kBatchEntries && batch.has_entry()) {
        store_value<Sum>(job.bias_gradient, batch.place, task.head, score_gradient);
      }
      // The products have just read these rows, so they are in L1.
      score_sum.add(scale * score_gradient, {job.other_score, batch, task, task.chunk}, batch, masked);
      if (by_columns) value_sum.add(probability, {job.other_value, batch, task, task.chunk}, batch, masked);
    });
    score_sum.template store<T>(job.score_targets, task);
    if (by_columns) value_sum.template store<T>(job.value_targets, task);
  });
}

}  // namespace kernelc::cuda::sparse
