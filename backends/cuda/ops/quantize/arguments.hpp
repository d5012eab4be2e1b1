// What host and kernels must agree on for `quantize`, `dequantize` and their FP4 forms.
#pragma once

#include "backends/common/ops/quantize/fp4_tensors.hpp"
#include "backends/cuda/device/row_arguments.hpp"

namespace kernelc::cuda {

// What the first launch of a whole tensor's quantiser leaves for the second.
struct TensorSurvey {
  static constexpr int kMostBlocks = 1024;

  float largest[kMostBlocks];  // of each block's share
  bool is_quantized;           // already, by the history's scale
};

struct QuantizeArguments {
  backends::ExprArguments prologue;
  ScaledTensors out;
  Patching patching;
  TensorSurvey* survey;
  float* history;
  int64_t history_length;
  uint64_t* clipped;
  bool is_second;
};

struct DequantizeArguments {
  ScaledTensors in;
  backends::Strided out;
  Patching patching;
  int64_t blocks[backends::kAxes];
  Divider by_blocks[backends::kAxes];  // the same, for the aligned kernel
};

struct Fp4Arguments {
  // A warp takes so many values of one row at a time.
  static constexpr int kSpanColumns = 2048;

  backends::Fp4Tensors tensors;
  int64_t row_spans;
  numerics::MxRounding rounding;
  TensorSurvey* survey;
  int32_t survey_blocks;
};

}  // namespace kernelc::cuda
