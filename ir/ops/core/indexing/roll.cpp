#include "ir/dialect/verifiers.hpp"
#include "ir/ops/core/axes.hpp"
#include "ir/ops/core/indexing/pad.td.hpp"
#include "ir/ops/core/indexing/roll.td.hpp"

namespace kernelc::ir {
namespace {

std::vector<int64_t> rolled_axes(RollOp op) {
  const auto first = llvm::seq<int64_t>(std::ssize(op.getShifts()));
  return op.getAxes().value_or(std::vector<int64_t>(first.begin(), first.end()));
}

}  // namespace

mlir::LogicalResult RollOp::verify() {
  if (rolled_axes(*this).size() != getShifts().size())
    return error_at(*this) << "axes must have an axis for each of the shifts " << getShiftsAttr() << ", not "
                           << getAxesAttr();
  return mlir::success(succeeded(verify_distinct_axes(*this, rolled_axes(*this), getX())) &&
                       succeeded(verify_same_element(*this, "x", getX())));
}

void RollOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getX())); }

// A periodic pad that crops as much at one end as it adds at the other.
llvm::SmallVector<mlir::Value> RollOp::decompose(mlir::OpBuilder& builder) {
  std::vector<int64_t> low(getType().getRank());
  std::vector<int64_t> high(low.size());
  for (const auto [written, shift] : llvm::zip(rolled_axes(*this), getShifts())) {
    const int64_t axis = axis_from_start(written, getX());
    low[axis] = shift;
    high[axis] = -shift;
  }
  return {PadOp::create(builder, getLoc(), getType(), getX(), mlir::Value(), low, high, PadMode::kWrap)};
}

}  // namespace kernelc::ir
