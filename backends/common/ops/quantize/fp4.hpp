// The ops `quantize_fp4` and `dequantize_fp4`.
#pragma once

#include "backends/common/checks.hpp"
#include "backends/common/ops/quantize/fp4_tensors.hpp"
#include "plan/ops/quantize/fp4.gen.hpp"

namespace kernelc::backends {

struct QuantizeFp4Op : ops::QuantizeFp4 {
  explicit QuantizeFp4Op(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  static Fp4Tensors tensors_of(const Launch& launch);

  numerics::MxRounding mx_rounding;
};

struct DequantizeFp4Op : ops::DequantizeFp4 {
  explicit DequantizeFp4Op(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  static Fp4Tensors tensors_of(const Launch& launch);
};

}  // namespace kernelc::backends
