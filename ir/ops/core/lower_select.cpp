// Lowers kc.select, and ops that have several methods. Every alternative writes the same memory.
#include "ir/interfaces/cost_text.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using plan::Expression;

// A sparse operand's sizes are its rows, columns and entries.
Expression leaf_for(Expression cost, const Lowerer& lowerer, Operation* op) {
  if (cost.kind == Expression::Kind::kExtent) {
    const mlir::Value operand = op->getOperand(cost.value);
    return as_real(lowerer.shape(ir::is_sparse(operand) ? ir::pattern_of(operand) : operand).at(cost.axis));
  }
  // The runtime would give the device's specs.
  if (const ir::CpuFallback* cpu_fallback = ir::cpu_fallback_of(op);
      cpu_fallback != nullptr && cost.kind == Expression::Kind::kSpec)
    return plan::constant(cpu_fallback->cpu.specs.at(cost.name));
  return cost;
}

Expression read_cost(llvm::StringRef text, const Lowerer& lowerer, Operation* op) {
  plan::Substitution with_sizes([&](Expression leaf) { return leaf_for(std::move(leaf), lowerer, op); });
  return with_sizes(ir::parse_cost(text).value());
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
    select.alternatives.push_back({alternative.getLabel().str(), read_cost(alternative.getSeconds(), lowerer, op),
                                   lowerer.builder.collect([&] { lower_alternative(lowerer, alternative); })});
    if (const auto when = alternative.getWhen()) select.alternatives.back().when = read_cost(*when, lowerer, op);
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

constexpr std::array<Lowering, 1> kSelectLowerings{{{"kc.select", emit_select, nullptr, select_may_overwrite}}};

}  // namespace

std::span<const Lowering> select_lowerings() { return kSelectLowerings; }

void launch_by_method(Lowerer& lowerer, Operation* op, const ir::PlanOp& launched, plan::Attributes attributes,
                      plan::Launch launch, int32_t rank) {
  const bool is_f64 = lowerer.builder.type(launch.inputs.back()).element == KC_ELEMENT_F64;
  const auto launch_as = [&](const std::string& method) {
    attributes["method"] = method;
    launch.fp64 = is_f64 ? method : "";
    const bool is_exact = attributes.contains("accuracy") && attributes.at("accuracy") == plan::Attribute("exact");
    launch.counters = method == "native" || is_exact ? std::nullopt : std::optional(lowerer.counters());
    launch_fused(lowerer, op, launched, attributes, launch, rank);
  };
  const auto methods = op->getAttrOfType<mlir::ArrayAttr>("methods");
  plan::Select select;
  for (const auto pair : methods.getAsRange<mlir::ArrayAttr>()) {
    const std::string method = ir::word_of(pair[0]).str();
    if (methods.size() == 1) return launch_as(method);
    select.alternatives.push_back({method, read_cost(ir::word_of(pair[1]), lowerer, op),
                                   lowerer.builder.collect([&] { launch_as(method); })});
  }
  lowerer.builder.add({std::move(select)});
}

}  // namespace kernelc::codegen
