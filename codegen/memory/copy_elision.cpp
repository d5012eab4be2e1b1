#include "codegen/memory/copy_elision.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "codegen/memory/layouts.hpp"
#include "codegen/memory/overlap.hpp"

namespace kernelc::codegen {
namespace {

using ir::BuilderState;
using ir::defined_by;
using ir::needed_by;
using ir::row_major;
using ir::Shape;
using plan::ValueId;

struct Access {
  size_t step = 0;  // in the list
  ValueId view = 0;
  bool writes = false;
  const std::string* location = nullptr;
  bool is_controlled = false;  // by a loop or a branch, within which nothing is known of places and order
};

using Accesses = std::multimap<size_t, Access>;  // by their steps

// Decides which tensors become views, and which copies go.
class CopyElision {
 public:
  CopyElision(BuilderState& state, plan::Steps& steps) : state_(state), steps_(steps), layouts_(state) {
    for (size_t i = 0; i < steps_.size(); ++i) {
      const auto* allocate = std::get_if<plan::Allocate>(&steps_[i].action);
      if (allocate != nullptr && state.values[allocate->value].in_workspace) movable_.insert(allocate->value);
      // A reshape reads its source when its own value is read.
      if (!defined_by(steps_[i])) walk(steps_[i], [&](const plan::Step& step) { note(i, step); });
    }
  }

  // Copies are tried from last to first, since the last names the final destination. Removing one may make another
  // removable.
  std::set<size_t> remove_copies() {
    for (size_t removed = SIZE_MAX; std::exchange(removed, removed_.size()) != removed_.size();) {
      for (size_t i = steps_.size(); i-- > 0;) {
        const plan::Launch* copy = copy_at(i);
        if (copy == nullptr) continue;
        if (changes_nothing(copy) || move(i, copy->inputs[0], copy->outputs[0])) removed_.insert(i);
      }
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (const plan::Launch* copy = copy_at(i)) move_if_strides_allow(*copy);
    }
    return removed_;
  }

 private:
  // Null unless it is a copy that is still there.
  const plan::Launch* copy_at(size_t step) const {
    const auto* launch = std::get_if<plan::Launch>(&steps_[step].action);
    return launch != nullptr && state_.ops[launch->op].name == "copy" && !removed_.contains(step) ? launch
                                                                                                  : nullptr;
  }

  bool changes_nothing(const plan::Launch* copy) const {
    return copy != nullptr && is_same_view(state_, copy->inputs[0], copy->outputs[0]);
  }

  bool is_movable(ValueId tensor) const { return movable_.contains(tensor) && state_.values[tensor].order.empty(); }

  // Whether a result can be viewed in a reshape's source shape depends on the caller's strides. If it can, the
  // tensor is written straight into the result and the runtime drops the copy. If not, it goes to a spare buffer.
  void move_if_strides_allow(const plan::Launch& copy) {
    const ValueId result = copy.outputs[0];
    const std::vector<ValueId> lineage = lineage_of(state_, copy.inputs[0]);
    const ValueId tensor = lineage.back();
    const auto keeps_order = [&](ValueId value) {
      const auto* view = state_.view_of<plan::View>(value);
      return value == tensor || state_.view_of<plan::Reshape>(value) != nullptr ||
             (view != nullptr && std::ranges::is_sorted(view->axes));
    };
    if (state_.values[result].source || !is_movable(tensor) || !std::ranges::all_of(lineage, keeps_order) ||
        layouts_.has_demands_on(tensor) || state_.values[result].in_workspace) {
      return;
    }
    const Shape shape = state_.values[result].shape;
    plan::Launch fallback = copy;
    fallback.inputs = {result};
    fallback.outputs = {state_.add_value(state_.function.values[result],
                                         {.shape = shape, .in_workspace = true, .order = row_major(shape.size())})};
    state_.values[tensor].source = result;
    state_.values[tensor].view = {
        plan::Reshape{tensor, result, state_.values[tensor].shape, {{std::move(fallback)}}}};
  }

