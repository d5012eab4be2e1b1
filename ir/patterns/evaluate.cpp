#include "ir/patterns/evaluate.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/OwningOpRef.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Attribute;
using mlir::Operation;
using mlir::Value;

// How many values one question looks at, before it gives up.
constexpr size_t kMostValues = 96;

// MLIR's folder, on a copy of the op that takes numbers. An operand that is not known is null.
Attribute folded(Operation* op, llvm::ArrayRef<Attribute> operands) {
  if (llvm::none_of(operands, [](Attribute operand) { return operand != nullptr; })) return nullptr;
  const mlir::Type type = mlir::getElementTypeOrSelf(op->getResult(0));
  // That folder declines to round.
  if (mlir::isa<arith::TruncFOp>(op) && type.getIntOrFloatBitWidth() >= 16)
    return mlir::FloatAttr::get(type, mlir::cast<mlir::FloatAttr>(operands[0]).getValueAsDouble());
  mlir::Block numbers;
  const mlir::OwningOpRef<Operation*> owner(op->cloneWithoutRegions());
  Operation* copy = owner.get();
  for (mlir::OpOperand& operand : copy->getOpOperands())
    operand.set(numbers.addArgument(mlir::getElementTypeOrSelf(operand.get()), op->getLoc()));
  copy->getResult(0).setType(type);
  llvm::SmallVector<mlir::OpFoldResult> results;
  if (failed(copy->fold(operands, results)) || results.size() != 1) return nullptr;
  const auto kept = mlir::dyn_cast<Value>(results[0]);
  const Attribute result =
      kept ? operands[mlir::cast<mlir::BlockArgument>(kept).getArgNumber()] : mlir::cast<Attribute>(results[0]);
  return mlir::isa_and_present<mlir::IntegerAttr, mlir::FloatAttr>(result) ? result : nullptr;
}

class Evaluator {
 public:
  Evaluator() = default;
  Evaluator(Value variable, int64_t given) {
    const mlir::Type type = mlir::getElementTypeOrSelf(variable);
    if (type.isIntOrIndex()) known_[{variable, true}] = mlir::IntegerAttr::get(type, given);
    if (type.isFloat()) known_[{variable, true}] = mlir::FloatAttr::get(type, static_cast<double>(given));
  }

  std::optional<double> number(Value value) {
    const Attribute result = of(value, /*is_in_place=*/true);
    if (const auto real = mlir::dyn_cast_if_present<mlir::FloatAttr>(result)) return real.getValueAsDouble();
    const auto integer = mlir::dyn_cast_if_present<mlir::IntegerAttr>(result);
    if (!integer) return std::nullopt;
    const llvm::APInt bits = integer.getValue();
    return bits.roundToDouble(/*isSigned=*/bits.getBitWidth() > 1);
  }

 private:
  // Behind an op that may move elements, the variable's element is no longer the one that is known.
  Attribute of(Value value, bool is_in_place) {
    const Key key(value, is_in_place);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    if (++visited_ > kMostValues) return nullptr;
    const Attribute result = compute(value.getDefiningOp(), is_in_place);
    return known_[key] = result;
  }

  Attribute compute(Operation* op, bool is_in_place) {
    if (auto constant = mlir::dyn_cast_if_present<arith::ConstantOp>(op)) {
      const auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue());
      const Attribute result = splat ? splat.getSplatValue<Attribute>() : Attribute(constant.getValue());
      return mlir::isa<mlir::IntegerAttr, mlir::FloatAttr>(result) ? result : nullptr;
    }
    if (repeats_operand(op)) return of(op->getOperand(0), is_in_place && mlir::isa<tensor::CastOp>(op));
    if (!is_element_op(op) || op->getNumResults() != 1) return nullptr;
    return folded(op, llvm::map_to_vector(op->getOperands(), [&](Value each) { return of(each, is_in_place); }));
  }

  using Key = std::pair<Value, unsigned>;
  llvm::DenseMap<Key, Attribute> known_;
  size_t visited_ = 0;
};

}  // namespace

bool repeats_operand(Operation* op) {
  return mlir::isa_and_present<BroadcastOp, BroadcastToOp, ReshapeOp, ReshapeToOp, tensor::CastOp, tensor::SplatOp,
                               tensor::ExtractOp>(op) ||
         (mlir::isa_and_present<tensor::FromElementsOp>(op) && op->getNumOperands() == 1);
}

std::optional<double> number_in(Value value) { return value ? Evaluator().number(value) : std::nullopt; }

Value variable_of(Value value) {
  for (size_t step = 0; step < kMostValues; ++step) {
    Operation* op = value.getDefiningOp();
    if (!is_element_op(op) && !mlir::isa_and_present<tensor::CastOp>(op)) break;
    const auto next =
        llvm::find_if(op->getOperands(), [](Value operand) { return is_tensor(operand) && !number_in(operand); });
    if (next == op->operand_end()) break;
    value = *next;
  }
  return value;
}

std::optional<double> number_where(Value value, Value variable, int64_t given) {
  return Evaluator(variable, given).number(value);
}

}  // namespace kernelc::ir
