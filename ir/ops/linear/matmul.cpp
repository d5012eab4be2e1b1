#include "ir/ops/linear/matmul.hpp"

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/linear/matmul.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

using plan::ValueId;

// Whether a is one matrix that b's batch shares.
bool takes_batch_of_b(Operation* op) {
  const mlir::RankedTensorType a = tensor_type(op->getOperand(0));
  return tensor_type(op->getOperand(1)).getRank() == 3 && (a.getRank() == 2 || a.getDimSize(0) == 1);
}

}  // namespace

void matmul_sizes(SizeRules& rules, Operation* op) {
  Shape shape = rules.of(op->getOperand(0));
  shape.back() = rules.of(op->getOperand(1)).end()[-2];
  if (mlir::isa<MatmulOp>(op) && takes_batch_of_b(op))
    shape = {rules.of(op->getOperand(1))[0], shape.end()[-2], shape.back()};
  rules.range(std::move(shape));
}

plan::Attributes blocks_of_operands(Operation* op) {
  plan::Attributes attributes;
  for (const char* name : {"a_block", "b_block"}) {
    if (const mlir::Attribute block = op->getAttr(name)) attributes[name] = counts_of(block);
  }
  if (op->hasAttr("tensor_scaled")) attributes["tensor_scaled"] = int64_t{1};
  return attributes;
}

ValueId with_batch(Lowerer& lowerer, Value matrix) {
  const ValueId value = lowerer.id(matrix);
  return tensor_type(matrix).getRank() == 3 ? value : lowerer.builder.view(value, {plan::kNoAxis, 0, 1});
}

void MatmulOp::sizes(SizeRules& rules) { matmul_sizes(rules, *this); }

void MatmulOp::lower(Lowerer& lowerer) {
  plan::Launch launch{.scaling = to_string(getScaling())};
  for (const Value operand : FusedValues(*this).own_inputs) launch.inputs.push_back(with_batch(lowerer, operand));
  // The products of a batch may share an operand, or scales.
  const plan::Expression batch = lowerer.builder.shape(launch.inputs[takes_batch_of_b(*this) ? 1 : 0])[0];
  for (auto [index, input] : llvm::enumerate(launch.inputs)) {
    Shape shape = lowerer.builder.shape(input);
    const bool may_be_shared = index >= 2 || is_one(shape[0]);
    if (may_be_shared && std::exchange(shape[0], batch) != batch) input = lowerer.builder.broadcast(input, shape);
  }
  launch_fused(lowerer, *this, kMatmul, blocks_of_operands(*this), std::move(launch), 3);
}

}  // namespace kernelc::ir
