// Chooses the form in which plugins take the operands of a narrow product, for its `apply_scaling`.
#pragma once

#include "ir/ops/quantize/scaling.hpp"

namespace kernelc::ir {

struct ScaledProduct {
  std::array<Scaled, 2> sides;              // with K last
  llvm::SmallVector<mlir::Value> operands;  // both, with K last, and then the scales of those that have any
  llvm::SmallVector<mlir::NamedAttribute> attributes;  // scaling, a_block, b_block and tensor_scaled
  bool is_swapped =
      false;  // the operands are b and a, so their product is the result's transpose. Never for groups
};

// Gives nothing, after an error, if the operands' scales can't be matched.
std::optional<ScaledProduct> scale_product(ScalingRewriter& rewriter, MatrixProductOp op);

}  // namespace kernelc::ir
