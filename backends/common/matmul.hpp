// The op `matmul`: a product of factors narrower than f64, with an epilogue.
#pragma once

#include "backends/common/row_ops.hpp"

namespace kernelc::backends {

struct MatmulOp {
  enum class Kind { kPlain, kPerTensor, kPerBlock, kMxfp8, kWeightsOnly };

  struct Factor {
    kc_element element = KC_ELEMENT_NONE;
    kc_element scales = KC_ELEMENT_NONE;  // none if it is plain
    int scales_input = 0;
    int64_t block_rows = 0;  // 0 for all
    int64_t block_terms = 0;

    bool is_scaled() const { return scales != KC_ELEMENT_NONE; }
  };

  explicit MatmulOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  Kind kind;
  Factor a;
  Factor b;
  Quantized quantized;
  Formula epilogue;
};

}  // namespace kernelc::backends
