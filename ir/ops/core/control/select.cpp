// kcl.select. Every alternative writes the same memory.
#include "ir/dialect/verifiers.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/control/select.td.hpp"

namespace kernelc::ir {
namespace {

// What a view yields, or comes from outside, has to be copied.
void lower_alternative(Lowerer& lowerer, AlternativeOp alternative) {
  const auto pairs = llvm::zip(yielded_by(alternative), alternative.getParentOp().getResults());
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

}  // namespace

mlir::LogicalResult SelectOp::verifyRegions() {
  if (getBody()->empty() || !llvm::all_of(*getBody(), llvm::IsaPred<AlternativeOp>)) {
    return error_at(*this) << "its region must hold one or more kcl.alternative ops, and nothing else";
  }
  return mlir::success();
}

mlir::LogicalResult AlternativeOp::verifyRegions() {
  for (const llvm::StringRef text : {getSeconds(), getWhen().value_or("1")}) {
    if (!parse_cost(text)) return error_at(*this) << "\"" << text << "\" is not a cost expression";
  }
  return verify_yield(*this, getParentOp().getResultTypes());
}

void SelectOp::sizes(SizeRules& rules) {
  for (const auto [result, yielded] : llvm::zip(getOutputs(), yielded_by(&getBody()->front())))
    rules.result(result, rules.of(yielded));
}

void SelectOp::lower(Lowerer& lowerer) {
  for (const mlir::Value result : getOutputs()) lowerer.reserve(result);
  plan::Select select;
  for (AlternativeOp alternative : getRegion().getOps<AlternativeOp>()) {
    select.alternatives.push_back({alternative.getLabel().str(),
                                   read_cost(alternative.getSeconds(), lowerer, *this),
                                   lowerer.builder.collect([&] { lower_alternative(lowerer, alternative); })});
    if (const auto when = alternative.getWhen()) select.alternatives.back().when = read_cost(*when, lowerer, *this);
    if (const auto side = alternative.getPrepared())
      select.alternatives.back().bound = lowerer.id(getSized()[*side]);
  }
  lowerer.builder.add({std::move(select)});
}

// In each alternative, only the op that gives the one result may read it.
bool SelectOp::may_overwrite(mlir::Value operand) {
  if (getNumResults() != 1) return false;
  return llvm::all_of(getRegion().getOps(), [&](mlir::Operation& alternative) {
    const auto result = mlir::dyn_cast<mlir::OpResult>(yielded_by(&alternative).front());
    return result && ir::may_overwrite(result, operand) &&
           llvm::none_of(operand.getUsers(), [&](mlir::Operation* user) {
             return alternative.isAncestor(user) && !result.getOwner()->isAncestor(user);
           });
  });
}

}  // namespace kernelc::ir