  void note(size_t index, const plan::Step& step) {
    const auto& outermost = steps_[index].action;
    const bool controlled =
        std::holds_alternative<plan::Loop>(outermost) || std::holds_alternative<plan::Branch>(outermost);
    const auto add = [&](ValueId view, bool writes, const std::string& location) {
      accesses_[state_.owner(view)].emplace(index, Access{index, view, writes, &location, controlled});
    };
    if (const auto* launch = std::get_if<plan::Launch>(&step.action)) {
      for (const ValueId view : launch->inputs) add(view, false, launch->location);
      for (const ValueId view : launch->outputs) add(view, true, launch->location);
    }
    if (const auto* branch = std::get_if<plan::Branch>(&step.action); branch != nullptr && branch->condition)
      add(*branch->condition, false, branch->location);
    if (const auto* check = std::get_if<plan::Assert>(&step.action)) add(check->condition, false, check->location);
    // Copy elision in a nested list of steps has assumed that these values stay where they are.
    if (const auto* reshape = std::get_if<plan::Reshape>(&step.action); reshape != nullptr && reshape->copy.empty())
      layouts_.admit(*reshape);
  }

  // Tries to turn the tensor behind the view `source` into a view of `destination`.
  bool move(size_t copy, ValueId source, ValueId destination) {
    const ValueId tensor = state_.owner(source);
    const ValueId memory = state_.owner(destination);
    if (tensor == memory || !is_movable(tensor)) return false;
    const size_t value_count = state_.values.size();
    const Layouts::Demands earlier = layouts_.demands_on({tensor, memory});
    if (invert(source, destination) && layouts_.pass_on(tensor)) {
      const Access* obstacle = find_obstacle(copy, accesses_[tensor], accesses_[memory]);
      if (obstacle == nullptr) {
        accesses_[memory].merge(accesses_[tensor]);
        return true;
      }
      state_.values[tensor].obstacle = *obstacle->location;
    }
    layouts_.restore(earlier);
    state_.values[tensor].source.reset();
    state_.values[tensor].view.reset();
    state_.values.resize(value_count);
    state_.function.values.resize(value_count);
    return false;
  }

  // Applies to `place` the inverses of the views that lead to `value`. The result redefines the tensor that owns
  // `value`'s memory.
  bool invert(ValueId value, ValueId place) {
    const std::vector<ValueId> lineage = lineage_of(state_, value);
    for (size_t i = 1; i < lineage.size(); ++i) {
      const Shape shape = state_.values[lineage[i]].shape;
      const ValueId inverse = state_.add_value(state_.function.values[place], {.shape = shape, .source = place});
      if (const auto* view = state_.view_of<plan::View>(lineage[i - 1])) {
        std::vector<int32_t> axes(shape.size(), plan::kNoAxis);
        for (int32_t axis = 0; axis < std::ssize(view->axes); ++axis) {
          if (view->axes[axis] != plan::kNoAxis) axes[view->axes[axis]] = axis;
        }
        state_.values[inverse].view = {plan::View{inverse, place, std::move(axes)}};
      } else {
        const plan::Reshape reshape{inverse, place, shape};
        if (state_.view_of<plan::Reshape>(lineage[i - 1]) == nullptr || !layouts_.admit(reshape)) return false;
        state_.values[inverse].view = {reshape};
      }
      place = inverse;
    }
    define_as(lineage.back(), place);
    return true;
  }

  void define_as(ValueId tensor, ValueId place) {
    // A long run of updates in place would otherwise make a long run of views.
    while (const std::optional<ValueId> source = state_.values[place].source) {
      if (!movable_.contains(place)) break;
      place = *source;
    }
    state_.values[tensor].source = place;
    state_.values[tensor].view = {plan::View{tensor, place, row_major(state_.values[tensor].shape.size())}};
  }

  // Without the copy, the destination is written earlier, and is still read as the source afterwards. No other
  // access may fall in that time.
  const Access* find_obstacle(size_t copy, const Accesses& own, const Accesses& others) const {
    const auto stays = [&](const Access& access) { return access.step != copy && !removed_.contains(access.step); };
    for (const Access& access : own | std::views::values) {
      if (!stays(access)) continue;
      if (access.writes && access.step > copy) return &access;
      const bool is_idle = changes_nothing(copy_at(access.step));
      const auto [first, last] = std::minmax(access.step, copy);
      for (auto between = others.lower_bound(first); between != others.end() && between->first <= last; ++between) {
        const Access& other = between->second;
        const bool early =
            access.writes && (other.writes || !is_idle) && access.step <= other.step && other.step < copy;
        const bool late = other.writes && copy < other.step && other.step <= access.step;
        if (early && stays(other) && clash(access, other)) return &other;
        if (late && stays(other) && clash(other, access)) return &access;
      }
    }
    return nullptr;
  }

