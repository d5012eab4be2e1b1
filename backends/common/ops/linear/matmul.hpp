// The ops `matmul` and `grouped_matmul`: products of operands narrower than f64, with an epilogue.
#pragma once

#include "backends/common/ops/core/row_ops.hpp"

namespace kernelc::backends {

struct MatmulOp {
  enum class Kind { kPlain, kPerTensor, kPerBlock, kMxfp8, kWeightsOnly };

  struct GemmOperand {
    kc_element element = KC_ELEMENT_NONE;
    kc_element scales = KC_ELEMENT_NONE;  // none if it is plain
    int input = 0;
    int scales_input = 0;
    int64_t block_rows = 0;  // 0 for all
    int64_t block_k = 0;

    bool is_scaled() const { return scales != KC_ELEMENT_NONE; }
  };

  explicit MatmulOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  Kind kind = Kind::kPlain;
  GemmOperand a;
  GemmOperand b;
  Quantized quantized;
  FusedExpr epilogue;

 protected:
  MatmulOp() = default;
  void read_gemm_operands(const plugin::Op& op, OperandReader& inputs);
  void read_epilogue(const plugin::Op& op, const OperandReader& inputs, int handed);
  // Of a, and of the results.
  bool fits(const kc_launch& launch) const;
};

struct GroupedMatmulOp : MatmulOp {
  struct Weights {
    GemmOperand operand;
    int bias_input = 0;
  };

  explicit GroupedMatmulOp(const plugin::Op& op);
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): steps hold each op as its own type.
  void check_shapes(const kc_launch& launch) const;

  bool has_bias() const { return bias != KC_ELEMENT_NONE; }
  bool is_gated() const { return weights.size() > 1; }

  int offsets_input = 0;
  kc_element bias = KC_ELEMENT_NONE;
  std::vector<Weights> weights;  // b's, and then the gate's
};

}  // namespace kernelc::backends
