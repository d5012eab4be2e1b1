// Lowers kc.select. Every alternative writes the same memory.
#include "codegen/lowering.hpp"
#include "ir/cost_text.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using plan::Expression;

Expression with_sizes(Expression cost, const Lowerer& lowerer, Operation* select) {
  if (cost.kind == Expression::Kind::kExtent) return lowerer.shape(select->getOperand(cost.value)).at(cost.axis);
  if (cost.kind == Expression::Kind::kBound) return plan::bound(lowerer.id(select->getOperand(cost.value)));
  for (Expression& operand : cost.operands) operand = with_sizes(std::move(operand), lowerer, select);
  return cost;
}

// What a view yields, or comes from outside, has to be copied.
void lower_alternative(Lowerer& lowerer, ir::AlternativeOp alternative) {
  const auto pairs = llvm::zip(ir::yielded_by(alternative), alternative.getParentOp().getResults());
  for (const auto [yielded, result] : pairs) {
    if (!lowerer.has_id(yielded)) lowerer.bind(yielded, lowerer.id(result));
  }
  lowerer.lower_block(*alternative.getBody());
  for (const auto [yielded, result] : pairs) {
    if (lowerer.id(yielded) == lowerer.id(result)) continue;
    lowerer.builder.copy(lowerer.id(yielded), lowerer.declare(result, lowerer.shape(yielded)),
                         short_place_of(alternative));
  }
}

void emit_select(Lowerer& lowerer, Operation* op) {
  for (const mlir::Value result : op->getResults()) lowerer.reserve(result);
  plan::Select select;
  for (ir::AlternativeOp alternative : op->getRegion(0).getOps<ir::AlternativeOp>()) {
    select.alternatives.push_back({alternative.getLabel().str(),
                                   with_sizes(ir::parse_cost(alternative.getSeconds()).value(), lowerer, op),
                                   lowerer.builder.collect([&] { lower_alternative(lowerer, alternative); })});
    if (const auto side = alternative.getPrepared())
      select.alternatives.back().bound = lowerer.id(op->getOperand(*side));
  }
  lowerer.builder.add({std::move(select)});
}

// In each alternative, only the op that gives the one result may read it.
bool select_may_overwrite(Operation* op, mlir::Value operand) {
  if (op->getNumResults() != 1) return false;
  return llvm::all_of(op->getRegion(0).getOps(), [&](Operation& alternative) {
    const auto result = mlir::dyn_cast<mlir::OpResult>(ir::yielded_by(&alternative).front());
    return result && may_overwrite(result, operand) && llvm::none_of(operand.getUsers(), [&](Operation* user) {
             return alternative.isAncestor(user) && !result.getOwner()->isAncestor(user);
           });
  });
}

constexpr std::array<Lowering, 1> kLowerings{{{"kc.select", emit_select, nullptr, select_may_overwrite}}};

}  // namespace

std::span<const Lowering> select_lowerings() { return kLowerings; }

}  // namespace kernelc::codegen
