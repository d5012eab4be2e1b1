// Moves each version's values into one numbering, and its steps into one Select.
#include "codegen/versions.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace kernelc::codegen {
namespace {

using plan::ValueId;

// Gives a version's values their numbers in the joined function, adding to it those that are the version's own.
class Renumbering {
 public:
  Renumbering(const plan::Function& version, plan::Function& joined) : version_(version), joined_(joined) {
    share(version.arguments, joined.arguments);
    share(version.results, joined.results);
    for (plan::State state : version.states) {
      const auto twin = std::ranges::find(joined.states, state.name, &plan::State::name);
      if (twin != joined.states.end()) {
        numbers_[state.value] = twin->value;
      } else {
        apply(state.value);
        joined.states.push_back(std::move(state));
      }
    }
    for (plan::Constant constant : version.constants) {
      apply(constant.value);
      joined.constants.push_back(std::move(constant));
    }
  }

  void apply(ValueId& value) {
    const auto [number, is_new] = numbers_.try_emplace(value, joined_.values.size());
    if (is_new) joined_.values.push_back(version_.values.at(value));
    value = number->second;
  }
  void apply(plan::Expression& expression) { expression = in_expressions_(expression); }
  template <class T>
  void apply(std::vector<T>& all) {
    for (T& each : all) apply(each);
  }

 private:
  void share(const std::vector<plan::Parameter>& own, const std::vector<plan::Parameter>& joined) {
    for (size_t i = 0; i < own.size(); ++i) {
      numbers_[own[i].value] = joined.at(i).value;
      if (const auto entries = own[i].entries) numbers_[*entries] = joined[i].entries.value_or(0);
    }
  }

  void apply_all(auto&... parts) { (apply(parts), ...); }

  void apply(plan::Step& step) {
    std::visit([this](auto& action) { this->apply(action); }, step.action);
  }
  void apply(plan::Require::Shown& shown) { apply(shown.value); }
  void apply(plan::Require& step) { apply_all(step.left, step.right, step.shown); }
  void apply(plan::Allocate& step) { apply_all(step.value, step.shape); }
  void apply(plan::Release& step) { apply(step.value); }
  void apply(plan::View& step) { apply_all(step.value, step.source); }
  void apply(plan::Broadcast& step) { apply_all(step.value, step.source, step.shape); }
  void apply(plan::Part& step) { apply_all(step.value, step.source, step.offsets, step.sizes, step.steps); }
  void apply(plan::Component& step) { apply_all(step.value, step.source); }
  void apply(plan::Reshape& step) { apply_all(step.value, step.source, step.shape, step.copy); }
  void apply(plan::Launch& step) { apply_all(step.inputs, step.outputs, step.parameters); }
  void apply(plan::Select& step) { apply(step.alternatives); }
  void apply(plan::Select::Alternative& alternative) {
    apply_all(alternative.seconds, alternative.steps, alternative.bound);
    if (alternative.when) apply(*alternative.when);
  }
  void apply(plan::Tile& step) { apply_all(step.axes, step.slices, step.steps); }
  void apply(plan::Tile::Axis& axis) { apply(axis.extent); }
  void apply(plan::Tile::Slice& slice) { apply_all(slice.value, slice.source); }
  void apply(plan::Loop& step) { apply_all(step.count, step.condition, step.carried, step.steps); }
  void apply(plan::Loop::Carried& carried) { apply_all(carried.current, carried.next, carried.settle); }
  void apply(plan::Branch& step) { apply_all(step.test, step.condition, step.taken, step.otherwise); }
  void apply(plan::Assert& step) { apply(step.condition); }
  void apply(std::optional<ValueId>& value) {
    if (value) apply(*value);
  }
  void apply(plan::Once& step) { apply_all(step.source, step.steps); }

  const plan::Function& version_;
  plan::Function& joined_;
  std::map<ValueId, ValueId> numbers_;
  plan::Substitution in_expressions_{[this](plan::Expression leaf) {
    using enum plan::Expression::Kind;
    if (leaf.kind == kExtent || leaf.kind == kOrigin || leaf.kind == kScalar || leaf.kind == kBound)
      apply(leaf.value);
    return leaf;
  }};
};

bool is_among(const std::vector<plan::Parameter>& parameters, ValueId value) {
  return std::ranges::count(parameters, value, &plan::Parameter::value) > 0;
}

// Whether the step allocates a result, or checks nothing but arguments. Those stand before the Select.
bool is_common(const plan::Step& step, const plan::Function& function) {
  if (const auto* allocate = std::get_if<plan::Allocate>(&step.action))
    return is_among(function.results, allocate->value);
  const auto* require = std::get_if<plan::Require>(&step.action);
  return require != nullptr && std::ranges::all_of(require->shown, [&](const plan::Require::Shown& shown) {
           return is_among(function.arguments, shown.value);
         });
}

bool is_repeat(const plan::Step& step, const plan::Step& earlier) {
  if (step.action.index() != earlier.action.index()) return false;
  if (const auto* allocate = std::get_if<plan::Allocate>(&step.action))
    return allocate->value == std::get<plan::Allocate>(earlier.action).value;
  const auto& one = std::get<plan::Require>(step.action);
  const auto& other = std::get<plan::Require>(earlier.action);
  return one.left == other.left && one.right == other.right && one.relation == other.relation;
}

// Moves the common steps to the joined function, unless it has them, and gives the others.
plan::Steps own_steps(plan::Steps steps, plan::Function& joined) {
  plan::Steps own;
  for (plan::Step& step : steps) {
    if (!is_common(step, joined)) {
      own.push_back(std::move(step));
    } else if (std::ranges::none_of(joined.steps,
                                    [&](const plan::Step& earlier) { return is_repeat(step, earlier); })) {
      joined.steps.push_back(std::move(step));
    }
  }
  return own;
}

}  // namespace

plan::Function join_versions(std::vector<Version> versions) {
  plan::Function joined = std::move(versions.at(0).function);
  if (versions.size() == 1) return joined;
  plan::Select select{
      {{versions[0].label, versions[0].seconds, own_steps(std::exchange(joined.steps, {}), joined)}}};
  for (auto& [label, function, seconds] : std::span(versions).subspan(1)) {
    Renumbering renumbering(function, joined);
    renumbering.apply(seconds);
    renumbering.apply(function.steps);
    select.alternatives.push_back({label, std::move(seconds), own_steps(std::move(function.steps), joined)});
    joined.counter_sets = std::max(joined.counter_sets, function.counter_sets);
  }
  joined.steps.push_back({std::move(select)});
  return joined;
}

}  // namespace kernelc::codegen
