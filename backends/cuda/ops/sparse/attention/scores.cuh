// The element-wise work between the two products of sparse attention.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/ops/sparse/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/vectors.cuh"

namespace kernelc::cuda::sparse {

// For one head of one entry. Making it starts the fused expression's loads. If there are none, the compiler drops
// all that went into finding the place.
template <class Types>
class Score {
 public:
  using Sum = SumOf<typename Types::Element>;

  KC_HD Score(const AttentionArguments& job, int32_t place, int32_t head) : job_(job) {
    expr_.load(job.scores, Place<2>{{place, head}}, 1);
  }

  KC_HD Sum of(Sum product) {
    Sum score[] = {static_cast<Sum>(job_.scale) * product};
    expr_.compute(job_.scores, score);
    return score[0];
  }

 private:
  const AttentionArguments& job_;
  ExprRun<typename Types::Scores, 1> expr_;
};

}  // namespace kernelc::cuda::sparse
