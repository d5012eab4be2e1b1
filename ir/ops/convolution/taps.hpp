// Builds a convolution or a pooling out of views, one for each tap of its window.
#pragma once

#include "ir/interfaces/sizes.hpp"
#include "ir/ops/convolution/window.hpp"

namespace kernelc::ir {

// Beyond this, the pieces would take too long to compile.
inline constexpr int64_t kMostDecomposedTaps = 256;

// For each tap, in row-major order, what it reads of the tensor at each position of the op's result. The tensor has
// the spatial sizes of the op's x, and counts as `fill` outside them. There are none if the op is transposed, or
// has too many taps.
llvm::SmallVector<mlir::Value> views_of_taps(mlir::OpBuilder& builder, mlir::Operation* op, mlir::Value tensor,
                                             double fill);

}  // namespace kernelc::ir
