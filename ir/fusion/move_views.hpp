// Moves element-wise work across views, so that it comes next to an op that it can merge with.
#pragma once

#include "ir/ops/core/elementwise.td.hpp"

namespace kernelc::ir {

// Whether a fused expression can compute this result of a kcl.elementwise again at less cost than loading it.
bool is_cheap(mlir::OpResult result);

// Turns view(f(x)) into f(view(x)), if fused expressions load all that the views give. Only cheap work is repeated,
// and no copy is added. Returns whether anything changed; the op may then be gone.
bool move_after_views(ElementwiseOp op);

// Turns f(view(x), y) into view(f(x, inverse(y))), where the views are the transposes and reshapes that lead from x
// to `loaded`. Gives the new op, or null if that would add a copy.
mlir::Operation* move_before_views(ElementwiseOp op, mlir::Value loaded);

// The x of the above: the earliest value that `loaded` is the one use of, by way of such views.
mlir::Value before_views(mlir::Value loaded);

// Turns f(concat(x, y)) into concat(f(x), f(y)), so that the pieces need no copies.
bool move_before_concat(ElementwiseOp op);

}  // namespace kernelc::ir
