#include "codegen/memory/layouts.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include <kernelc/elements.hpp>
#include "codegen/memory/fastest_axes.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::codegen {
namespace {

using ir::BuilderState;
using ir::defined_by;
using ir::Shape;
using plan::ValueId;

// Vector loads and tensor maps need rows that start at multiples of this.
constexpr int kRowBytes = 16;

bool is_inner(const std::map<int32_t, int32_t>& chains, int32_t axis) {
  return std::ranges::any_of(chains, [&](const auto& link) { return link.second == axis; });
}

bool link(std::map<int32_t, int32_t>& chains, int32_t outer, int32_t inner) {
  if (chains.contains(outer)) return chains[outer] == inner;
  int32_t last = inner;
  while (chains.contains(last)) last = chains[last];
  return last != outer && !is_inner(chains, inner) && chains.emplace(outer, inner).second;
}

template <class Action, class Visit>
void for_each(BuilderState& state, const Visit& visit) {
  for (plan::Step& top : state.function.steps) {
    walk(top, [&](plan::Step& step) {
      if (auto* action = std::get_if<Action>(&step.action)) visit(*action);
    });
  }
}

void drop_allocates(BuilderState& state, const std::set<ValueId>& spares) {
  const auto drop_from = [&](plan::Steps& steps) {
    std::erase_if(steps, [&](const plan::Step& step) { return spares.contains(defined_by(step).value_or(-1)); });
  };
  drop_from(state.function.steps);
  for_each<plan::Once>(state, [&](plan::Once& once) { drop_from(once.steps); });
  for_each<plan::Loop>(state, [&](plan::Loop& loop) { drop_from(loop.steps); });
  for_each<plan::Branch>(state, [&](plan::Branch& branch) {
    drop_from(branch.taken);
    drop_from(branch.otherwise);
  });
  for_each<plan::Select>(state, [&](plan::Select& select) {
    for (plan::Select::Alternative& alternative : select.alternatives) drop_from(alternative.steps);
  });
}

}  // namespace

bool Layouts::admit(const plan::Reshape& reshape) {
  std::vector<Join> joins;
  for (const ir::AxisGroup& group : ir::reshape_groups(state_->values[reshape.source].shape, reshape.shape)) {
    for (size_t i = 1; i < group.from.size(); ++i)
      joins.push_back({reshape.source, group.from[i - 1], group.from[i]});
  }
  return admit_all(joins);
}

bool Layouts::pass_on(ValueId former_tensor) {
  std::vector<Join> joins;
  for (const auto& [outer, inner] : chains_[former_tensor]) joins.push_back({former_tensor, outer, inner});
  const bool admitted = admit_all(joins);
  if (admitted || joins.empty()) chains_.erase(former_tensor);
  return admitted;
}

Layouts::Demands Layouts::demands_on(std::initializer_list<ValueId> tensors) const {
  Demands demands;
  for (const ValueId tensor : tensors) demands[tensor] = chains_.contains(tensor) ? chains_.at(tensor) : Chains{};
  return demands;
}

void Layouts::restore(const Demands& earlier) {
  for (const auto& [tensor, chains] : earlier) chains_[tensor] = chains;
}

bool Layouts::admit_all(const std::vector<Join>& joins) {
  std::vector<Join> demands;
  if (!std::ranges::all_of(joins, [&](Join join) { return trace(join, demands); })) return false;
  if (demands.empty()) return true;
  // The joins are all of one value, so the demands are all on its owner.
  Chains chains = chains_[demands[0].value];
  if (!std::ranges::all_of(demands, [&](Join demand) { return link(chains, demand.outer, demand.inner); }))
    return false;
  chains_[demands[0].value] = std::move(chains);
  return true;
}

// Carries a join back through the views to the tensor that owns the memory, unless a view on the way already
// satisfies it or makes it impossible.
bool Layouts::trace(Join join, std::vector<Join>& demands) const {
  const BuilderState::Value& value = state_->values[join.value];
  if (!value.source) {
    demands.push_back(join);
    return value.order.empty() ? value.in_workspace : is_met_by_order(join);
  }
  const Shape& from = state_->values[*value.source].shape;
  if (const auto* view = state_->view_of<plan::View>(join.value)) {
    const Join viewed{view->source, view->axes[join.outer], view->axes[join.inner]};
    return viewed.outer != plan::kNoAxis && viewed.inner != plan::kNoAxis && trace(viewed, demands);
  }
  if (const auto* component = state_->view_of<plan::Component>(join.value))
    return trace({component->source, join.outer, join.inner}, demands);
  if (const auto* part = state_->view_of<plan::Part>(join.value)) {
    return ir::is_one(part->steps[join.outer]) && ir::is_one(part->steps[join.inner]) &&
           part->sizes[join.inner] == from[join.inner] && trace({part->source, join.outer, join.inner}, demands);
  }
  if (const auto* broadcast = state_->view_of<plan::Broadcast>(join.value)) {
    const auto added = static_cast<int32_t>(value.shape.size() - from.size());
    const auto is_repeated = [&](int32_t axis) { return axis < added || ir::is_one(from[axis - added]); };
    if (is_repeated(join.outer) || is_repeated(join.inner))
      return is_repeated(join.outer) && is_repeated(join.inner);
    const auto is_kept = [&](int32_t axis) { return from[axis - added] == value.shape[axis]; };
    return is_kept(join.outer) && is_kept(join.inner) &&
           trace({broadcast->source, join.outer - added, join.inner - added}, demands);
  }
  const auto* reshape = state_->view_of<plan::Reshape>(join.value);
  return reshape != nullptr && trace_reshape(*reshape, join, demands);
}

