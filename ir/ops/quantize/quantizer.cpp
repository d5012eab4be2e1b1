#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/bound_arguments.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/quantize/cost.hpp"
#include "ir/ops/quantize/quantize.hpp"
#include "ir/ops/quantize/quantizer.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

// Calls that delayed scaling remembers, as in Transformer Engine.
constexpr int64_t kHistoryLength = 1024;

bool serves_only_kernels(Operation* op) {
  return llvm::all_of(op->getUsers(), [](Operation* user) {
    return user->hasTrait<ReadsScaledOperands>() || mlir::isa<mlir::tensor::DimOp>(user) ||
           (mlir::isa<TransposeOp, ReshapeToOp>(user) && serves_only_kernels(user));
  });
}

// The one argument that a quantiser's results depend on, if they can be kept for as long as it is bound.
Value weights_of(Operation* op) {
  const Value argument = argument_behind(op->getOperand(0));
  const auto is_same = [&](Value operand) { return argument_behind(operand) == argument; };
  return !op->hasAttr("history") && llvm::all_of(op->getOperands(), is_same) && serves_only_kernels(op) ? argument
                                                                                                        : nullptr;
}

}  // namespace

void QuantizerOp::sizes(SizeRules& rules) {
  rules.range(rules.of(*llvm::find_if(FusedValues(*this).loaded, is_tensor)));
}

void QuantizerOp::lower(Lowerer& lowerer) {
  plan::Launch launch{.outputs = lowerer.ids(FusedValues(*this).own_outputs)};
  if (const auto history = getHistory()) {
    launch.outputs.push_back(lowerer.builder.add_state(history->str(), kHistoryLength));
    launch.counters = lowerer.counters();
  }
  const auto write = [&] { launch_fused(lowerer, *this, kQuantize, declared_attributes(*this), launch); };
  if (const Value weights = weights_of(*this)) return lowerer.builder.once(lowerer.id(weights), write);
  write();
}

void Fp4QuantizerOp::sizes(SizeRules& rules) {
  const Shape x = rules.of(getX());
  const int64_t rank = std::ssize(x);
  rules.result(getResult(0), blocks_in(x, bytes_along_rows(rank)));
  rules.result(getResult(1), blocks_in(x, blocks_along_rows(getScaling(), rank)));
  if (getNumResults() > 2) rules.result(getResult(2), Shape(rank, whole(1)));
}

void Fp4QuantizerOp::lower(Lowerer& lowerer) {
  const int64_t rank = getX().getType().getRank();
  // Products read FP4 fast only along its terms, however x lies.
  const auto axes = llvm::seq(static_cast<int32_t>(rank));
  for (const Value result : getResults()) lowerer.builder.set_order(lowerer.id(result), {axes.begin(), axes.end()});
  const auto write = [&] {
    lowerer.builder.launch(
        kQuantizeFp4,
        {{"block", blocks_along_rows(getScaling(), rank).back()}, {"rounding", to_string(getRounding())}},
        launch_of(lowerer, *this));
  };
  if (const Value weights = weights_of(*this)) return lowerer.builder.once(lowerer.id(weights), write);
  write();
}

}  // namespace kernelc::ir
