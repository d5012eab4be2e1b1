#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/indexed_expr.hpp"
#include "ir/ops/core/axes.hpp"
#include "ir/ops/core/indexing/flip.td.hpp"

namespace kernelc::ir {

mlir::LogicalResult FlipOp::verify() {
  if (getAxes() && failed(verify_distinct_axes(*this, *getAxes(), getX()))) return mlir::failure();
  return verify_same_element(*this, "x", getX());
}

void FlipOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getX())); }

void FlipOp::to_fused(FusedRewriter& rewriter) {
  IndexedExpr writer(rewriter.sizes);
  const auto all = llvm::seq(getType().getRank());
  std::vector<int> from = writer.indices(getType().getRank());
  for (const int64_t written : getAxes().value_or(std::vector<int64_t>(all.begin(), all.end()))) {
    const int64_t axis = axis_from_start(written, getX());
    from[axis] = writer.apply("subi", writer.size(rewriter.result_shape()[axis] - whole(1)), from[axis]);
  }
  writer.replace(rewriter, *this, writer.load_at(getX(), from));
}

}  // namespace kernelc::ir
