// Lowers the ops that have several methods, and reads the costs that the IR spells.
#include "ir/interfaces/cost_text.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using plan::Expression;

Expression leaf_for(Expression cost, Lowerer& lowerer, Operation* op) {
  if (cost.kind == Expression::Kind::kExtent)
    return as_real(lowerer.sizes_of(op->getOperand(cost.value)).at(cost.axis));
  // The runtime would give the device's specs.
  if (const CpuFallback* cpu_fallback = cpu_fallback_of(op);
      cpu_fallback != nullptr && cost.kind == Expression::Kind::kSpec)
    return plan::constant(cpu_fallback->cpu.specs.at(cost.name));
  return cost;
}

}  // namespace

Expression read_cost(llvm::StringRef text, Lowerer& lowerer, Operation* op) {
  plan::Substitution with_sizes([&](Expression leaf) { return leaf_for(std::move(leaf), lowerer, op); });
  return with_sizes(parse_cost(text).value());
}

void launch_by_method(Lowerer& lowerer, Operation* op, const PlanOp& launched, plan::Attributes attributes,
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
    const std::string method = string_of(pair[0]).str();
    if (methods.size() == 1) return launch_as(method);
    select.alternatives.push_back(
        {method, read_cost(string_of(pair[1]), lowerer, op), lowerer.builder.collect([&] { launch_as(method); })});
  }
  lowerer.builder.add({std::move(select)});
}

}  // namespace kernelc::ir
