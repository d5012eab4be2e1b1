// Keys and values that come from a kc.dequantize, which attention can read as FP8 data and scales.
#pragma once

#include "ir/ops/attention/attention.td.hpp"
#include "ir/ops/quantize/scaling.hpp"

namespace kernelc::ir {

// Each block is a single place or a whole axis, and holds a whole row.
struct Fp8Cache {
  Scaled k;
  Scaled v;
};

// Repeats on the data and the scales the views that lead from each kc.dequantize to the op. If both k and v are
// dequantised and yet can't be read so, a remark says why.
std::optional<Fp8Cache> fp8_cache_of(ScalingRewriter& rewriter, FusedAttentionOp op);

}  // namespace kernelc::ir
