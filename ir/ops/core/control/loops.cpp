#include "ir/ops/core/control/loops.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "ir/interfaces/external_models.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/complex/parts.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// The pass kc-loops replaces these.
const Registration<ModelLoader> kScfModels(attach_models<mlir::scf::ForOp, mlir::scf::IfOp, mlir::scf::WhileOp>);

// A complex tensor is updated part by part, and a kc.complex then joins those. Views of the parts that were taken
// outside the region would still show the tensor's earlier place.
Value updated_by_parts(ComplexOp join) {
  auto real = before_updates(join.getReal()).getDefiningOp<RealOp>();
  auto imag = before_updates(join.getImag()).getDefiningOp<ImagOp>();
  const bool is_update = real && imag && real.getX() == imag.getX() && real.getX().getType() == join.getType() &&
                         real->getBlock() == join->getBlock() && imag->getBlock() == join->getBlock();
  return is_update ? real.getX() : nullptr;
}

// One step of before_updates, or null.
Value before_update(Value value) {
  if (auto join = value.getDefiningOp<ComplexOp>()) return updated_by_parts(join);
  return is_update(value.getDefiningOp()) ? memory_source(value) : updated_within(value);
}

}  // namespace

mlir::LogicalResult LoopOp::verifyRegions() {
  const bool fits = getNumOperands() > 0 && getNumOperands() - getNumResults() <= 1 &&
                    getBody()->getArgumentTypes() == getOperandTypes() &&
                    initial().getTypes() == getResultTypes() && yielded_by(*this).getTypes() == getResultTypes();
  return fits ? mlir::success() : error_at(*this) << "it must start with, take, yield and give the same tensors";
}

void LoopOp::sizes(SizeRules& rules) {
  for (const auto [result, start] : llvm::zip(getEnds(), initial())) rules.result(result, rules.of(start));
}

// Any other result has the shape that the branch taken gives it.
void BranchOp::sizes(SizeRules& rules) {
  for (const Value result : getOutputs()) {
    if (const Value source = updated_within(result)) rules.result(result, rules.of(source));
  }
}

int32_t loops_around(mlir::Operation* op) {
  int32_t count = 0;
  while ((op = op->getParentOfType<LoopOp>()) != nullptr) ++count;
  return count;
}

bool is_live(Value value) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t done = 0; done < reached.size(); ++done) {
    for (mlir::OpOperand& use : reached[done].getUses()) {
      mlir::Operation* user = use.getOwner();
      mlir::Operation* owner = mlir::isa<NextOp>(user) ? user->getParentOp() : user;
      if (auto loop = mlir::dyn_cast<LoopOp>(owner)) {
        // A loop's first operand is its count or its predicate. Only a predicate is carried.
        const unsigned place = use.getOperandNumber() + (user != owner && loop.is_counted() ? 1 : 0);
        if (place == 0) return true;
        reached.insert(loop.getBody()->getArgument(place));
        reached.insert(loop.getResult(place - (loop.is_counted() ? 1 : 0)));
      } else if (user != owner) {
        reached.insert(owner->getResult(use.getOperandNumber()));
      } else if (user->hasTrait<mlir::OpTrait::IsTerminator>() || !mlir::isMemoryEffectFree(user)) {
        return true;
      } else {
        reached.insert_range(user->getResults());
      }
    }
  }
  return false;
}

Value before_updates(Value value) {
  while (const Value earlier = before_update(value)) value = earlier;
  return value;
}

Value updated_within(Value value) {
  if (!is_control(value.getDefiningOp())) return nullptr;
  const unsigned index = mlir::cast<mlir::OpResult>(value).getResultNumber();
  if (auto loop = value.getDefiningOp<LoopOp>())
    return before_updates(yielded_by(loop)[index]) == loop.carried()[index] ? loop.initial()[index] : nullptr;
  auto branch = value.getDefiningOp<BranchOp>();
  const auto outer_source = [&](mlir::Region& region) {
    Value source = region.front().back().getOperand(index);
    while (source && source.getParentRegion() == &region) source = before_update(source);
    return source;
  };
  const Value source = outer_source(branch.getTaken());
  return source == outer_source(branch.getOtherwise()) ? source : nullptr;
}

mlir::Value memory_source_through_control(mlir::Value value) {
  return is_control(value.getDefiningOp()) ? updated_within(value) : memory_source(value);
}

}  // namespace kernelc::ir
