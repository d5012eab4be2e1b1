#include "ir/cost/plan_op.hpp"

#include <stdexcept>
#include <utility>

#include <kernelc/elements.hpp>
#include "ir/cost/amounts.hpp"
#include "ir/fusion/fused_expr.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

const PlanOp*& last_registered() {
  static const PlanOp* last = nullptr;
  return last;
}

}  // namespace

int64_t LaunchView::integer(const std::string& name) const {
  return op.attributes.contains(name) ? std::get<int64_t>(op.attributes.at(name)) : 0;
}

std::string LaunchView::text(const std::string& name) const {
  return op.attributes.contains(name) ? std::get<std::string>(op.attributes.at(name)) : "";
}

Instructions LaunchView::fused(const std::string& name) const {
  const std::optional<FusedExpr> expr = FusedExpr::parse(text(name));
  return expr ? instructions_of(*expr) : Instructions{};
}

bool LaunchView::yields_f64(const std::string& name) const {
  const std::optional<FusedExpr> expr = FusedExpr::parse(text(name));
  return expr && expr->yielded && expr->type(*expr->yielded) == KC_ELEMENT_F64;
}

Expression LaunchView::bytes(int passes) const {
  TermSum all;
  const auto add = [&](std::span<const plan::Type> types, std::span<const Operand> operands, int count) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (types[i].kind == KC_OPERAND_TENSOR)
        all.add(per_element(count * element_bytes(types[i].element), operands[i].stored));
    }
  };
  add(op.inputs, inputs, passes);
  add(op.outputs, outputs, 1);
  return all.total();
}

Expression LaunchView::bytes_within(const Shape& range) const {
  const Expression places = per_element(1, range);
  TermSum all;
  for (const auto& [types, operands] : {std::tie(op.inputs, inputs), std::tie(op.outputs, outputs)}) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Expression held = per_element(1, operands[i].stored);
      all.add(times(element_bytes(types[i].element), held == places ? held : min(held, places)));
    }
  }
  return all.total();
}

Expression LaunchView::multiply_add_seconds(const Expression& count) const {
  const auto width = element_bytes(op.inputs.at(0).element);
  const std::string recipe = step.scaling == "delayed" ? "tensor" : step.scaling;
  const auto* unit = unit_named(target, width == 4 ? "f32" : width == 2 ? "f16" : "scaled." + recipe);
  return unit == nullptr ? constant(0) : constant(2 / unit->efficiency) * count / plan::spec(unit->rate);
}

double LaunchView::elements(size_t index, size_t first_axis) const {
  double count = 1;
  for (size_t axis = first_axis; axis < input(index).size(); ++axis) count *= size(index, axis);
  return count;
}

LaunchCost memory_bound(const LaunchView& launch) { return {.bytes = launch.bytes()}; }

LaunchCost memory_and_epilogue(const LaunchView& launch) {
  return memory_bound(launch).with(launch.fused("epilogue"), launch.outputs.at(0).shape);
}

LaunchCost LaunchCost::with(const Instructions& each, const Shape& shape) && {
  arithmetic.add(each, per_element(1, shape));
  return std::move(*this);
}

PlanOp::PlanOp(std::string_view name, LaunchCost (&price)(const LaunchView&), const PlanOpTraits& traits) noexcept
    : name_(name), price_(price), traits_(traits), earlier_(std::exchange(last_registered(), this)) {}

const PlanOp& PlanOp::of(const plan::Op& op) {
  const PlanOp* found = nullptr;
  for (const PlanOp* each = last_registered(); each != nullptr; each = each->earlier_) {
    if (each->name_ == op.name && std::exchange(found, each) != nullptr)
      throw std::logic_error("the plan op " + op.name + " is defined twice");
  }
  if (found == nullptr) throw std::logic_error("the plan op " + op.name + " is not defined");
  return *found;
}

}  // namespace kernelc::ir
