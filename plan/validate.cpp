#include "plan/validate.hpp"

#include <algorithm>
#include <cmath>
#include <kernelc/elements.hpp>
#include <stdexcept>

namespace kernelc::plan {
namespace {

void require(bool condition, const char* fault) {
  if (!condition) throw std::runtime_error(fault);
}

bool below(int64_t index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

class Validator {
 public:
  Validator(const Plan& plan, const Function& function)
      : plan_(plan),
        function_(function),
        state_(function.values.size(), Use::kUnused),
        scope_of_(function.values.size()) {}

  void run() {
    for (const Type& type : function_.values)
      require(below(type.rank, KC_PLUGIN_MAX_RANK + 1), "a rank is too high");
    require(below(function_.counter_sets, function_.values.size() + 1), "it has too many counters");
    for (const Parameter& argument : function_.arguments) {
      check_argument(argument);
    }
    for (const Constant& constant : function_.constants) check(constant);
    for (const State& state : function_.states) {
      require(define(state.value, Use::kBorrowed) == Type{KC_OPERAND_TENSOR, KC_ELEMENT_F32, 1} &&
                  state.length > 0 && state.length <= INT32_MAX,
              "a state is no vector of f32");
    }
    for (const Step& step : function_.steps) check(step);
    for (const Parameter& result : function_.results) {
      check_result(result);
      require(state_[result.value] == Use::kAllocated, "a result is never allocated");
      require(!result.alias || below(*result.alias, function_.arguments.size()), "an alias names no argument");
    }
    check_source();
  }

 private:
  enum class Use { kUnused, kAllocated, kBorrowed };

  const Type& type_of(ValueId value) const {
    require(below(value, function_.values.size()), "it names a value that doesn't exist");
    return function_.values[value];
  }

  const Type& use(ValueId value) const {
    const Type& type = type_of(value);
    require(state_[value] != Use::kUnused, "it uses a value that has no memory");
    return type;
  }

  const Type& define(ValueId value, Use state) {
    const Type& type = type_of(value);
    require(state_[value] == Use::kUnused, "it defines a value twice");
    state_[value] = state;
    scope_of_[value] = scopes_.size();
    if (!scopes_.empty()) scopes_.back().push_back(value);
    return type;
  }

  // The tensor of a sparse parameter's values has one axis for its rows and columns.
  void check_tensor(const Parameter& parameter, ValueId value, bool sparse) const {
    const Type& type = type_of(value);
    require((type.kind == KC_OPERAND_TENSOR || (type.kind == KC_OPERAND_SCALAR && type.rank == 0)) &&
                std::ssize(parameter.shape) == type.rank + (sparse ? 1 : 0) &&
                (!sparse || type.rank == 1 || type.rank == 2),
            "a parameter doesn't fit its type");
  }

  void check_argument(const Parameter& argument) {
    const Type& type = define(argument.value, Use::kBorrowed);
    require(!argument.pattern && (type.kind == KC_OPERAND_SPARSE || !argument.entries),
            "a parameter doesn't fit its type");
    if (type.kind != KC_OPERAND_SPARSE) return check_tensor(argument, argument.value, false);
    require(type.rank == 3 && (argument.entries || argument.shape.size() == 2), "a parameter doesn't fit its type");
    if (!argument.entries) return;
    define(*argument.entries, Use::kBorrowed);
    check_tensor(argument, *argument.entries, true);
  }

  void check_result(const Parameter& result) const {
    check_tensor(result, result.value, result.pattern.has_value());
    require(!result.entries && (!result.pattern ||
                                (below(*result.pattern, function_.arguments.size()) &&
                                 type_of(function_.arguments[*result.pattern].value).kind == KC_OPERAND_SPARSE)),
            "a sparse result has no argument's pattern");
  }

  void check(const Constant& constant) {
    const Type& type = define(constant.value, Use::kBorrowed);
    double count = 1;
    for (const int64_t size : constant.shape) count *= size >= 0 ? static_cast<double>(size) : NAN;
    const auto* listed = std::get_if<std::vector<int64_t>>(&constant.bits);
    const int parts = is_complex_element(type.element) ? 2 : 1;
    require(type.kind == KC_OPERAND_TENSOR && type.rank == std::ssize(constant.shape) &&
                (listed == nullptr || count * parts == static_cast<double>(listed->size())),
            "a constant doesn't fit its type");
    if (listed != nullptr) return;
    const auto& name = std::get<std::string>(constant.bits);
    const auto blob = plan_.blobs.find(name);
    if (blob == plan_.blobs.end()) throw std::runtime_error("constant " + name + " is missing");
    if (count * element_bytes(type.element) != static_cast<double>(blob->second->size())) {
      throw std::runtime_error("constant " + name + " has " + std::to_string(blob->second->size()) +
                               " bytes, which doesn't fit its type");
    }
  }

  void check_source() const {
    size_t known = function_.arguments.size();
    const auto is_known = [&](int32_t value) { return below(value, known); };
    for (const SourceOp& op : function_.source) {
      require(std::ranges::all_of(op.inputs, is_known), "a source op reads a value that doesn't exist");
      known += op.results.size();
    }
    require(std::ranges::all_of(function_.source_returns, is_known), "it returns a value that doesn't exist");
  }

  void check(const Expression& expression) const {
    for_each_leaf(expression, [this](const Expression& leaf) { check_leaf(leaf); });
  }

  void check_leaf(const Expression& expression) const {
    if (expression.kind == Expression::Kind::kExtent || expression.kind == Expression::Kind::kOrigin) {
      require(below(expression.axis, use(expression.value).rank), "it names an axis that doesn't exist");
    }
    if (expression.kind == Expression::Kind::kBound) use(expression.value);
    if (expression.kind == Expression::Kind::kIteration) {
      require(below(expression.axis, counted_.size()) && counted_[expression.axis],
              "it counts what is no counted loop");
    }
    if (expression.kind == Expression::Kind::kScalar) {
      const Type& type = use(expression.value);
      require(type.kind == KC_OPERAND_SCALAR &&
                  (is_integer_element(type.element) || type.element == KC_ELEMENT_I1) &&
                  std::ranges::count(function_.arguments, expression.value, &Parameter::value) > 0,
              "it takes a size from what is no integer argument");
    }
  }

  void check(const Step& step) {
    std::visit([this](const auto& action) { check(action); }, step.action);
  }

  // What a nested list of steps defines ends with it.
  void check_scope(const Steps& steps) {
    scopes_.emplace_back();
    for (const Step& step : steps) check(step);
    end_scope();
  }

  void end_scope() {
    for (const ValueId value : scopes_.back()) state_[value] = Use::kUnused;
    scopes_.pop_back();
  }

  void check(const Require& step) const {
    check(step.left);
    check(step.right);
    for (const Require::Shown& shown : step.shown) use(shown.value);
  }

  void check(const Allocate& step) {
    for (const Expression& size : step.shape) check(size);
    const Type& type = define(step.value, Use::kAllocated);
    require(step.shape.size() == static_cast<size_t>(type.rank), "a shape doesn't fit its type");
    check_axes(step.order, type.rank);
    require((step.order.empty() || step.order.size() == step.shape.size()) &&
                std::ranges::count(step.order, kNoAxis) == 0 && step.row_multiple > 0 &&
                step.row_multiple <= INT32_MAX,
            "a layout doesn't fit its type");
    if (type.kind == KC_OPERAND_TENSOR) return;
    require(type.kind == KC_OPERAND_OPAQUE && below(step.op, plan_.ops.size()) &&
                below(step.output, plan_.ops[step.op].outputs.size()) &&
                plan_.ops[step.op].outputs[step.output] == type,
            "an intermediate has no op to size it");
    makers_[step.value] = &plan_.ops[step.op];
  }

  void check(const Release& step) {
    use(step.value);
    require(state_[step.value] == Use::kAllocated && scope_of_[step.value] == scopes_.size(),
            "it releases a value that it didn't allocate");
    state_[step.value] = Use::kUnused;
  }

  const Type& check_derived(ValueId value, ValueId source, size_t rank) {
    const Type& from = use(source);
    const Type& to = define(value, Use::kBorrowed);
    require(from.kind == KC_OPERAND_TENSOR && to.kind == from.kind && to.element == from.element &&
                rank == static_cast<size_t>(to.rank),
            "a view doesn't fit its source");
    return from;
  }

  static void check_axes(const std::vector<int32_t>& axes, size_t count) {
    for (const int32_t axis : axes) {
      require(axis == kNoAxis || (below(axis, count) && std::ranges::count(axes, axis) == 1),
              "a view's axes are not distinct axes of its source");
    }
  }

  void check(const View& step) {
    check_axes(step.axes, check_derived(step.value, step.source, step.axes.size()).rank);
  }

  void check(const Broadcast& step) {
    for (const Expression& size : step.shape) check(size);
    require(check_derived(step.value, step.source, step.shape.size()).rank <= std::ssize(step.shape),
            "a broadcast drops an axis");
  }

  void check(const Part& step) {
    for (const auto* sizes : {&step.offsets, &step.sizes, &step.steps}) {
      require(std::ssize(*sizes) == use(step.source).rank, "a part doesn't fit its source");
      for (const Expression& size : *sizes) check(size);
    }
    check_derived(step.value, step.source, step.sizes.size());
  }

  void check(const Component& step) {
    const Type& from = use(step.source);
    require(is_complex_element(from.element) &&
                (from.kind == KC_OPERAND_TENSOR || from.kind == KC_OPERAND_SCALAR) &&
                define(step.value, Use::kBorrowed) == Type{from.kind, part_element(from.element), from.rank},
            "a component doesn't fit its source");
  }

  void check(const Reshape& step) {
    for (const Expression& size : step.shape) check(size);
    for (const Step& inner : step.copy) {
      const auto* copy = std::get_if<Launch>(&inner.action);
      require(step.copy.size() == 1 && copy != nullptr && copy->outputs.size() == 1 &&
                  use(copy->outputs[0]) == use(step.source),
              "a reshape holds more than a copy");
      check(*copy);
    }
    check_derived(step.value, step.source, step.shape.size());
  }

  void check(const Launch& step) const {
    require(below(step.op, plan_.ops.size()), "it launches an op that doesn't exist");
    const Op& op = plan_.ops[step.op];
    const auto fits = [this](ValueId value, const Type& type) { return use(value) == type; };
    require(std::ranges::equal(step.inputs, op.inputs, fits) && std::ranges::equal(step.outputs, op.outputs, fits),
            "a launch's operands don't fit its op");
    for (const ValueId value : step.inputs) {
      const auto maker = makers_.find(value);
      require(maker == makers_.end() || maker->second->handover.has_value() == op.handover.has_value(),
              "an intermediate passes from one plugin to another");
    }
    for (const Expression& parameter : step.parameters) check(parameter);
    require(!step.counters || below(*step.counters, function_.counter_sets), "it names counters that don't exist");
  }

  void check(const Select& step) {
    require(std::ranges::any_of(step.alternatives,
                                [](const Select::Alternative& each) { return !each.bound && !each.when; }),
            "a select has no alternative that is always open");
    for (const Select::Alternative& alternative : step.alternatives) {
      check(alternative.seconds);
      if (alternative.when) check(*alternative.when);
      if (alternative.bound) use(*alternative.bound);
      check_scope(alternative.steps);
    }
  }

  void check(const Tile& step) {
    scopes_.emplace_back();
    for (const Tile::Axis& axis : step.axes) {
      check(axis.extent);
      require(axis.granule > 0 && axis.granule <= INT32_MAX, "a tile's granule is out of range");
    }
    for (const Tile::Slice& slice : step.slices) {
      require(check_derived(slice.value, slice.source, slice.axes.size()).rank == std::ssize(slice.axes),
              "a slice changes the rank");
      check_axes(slice.axes, step.axes.size());
    }
    check_straight(step.steps);
    check_scope(step.steps);
    end_scope();
  }

  // A tile's steps, and a once's, are scheduled as plain lists of launches.
  static void check_straight(const Steps& steps) {
    for (const Step& step : steps) {
      require(!std::holds_alternative<Loop>(step.action) && !std::holds_alternative<Branch>(step.action) &&
                  !std::holds_alternative<Assert>(step.action),
              "a loop or a branch stands where it may not");
    }
  }

  void check_condition(const Expression& on_host, std::optional<ValueId> on_device) const {
    check(on_host);
    require(!on_device || use(*on_device) == Type{KC_OPERAND_TENSOR, KC_ELEMENT_I1, 0},
            "a condition is not an i1 tensor of rank 0");
  }

  void check(const Loop& step) {
    check_condition(step.count, step.condition);
    for (const Loop::Carried& carried : step.carried) {
      require(use(carried.current) == use(carried.next) && use(carried.next).kind == KC_OPERAND_TENSOR &&
                  carried.settle.size() == 1 && std::holds_alternative<Launch>(carried.settle[0].action),
              "a loop carries what is no pair of tensors");
      check(carried.settle[0]);
    }
    counted_.push_back(!step.condition);
    check_scope(step.steps);
    counted_.pop_back();
  }

  void check(const Branch& step) {
    check_condition(step.test, step.condition);
    check_scope(step.taken);
    check_scope(step.otherwise);
  }

  void check(const Assert& step) const { check_condition({}, step.condition); }

  void check(const Once& step) {
    check_straight(step.steps);
    use(step.source);
    for (const Step& inner : step.steps) {
      const auto& action = inner.action;
      require(!std::holds_alternative<Select>(action) && !std::holds_alternative<Tile>(action) &&
                  !std::holds_alternative<Once>(action) && !std::holds_alternative<Release>(action),
              "a once holds a step that it may not");
      check(inner);
    }
  }

  const Plan& plan_;
  const Function& function_;
  std::vector<Use> state_;
  std::vector<std::vector<ValueId>> scopes_;  // what each list of steps around the present one has defined
  std::vector<size_t> scope_of_;              // how many of those there were at each value's definition
  std::map<ValueId, const Op*> makers_;       // of the opaque values
  std::vector<bool> counted_;                 // for each Loop around the present step
};

}  // namespace

void validate(const Plan& plan) {
  for (const Function& function : plan.functions) Validator(plan, function).run();
}

}  // namespace kernelc::plan
