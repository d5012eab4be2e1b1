// The classes of solver_ops.td.
#pragma once

#include "ir/dialect/dialect.hpp"

#define GET_OP_CLASSES
#include "ir/solver_ops_decls.inc"

namespace kernelc::ir {

// Of a verified kc.stencil or kc.fused_stencil. The offsets of one point follow those of the last.
std::vector<int64_t> stencil_offsets(mlir::Operation* op);
std::vector<double> stencil_weights(mlir::Operation* op);

// The sizes of the prologue's range.
mlir::ValueRange term_sizes(FusedReduceOp op);

// The sizes that are not on one of the axes.
template <class Size>
std::vector<Size> without_axes(llvm::ArrayRef<Size> sizes, llvm::ArrayRef<int64_t> axes) {
  std::vector<Size> kept;
  for (const auto [axis, size] : llvm::enumerate(sizes)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis))) kept.push_back(size);
  }
  return kept;
}

}  // namespace kernelc::ir
