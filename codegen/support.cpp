#include "codegen/support.hpp"

#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"

namespace kernelc::codegen {
namespace {

plan::Op question_about(mlir::Operation* op) {
  plan::Op asked{op->getName().getStringRef().str(), describe_source_op(op)};
  for (const mlir::Type type : op->getOperandTypes()) asked.inputs.push_back(ir::plan_type_of(type).value());
  for (const mlir::Type type : op->getResultTypes()) {
    const std::optional<plan::Type> known = ir::plan_type_of(type);
    if (!known) throw Error(KC_ERROR_INVALID_PROGRAM, located(op, "its result " + ir::type_fault(type)));
    asked.outputs.push_back(*known);
  }
  if (op->getNumRegions() == 0) return asked;
  // The runtime runs loops and branches itself, but what counts their turns may be a kernel.
  constexpr plan::Type kCounter{KC_OPERAND_SCALAR, KC_ELEMENT_I64};
  return {"arith.addi", {}, {kCounter, kCounter}, {kCounter}};
}

// Each op comes before those in its regions.
void for_each_source_op(mlir::func::FuncOp function, llvm::function_ref<void(mlir::Operation*)> visit) {
  function.front().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (op != &op->getBlock()->back()) visit(op);
  });
}

// A product reads the operands of a kc.dequantize in place of its result, which only a plugin with both can do.
void hand_over_products_of(mlir::Operation* op, const ir::Handover* handover) {
  for (mlir::Operation* user : op->getUsers()) {
    if (mlir::isa<ir::GemmOp, ir::GroupedGemmOp>(user) && ir::handover_of(user) == nullptr)
      ir::set_handover(user, handover);
    if (llvm::is_contained({"kc.transpose", "tensor.cast"}, user->getName().getStringRef()))
      hand_over_products_of(user, handover);
  }
}

// Null unless the op will read a plugin's format of a pattern.
mlir::Value pattern_read_by(mlir::Operation* op) {
  const bool reads =
      ir::reads_format(op) || (op->getName().getStringRef() == "kc.softmax" && ir::is_sparse(op->getOperand(0)));
  return reads ? ir::pattern_of(op->getOperand(0)) : nullptr;
}

// A pattern has one format, so its ops stay together.
void hand_over_patterns(mlir::func::FuncOp function) {
  llvm::DenseMap<mlir::Value, const ir::Handover*> of_pattern;
  for_each_source_op(function, [&](mlir::Operation* op) {
    if (ir::handover_of(op) != nullptr && pattern_read_by(op))
      of_pattern.try_emplace(pattern_read_by(op), ir::handover_of(op));
  });
  for_each_source_op(function, [&](mlir::Operation* op) {
    if (ir::handover_of(op) == nullptr && pattern_read_by(op))
      ir::set_handover(op, of_pattern.lookup(pattern_read_by(op)));
  });
}

}  // namespace

plan::Attributes describe_source_op(mlir::Operation* op) {
  const Lowering* lowering = find_lowering(op);
  if (lowering == nullptr) throw Error(KC_ERROR_UNSUPPORTED, located(op, "this op is not supported"));
  if (lowering->describe == nullptr) {
    throw Error(KC_ERROR_INVALID_PROGRAM,
                located(op, "only the compiler writes this op; compile the original program"));
  }
  return lowering->describe(op);
}

void mark_handovers(mlir::func::FuncOp function, const Support& support, std::deque<ir::Handover>& handovers) {
  for_each_source_op(function, [&](mlir::Operation* op) {
    ir::set_handover(op, nullptr);
    const plan::Op asked = question_about(op);
    try {
      if (const std::optional<std::string> reason = support.objection(asked))
        ir::set_handover(op, &handovers.emplace_back(ir::Handover{*reason, support.cpu()}));
    } catch (const Error& error) {
      throw Error(error.code(), located(op, error.what()));
    }
  });
  function.walk([](ir::DequantizeOp op) {
    if (const ir::Handover* handover = ir::handover_of(op)) hand_over_products_of(op, handover);
  });
  hand_over_patterns(function);
}

}  // namespace kernelc::codegen
