#include "codegen/memory/fastest_axes.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "ir/lowering/layout_rule.hpp"

namespace kernelc::codegen {
namespace {

using ir::BuilderState;
using plan::ValueId;

class AxisChooser {
 public:
  explicit AxisChooser(const BuilderState& state) : state_(state) {}

  std::map<ValueId, int32_t> choose() && {
    std::vector<const plan::Launch*> asking;
    for (const plan::Step& top : state_.function.steps) {
      walk(top, [&](const plan::Step& step) {
        if (const auto* launch = std::get_if<plan::Launch>(&step.action); launch != nullptr && note(*launch))
          asking.push_back(launch);
        // A loop swaps the two buffers of a carried value, so they keep the one layout that they have.
        if (const auto* loop = std::get_if<plan::Loop>(&step.action)) {
          for (const plan::Loop::Carried& carried : loop->carried) fixed_.insert({carried.current, carried.next});
        }
      });
    }
    for (const plan::Launch* launch : asking) {
      const ValueId input = launch->inputs.front();
      if (ir::LayoutRule::is_worth_a_copy(state_.values[input].shape.back())) ask(input, rank_of(input) - 1);
      for (const ValueId output : launch->outputs) ask(output, rank_of(output) - 1);
    }
    for (; !unspread_.empty(); unspread_.pop_front()) spread(unspread_.front());
    return std::move(chosen_);
  }

 private:
  int32_t rank_of(ValueId value) const { return static_cast<int32_t>(state_.values[value].shape.size()); }

  // Those that have the rank of its range.
  std::vector<ValueId> tensors_of(const plan::Launch& launch) const {
    std::vector<ValueId> tensors = launch.outputs;
    std::ranges::copy_if(launch.inputs, std::back_inserter(tensors),
                         [&](ValueId input) { return rank_of(input) == rank_of(launch.outputs.front()); });
    return tensors;
  }

  // Returns whether the launch has a rule.
  bool note(const plan::Launch& launch) {
    const std::string& name = state_.ops[launch.op].name;
    if (name == "elementwise" || name == "copy") {
      for (const ValueId view : tensors_of(launch)) neighbours_[state_.owner(view)].emplace_back(&launch, view);
    }
    return std::ranges::any_of(ir::Registration<ir::LayoutRule>::all(),
                               [&](const ir::LayoutRule& rule) { return rule.op == name; });
  }

  // The axis of the view's owner that must be contiguous for this one to be, or kNoAxis.
  int32_t axis_of_owner(ValueId view, int32_t axis) const {
    const BuilderState::Value& value = state_.values[view];
    if (axis == plan::kNoAxis || ir::is_one(value.shape[axis])) return plan::kNoAxis;
    if (!value.source) return axis;
    if (const auto* permuted = state_.view_of<plan::View>(view)) {
      axis = permuted->axes[axis];
    } else if (state_.view_of<plan::Broadcast>(view) != nullptr) {
      axis = std::max(axis - rank_of(view) + rank_of(*value.source), plan::kNoAxis);
    } else if (state_.view_of<plan::Reshape>(view) != nullptr) {
      const auto groups = ir::reshape_groups(state_.values[*value.source].shape, value.shape);
      const auto group = std::ranges::find_if(groups, [&](const ir::AxisGroup& each) {
        return !each.from.empty() && !each.to.empty() && each.to.back() == axis;
      });
      axis = group == groups.end() ? plan::kNoAxis : group->from.back();
    }
    return axis_of_owner(*value.source, axis);
  }

  // The first to ask has its way. A vector has no choice to make, and must not pass one on.
  void ask(ValueId view, int32_t axis) {
    const ValueId tensor = state_.owner(view);
    const BuilderState::Value& value = state_.values[tensor];
    if (!value.in_workspace || !value.order.empty() || fixed_.contains(tensor) ||
        rank_of(tensor) - std::ranges::count_if(value.shape, ir::is_one) < 2)
      return;
    const int32_t own = axis_of_owner(view, axis);
    if (own != plan::kNoAxis && chosen_.emplace(tensor, own).second) unspread_.push_back(tensor);
  }

  void spread(ValueId tensor) {
    for (const auto& [launch, view] : neighbours_[tensor]) {
      for (int32_t axis = 0; axis < rank_of(view); ++axis) {
        if (axis_of_owner(view, axis) != chosen_.at(tensor)) continue;
        for (const ValueId other : tensors_of(*launch)) ask(other, axis);
      }
    }
  }

  const BuilderState& state_;
  std::map<ValueId, std::vector<std::pair<const plan::Launch*, ValueId>>> neighbours_;  // with the views they use
  std::set<ValueId> fixed_;
  std::map<ValueId, int32_t> chosen_;
  std::deque<ValueId> unspread_;
};

}  // namespace

std::map<ValueId, int32_t> choose_fastest_axes(const BuilderState& state) { return AxisChooser(state).choose(); }

}  // namespace kernelc::codegen
