// The ops `quantize` and `dequantize`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "plan/ops/quantize/quantize.gen.hpp"

namespace kernelc::backends {

struct QuantizeOp : ops::Quantize {
  explicit QuantizeOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  ScaledOutput scaled_output{kName, scaling, rounding, types.data, types.scales, block};
  FusedExpr prologue;
};

struct DequantizeOp : ops::Dequantize {
  explicit DequantizeOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
};

}  // namespace kernelc::backends