bool Layouts::trace_reshape(const plan::Reshape& reshape, Join join, std::vector<Join>& demands) const {
  Join across{reshape.source, plan::kNoAxis, plan::kNoAxis};
  for (const auto& [from, to] : ir::reshape_groups(state_->values[reshape.source].shape, reshape.shape)) {
    if (std::ranges::search(to, std::array{join.outer, join.inner})) return reshape.copy.empty() || from.size() < 2;
    if (from.empty() || to.empty()) continue;
    if (to.back() == join.outer) across.outer = from.back();
    if (to.front() == join.inner) across.inner = from.front();
  }
  return reshape.copy.empty() && across.outer != plan::kNoAxis && across.inner != plan::kNoAxis &&
         trace(across, demands);
}

bool Layouts::is_met_by_order(Join join) const {
  const BuilderState::Value& value = state_->values[join.value];
  std::vector<int32_t> order = value.order;
  std::erase_if(order, [&](int32_t axis) { return ir::is_one(value.shape[axis]); });
  return !std::ranges::search(order, std::array{join.outer, join.inner}).empty();
}

// Chains lie in the order of their last axes, which keeps the last axis fastest wherever it can be. The chain
// that ends in a preferred axis comes last.
std::vector<int32_t> Layouts::order_of(ValueId tensor) const {
  const BuilderState::Value& value = state_->values[tensor];
  if (!value.order.empty()) return value.order;
  const Chains chains = chains_.contains(tensor) ? chains_.at(tensor) : Chains{};
  std::map<int32_t, std::vector<int32_t>> by_last_axis;
  for (int32_t axis = 0; axis < std::ssize(value.shape); ++axis) {
    if (is_inner(chains, axis)) continue;
    std::vector chain{axis};
    while (chains.contains(chain.back())) chain.push_back(chains.at(chain.back()));
    const bool is_preferred = fastest_.contains(tensor) && fastest_.at(tensor) == chain.back();
    by_last_axis[is_preferred ? INT32_MAX : chain.back()] = chain;
  }
  std::vector<int32_t> order;
  for (const auto& [last, chain] : by_last_axis) order.insert(order.end(), chain.begin(), chain.end());
  return order;
}

bool Layouts::may_pad(ValueId tensor) const {
  const std::vector<int32_t> order = order_of(tensor);
  if (order.empty() || ir::is_one(state_->values[tensor].shape[order.back()])) return false;
  return !chains_.contains(tensor) || !is_inner(chains_.at(tensor), order.back());
}

void choose_layouts(BuilderState& state) {
  Layouts layouts(state);
  // Reshapes that have no copy to fall back on get their demands first.
  for_each<plan::Reshape>(state, [&](const plan::Reshape& reshape) {
    if (reshape.copy.empty() && !layouts.admit(reshape)) throw std::logic_error("a reshape has lost its layout");
  });
  std::set<ValueId> spares;
  for_each<plan::Reshape>(state, [&](plan::Reshape& reshape) {
    if (reshape.copy.empty() || !layouts.admit(reshape)) return;
    spares.insert(std::get<plan::Launch>(reshape.copy[0].action).outputs[0]);
    reshape.copy.clear();
    state.values[reshape.value].view = {reshape};
  });
  drop_allocates(state, spares);
  layouts.prefer_fastest(choose_fastest_axes(state));

  std::set<ValueId> operands;
  for_each<plan::Launch>(state, [&](const plan::Launch& launch) {
    const plan::Op& op = state.ops[launch.op];
    const auto aligned_inputs = ir::PlanOp::of(op).traits().aligned_inputs;
    if (aligned_inputs == nullptr) return;
    for (const size_t i : aligned_inputs(op)) operands.insert(state.owner(launch.inputs[i]));
  });
  // A loop swaps the two buffers of a carried value, so they need one layout, and neither may be padded.
  for_each<plan::Loop>(state, [&](const plan::Loop& loop) {
    for (const plan::Loop::Carried& carried : loop.carried) {
      operands.erase(carried.current);
      operands.erase(carried.next);
    }
  });
  for_each<plan::Allocate>(state, [&](plan::Allocate& allocate) {
    const plan::Type& type = state.function.values[allocate.value];
    if (type.kind != KC_OPERAND_TENSOR || !state.values[allocate.value].in_workspace) return;
    const std::vector<int32_t> order = layouts.order_of(allocate.value);
    if (!std::ranges::is_sorted(order)) allocate.order = order;
    if (operands.contains(allocate.value) && layouts.may_pad(allocate.value))
      allocate.row_multiple = kRowBytes / element_bytes(type.element);
  });
}

}  // namespace kernelc::codegen
