#include "codegen/memory/finish.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/memory/layouts.hpp"
#include "codegen/memory/liveness.hpp"
#include "codegen/memory/siblings.hpp"

namespace kernelc::codegen {
namespace {

// An alpha of -0 equals one of +0, but gives other bits.
bool is_same(const plan::Op& one, const plan::Op& other) {
  const auto same_sign = [](const auto& left, const auto& right) {
    const double* real = std::get_if<double>(&left.second);
    return real == nullptr || std::signbit(*real) == std::signbit(std::get<double>(right.second));
  };
  return one.name == other.name && one.handover == other.handover && one.inputs == other.inputs &&
         one.outputs == other.outputs && one.attributes == other.attributes &&
         std::ranges::equal(one.attributes, other.attributes, same_sign);
}

int32_t place_among(std::vector<plan::Op>& ops, const plan::Op& op) {
  const auto place =
      std::ranges::find_if(ops, [&](const plan::Op& other) { return is_same(op, other); }) - ops.begin();
  if (place == std::ssize(ops)) ops.push_back(op);
  return static_cast<int32_t>(place);
}

}  // namespace

plan::Function finish_function(ir::BuilderState state, std::vector<plan::Op>& ops, bool may_merge) {
  choose_layouts(state);
  if (may_merge) merge_siblings(state);
  const auto renumber = [&](plan::Step& step) {
    if (auto* launch = std::get_if<plan::Launch>(&step.action))
      launch->op = place_among(ops, state.ops[launch->op]);
    if (auto* allocate = std::get_if<plan::Allocate>(&step.action)) {
      const bool is_opaque = state.function.values[allocate->value].kind == KC_OPERAND_OPAQUE;
      allocate->op = is_opaque ? place_among(ops, state.ops[allocate->op]) : 0;
    }
  };
  for (plan::Step& step : state.function.steps) walk(step, renumber);
  insert_releases(state.function);
  return std::move(state.function);
}

}  // namespace kernelc::codegen