  bool clash(const Access& write, const Access& later) const {
    if (write.is_controlled || later.is_controlled) return true;
    if (are_disjoint(state_, write.view, later.view)) return false;
    return write.step != later.step || later.writes || !is_update_in_place(write.view, later.view);
  }

  // Whether one step may read the one view while it writes the other.
  bool is_update_in_place(ValueId written, ValueId read) const {
    const std::vector<ValueId> lineage = lineage_of(state_, written);
    const auto result =
        std::ranges::find_if(lineage, [&](ValueId id) { return !state_.values[id].operands.empty(); });
    if (result == lineage.end()) return false;
    const std::vector<ValueId> sources = lineage_of(state_, read);
    bool is_operand = false;
    for (const auto& [operand, may_be_overwritten] : state_.values[*result].operands) {
      if (state_.owner(operand) != sources.back() || are_disjoint(state_, operand, *result)) continue;
      if (!may_be_overwritten || !is_same_view(state_, operand, *result)) return false;
      is_operand = is_operand || std::ranges::count(sources, operand) > 0;
    }
    return is_operand;
  }

  BuilderState& state_;
  plan::Steps& steps_;
  Layouts layouts_;
  std::set<ValueId> movable_;
  std::map<ValueId, Accesses> accesses_;  // by the owner of the memory
  std::set<size_t> removed_;
};

// Writes the list again, with each definition just before its first use.
class Rewriter {
 public:
  Rewriter(BuilderState& state, plan::Steps steps, size_t first_new_value) : state_(state), old_(std::move(steps)) {
    for (size_t i = 0; i < old_.size(); ++i) {
      const std::optional<ValueId> value = defined_by(old_[i]);
      if (value) pending_[*value] = {state.values[*value].view.value_or(old_[i]), i};
    }
    for (auto id = static_cast<ValueId>(first_new_value); id < std::ssize(state.values); ++id)
      pending_[id] = {state.values[id].view.value_or(plan::Step{plan::Allocate{id, state.values[id].shape}}), 0};
  }

  plan::Steps rewrite(const std::set<size_t>& removed) && {
    for (size_t i = 0; i < old_.size(); ++i) {
      checked_ = std::max(checked_, i + 1);
      if (!defined_by(old_[i]) && !removed.contains(i) && !hoisted_.contains(i)) add(old_[i]);
    }
    for (const plan::Parameter& result : state_.function.results) define(result.value);
    return std::move(steps_);
  }

 private:
  void add(plan::Step step) {
    walk(step, [&](const plan::Step& inner) {
      for (const ValueId value : needed_by(inner)) define(value);
    });
    steps_.push_back(std::move(step));
  }

  void define(ValueId value) {
    auto definition = pending_.extract(value);
    if (!definition) return;
    hoist_checks(definition.mapped().second);
    add(std::move(definition.mapped().first));
  }

  // A view that is made early must still come after the checks of its sizes, which give the better message.
  void hoist_checks(size_t end) {
    for (; checked_ < end; ++checked_) {
      const auto* check = std::get_if<plan::Require>(&old_[checked_].action);
      const auto is_known = [&](const plan::Require::Shown& shown) {
        return state_.values[shown.value].argument.has_value();
      };
      if (check == nullptr || !std::ranges::all_of(check->shown, is_known)) continue;
      steps_.push_back({*check});
      hoisted_.insert(checked_);
    }
  }

  BuilderState& state_;
  plan::Steps old_;
  std::map<ValueId, std::pair<plan::Step, size_t>> pending_;  // each with its old place
  std::set<size_t> hoisted_;
  size_t checked_ = 0;
  plan::Steps steps_;
};

}  // namespace

void elide_copies(BuilderState& state, plan::Steps& steps) {
  const size_t value_count = state.values.size();
  const std::set<size_t> removed = CopyElision(state, steps).remove_copies();
  steps = Rewriter(state, std::move(steps), value_count).rewrite(removed);
}

}  // namespace kernelc::codegen
