// The vector loops of norms and scaled outputs. Each takes a contiguous run of any length.
#pragma once

#include "backends/common/ops/core/normalize.hpp"
#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

using NormKind = plan::ops::NormKind;

// For a softmax, the highest value and the sum of e^(x - highest). For a layer norm, the mean and the sum of
// squared distances from it. For an RMS norm, 0 and the sum of squares.
struct Moments {
  double center;
  double spread;
};

struct RowKernels {
  // For a softmax it also replaces each x with e^(x - highest).
  Moments (*measure)(NormKind kind, float* run, int64_t count);
  // x = (x - center) · factor
  void (*rescale)(float* run, int64_t count, float center, float factor);

  float (*largest_finite)(const float* run, int64_t count);
  int64_t (*count_finite_above)(const float* run, int64_t count, float limit);
  void (*to_fp8)(kc_element element, const float* run, int64_t count, float multiplier, uint8_t* data);
  // By blocks of 128 or MX blocks, with scales that are `scale_stride` elements apart.
  void (*to_scaled_blocks)(const backends::ScaledOutput& how, const float* run, int64_t count, uint8_t* data,
                           void* scales, int64_t scale_stride);
};

KC_TABLE_OF_EACH_PATH(RowKernels, row_kernels)

}  // namespace kernelc::cpu
