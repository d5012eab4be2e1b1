// The pass over the bias that precedes attention. For each tile of scores it finds whether the bias hides it all,
// so that it is skipped, or leaves it all as it is, so that the main loop need not read the bias. Heads, sequences
// and queries that share a bias share the findings, and so the pass reads it once.
#pragma once

#include "backends/cuda/ops/attention/scores.cuh"

namespace kernelc::cuda {

// BiasSurvey::kSeen and kBiased, for a run of one row of which the first `count` keys exist.
template <class Bias, int N>
KC_HD uint32_t survey_run(const Bias* first, int64_t stride, int count) {
  Run<Bias, N> run;
  run.load(first, stride, count);
  bool is_seen = false;
  bool is_biased = false;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float term = bias_term(run, i);
    is_seen |= i < count && term != kMinusInfinity;
    is_biased |= i < count && term != 0;
  }
  return (is_seen ? BiasSurvey::kSeen : 0) | (is_biased ? BiasSurvey::kBiased : 0);
}

// A block takes a tile at a time.
template <class Features>
__global__ void __launch_bounds__(BiasSurvey::kThreads)
    attention_survey(const __grid_constant__ AttentionArguments job) {
  using Bias = typename Features::Bias;
  constexpr int kRun = BiasSurvey::kRun;
  constexpr uint32_t kMixed = BiasSurvey::kSeen | BiasSurvey::kBiased;
  await_prior_grids();
  const BiasSurvey& survey = job.survey;
  const int64_t stride = job.bias.column_stride;
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < survey.tiles; item += gridDim.x) {
    const uint32_t line = item / survey.key_tiles;
    const int key_tile = item % survey.key_tiles;
    const int row_tile = line % survey.row_tiles;
    const int key_head = line / survey.row_tiles % survey.key_heads;
    const int batch = line / survey.row_tiles / survey.key_heads;

    // Whole queries, with as many of the group's heads as differ.
    IndexRange queries{0, 1};
    if (job.bias.row_stride != 0) {
      const IndexRange rows = SequenceTile::at<Features>(job, batch, row_tile).rows;
      queries.first = rows.first / job.group;
      queries.end = rows.first == rows.end ? queries.first : (rows.end - 1) / job.group + 1;
    }
    const Divider heads = job.bias.head_stride != 0 ? job.group : Divider::by(1);
    const uint32_t rows = (queries.end - queries.first) * heads.value;
    const int key = (key_tile * survey.row_runs.value + threadIdx.x % survey.row_runs) * kRun;
    const auto look_at = [&](uint32_t row) -> uint32_t {
      if (row >= rows) return 0;
      const uint8_t* from =
          job.bias.row(batch, key_head * job.group.value + row % heads, queries.first + row / heads);
      return survey_run<Bias, kRun>(reinterpret_cast<const Bias*>(from + key * stride), stride / int{sizeof(Bias)},
                                    job.keys() - key);
    };

    // The first rows usually settle a bias that is not a mask, and the rest are then not read twice.
    const uint32_t step = uint32_t{BiasSurvey::kThreads} / survey.row_runs;
    uint32_t found = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < rows && found != kMixed; first += step)
      found = __reduce_or_sync(kWholeWarp, found | look_at(first + threadIdx.x / survey.row_runs));
    const bool is_seen = __syncthreads_or(found & BiasSurvey::kSeen);
    const bool is_biased = __syncthreads_or(found & BiasSurvey::kBiased);
    if (threadIdx.x == 0) {
      survey.line(batch, key_head, row_tile)[key_tile] =
          (is_seen ? BiasSurvey::kSeen : 0) | (is_biased ? BiasSurvey::kBiased : 0);
    }
  }
}

}  // namespace kernelc::cuda
