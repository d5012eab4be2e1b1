#include "codegen/support.hpp"

#include <fmt/format.h>

#include "ir/dialect/registration.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::codegen {
namespace {

using ir::located;

plan::Op question_about(mlir::Operation* op) {
  plan::Op asked{op->getName().getStringRef().str(), describe_source_op(op)};
  // A blob's name would mean nothing to a plugin.
  std::erase_if(asked.attributes, [](const auto& named) {
    return named.first == "bits" && std::holds_alternative<std::string>(named.second);
  });
  // Whatever meets the standard contract meets the normwise one, which older plugins don't know.
  if (const auto contract = asked.attributes.find("accuracy");
      contract != asked.attributes.end() && contract->second == plan::Attribute("normwise")) {
    contract->second = "standard";
  }
  for (const mlir::Type type : op->getOperandTypes()) asked.inputs.push_back(ir::plan_type_of(type).value());
  for (const mlir::Type type : op->getResultTypes()) {
    const std::optional<plan::Type> known = ir::plan_type_of(type);
    if (!known) throw Error(KC_ERROR_INVALID_PROGRAM, located(op, "its result " + ir::type_fault(type)));
    asked.outputs.push_back(*known);
  }
  if (op->getNumRegions() == 0) return asked;
  // The runtime runs loops and branches itself. But a loop's counter may live on the device, so the plugin is asked
  // whether it supports arith.addi.
  constexpr plan::Type kCounter{KC_OPERAND_SCALAR, KC_ELEMENT_I64};
  return {"arith.addi", {}, {kCounter, kCounter}, {kCounter}};
}

// The checks and views that passes have added by now need no kernel.
bool is_added(mlir::Operation* op) { return mlir::isa<ir::KCLDialect>(op->getDialect()); }

// Each op comes before those in its regions.
void for_each_source_op(mlir::func::FuncOp function, llvm::function_ref<void(mlir::Operation*)> visit) {
  function.front().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (op != &op->getBlock()->back() && !is_added(op)) visit(op);
  });
}

}  // namespace

plan::Attributes describe_source_op(mlir::Operation* op) {
  if (is_added(op)) return {};
  if (!ir::is_source_op(op)) throw Error(KC_ERROR_UNSUPPORTED, located(op, "this op is not supported"));
  return ir::describe(op);
}

bool plugin_has(mlir::Operation* op, const Support& support) {
  return !support.objection(question_about(op), ir::since_of(op));
}

bool UnsupportedOps::try_decomposing(mlir::Operation* op, const std::string& reason, const Support& support,
                                     int depth) {
  // An op may be among its own pieces, in a simpler form.
  constexpr int kDeepest = 8;
  if (!mlir::isa<ir::DecomposableOp>(op) || depth == kDeepest) return false;
  mlir::OwningOpRef<mlir::ModuleOp> pieces = ir::outline_pieces(op);
  if (!pieces) return false;
  prepare_(*pieces);
  bool has_all = true;
  for_each_source_op(*pieces->getOps<mlir::func::FuncOp>().begin(), [&](mlir::Operation* piece) {
    const std::optional<std::string> objection =
        has_all ? support.objection(question_about(piece), ir::since_of(piece)) : std::nullopt;
    if (objection) has_all = try_decomposing(piece, *objection, support, depth + 1);
  });
  if (has_all)
    ir::set_decomposition(op, &decompositions_.emplace_back(ir::Decomposition{reason, std::move(pieces)}));
  return has_all;
}

void UnsupportedOps::mark(mlir::func::FuncOp function, const Support& support) {
  for_each_source_op(function, [&](mlir::Operation* op) {
    ir::set_cpu_fallback(op, nullptr);
    const plan::Op asked = question_about(op);
    try {
      const std::optional<std::string> reason = support.objection(asked, ir::since_of(op));
      if (!reason || try_decomposing(op, *reason, support)) return;
      ir::set_cpu_fallback(
          op, &cpu_fallbacks_.emplace_back(ir::CpuFallback{*reason, support.fall_back(asked, *reason)}));
    } catch (const Error& error) {
      throw Error(error.code(), located(op, error.what()));
    }
  });
  for (const ir::FallbackRule& rule : ir::Registration<ir::FallbackRule>::all()) rule.spread(function);
}

}  // namespace kernelc::codegen
