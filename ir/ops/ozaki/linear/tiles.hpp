// The classes of tiles.td, and what the ops within their regions share with them.
#pragma once

#include "ir/ops/ozaki/linear/tiles.td.hpp"

namespace kernelc::ir {

// That of each argument of the regions, for an op whose first operand is a.
mlir::Type tile_type(mlir::Operation* op);

// [batch, m, n], for an op whose first two operands have the shapes of a and b.
Shape shape_of_residues(const Lowerer& lowerer, mlir::Operation* op);

}  // namespace kernelc::ir
