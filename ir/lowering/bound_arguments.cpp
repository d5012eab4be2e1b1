#include "ir/lowering/bound_arguments.hpp"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/views.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

// Whether the integer comes from nothing but constants and that argument's sizes.
bool is_fixed_by(Value integer, Value argument, int depth = 0) {
  constexpr int kDeepest = 8;
  Operation* op = integer.getDefiningOp();
  if (integer == argument) return true;
  return op != nullptr && !is_tensor(integer) && op->getNumRegions() == 0 && depth < kDeepest &&
         !mlir::isa<mlir::tensor::ExtractOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return is_fixed_by(operand, argument, depth + 1); });
}

}  // namespace

Value argument_behind(Value value) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr) return is_tensor(value) ? value : nullptr;
  const Value argument = is_view(op) ? argument_behind(op->getOperand(0)) : nullptr;
  const auto is_fixed = [&](Value size) { return is_fixed_by(size, argument); };
  return argument && llvm::all_of(op->getOperands().drop_front(), is_fixed) ? argument : nullptr;
}

}  // namespace kernelc::ir
