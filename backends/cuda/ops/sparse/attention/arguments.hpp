// The arguments of the kernels of `sparse.attention` and its gradient.
#pragma once

#include "backends/cuda/ops/sparse/arguments.hpp"

namespace kernelc::cuda::sparse {

// As kLeastBlocks, for kernels that need more registers.
inline constexpr int kLeastAttentionBlocks = 3;

struct AttentionArguments {
  Work work;
  Work window_work;
  Features q;
  Features k;
  Features v;
  SumTargets targets;
  double scale;
  backends::ExprArguments scores;
  // For dense tiles.
  FinishedWindows finished;
  int32_t columns;
  float plain_scale;  // times log2(e)
};

struct DeltaArguments {
  Features out;
  Features out_gradient;
  Features deltas;  // each row of out times its gradient
  int64_t rows;
  int32_t heads;
};

// By rows, the two pairs are (q, k) and (out's gradient, v). By columns, each pair is swapped.
struct GradientArguments {
  Work work;
  Features own_score;
  Features other_score;
  Features own_value;
  Features other_value;
  Features lse;
  Features deltas;
  Features bias;  // the data of these two may be null
  Features bias_gradient;
  SumTargets score_targets;  // for the gradient of q or k
  SumTargets value_targets;  // for that of v, by columns
  double scale;
};

}  // namespace kernelc::cuda::sparse
