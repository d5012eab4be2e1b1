// Follows a plan's values to their shapes, and adds up the time of its launches.
#include "codegen/plan_cost.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/plan/element.hpp"

namespace kernelc::codegen {
namespace {

using plan::constant;
using plan::Expression;
using plan::figure;
using plan::ValueId;
using Shape = std::vector<Expression>;

// An estimate of the scalar instructions that the online softmax spends on one score.
constexpr double kSoftmaxPerScore = 10;

// Constants are gathered into one factor, which keeps the plan short.
Expression product_of(double factor, const Shape& sizes) {
  for (const Expression& size : sizes) factor *= size.kind == Expression::Kind::kConstant ? size.constant : 1;
  Expression product = constant(factor);
  for (const Expression& size : sizes) {
    if (size.kind != Expression::Kind::kConstant) product = std::move(product) * size;
  }
  return product;
}

// The layers of a model repeat, so equal terms are counted and not listed.
class Sum {
 public:
  void add(Expression term) {
    const auto twin = std::ranges::find(terms_, term, &Term::first);
    if (twin == terms_.end()) {
      terms_.emplace_back(std::move(term), 1);
    } else {
      ++twin->second;
    }
  }

  Expression total() const { return total_of(terms_); }

 private:
  using Term = std::pair<Expression, double>;

  // Balanced, since a plan's reader limits nesting.
  static Expression total_of(std::span<const Term> terms) {
    if (terms.empty()) return constant(0);
    const size_t half = terms.size() / 2;
    if (half > 0) return total_of(terms.first(half)) + total_of(terms.subspan(half));
    return terms[0].second == 1 ? terms[0].first : constant(terms[0].second) * terms[0].first;
  }

  std::vector<Term> terms_;
};

bool has_word(const plan::Op& op, const std::string& attribute, const char* word) {
  const auto found = op.attributes.find(attribute);
  return found != op.attributes.end() && found->second == plan::Attribute(word);
}

class Estimator {
 public:
  Estimator(const plan::Function& function, std::span<const plan::Op> ops, const plan::Target& target)
      : function_(function), ops_(ops), target_(target), values_(function.values.size()) {
    for (const plan::Parameter& argument : function.arguments) {
      note_argument(argument.value, argument.shape);
      if (argument.entries) note_argument(*argument.entries, {});
    }
    for (const plan::Constant& fixed : function.constants) {
      for (const int64_t size : fixed.shape)
        values_[fixed.value].shape.push_back(constant(static_cast<double>(size)));
    }
  }

  Expression seconds_of(const plan::Steps& steps) {
    Sum sum;
    for (const plan::Step& step : steps) std::visit([&](const auto& action) { note(action, sum); }, step.action);
    return sum.total();
  }

 private:
  struct Value {
    Shape shape;
    Shape stored;                     // the shape of what memory holds, which a broadcast doesn't enlarge
    std::optional<ValueId> argument;  // that it is a view of
  };

  void note_argument(ValueId value, const std::vector<int64_t>& declared) {
    const plan::Type& type = function_.values[value];
    Shape shape;
    for (int32_t axis = 0; axis < type.rank; ++axis) {
      const bool fixed = type.kind == KC_OPERAND_TENSOR && !declared.empty() && declared[axis] != plan::kDynamic;
      shape.push_back(fixed ? constant(static_cast<double>(declared[axis])) : plan::extent(value, axis));
    }
    values_[value] = {shape, shape, value};
  }

  // The cost is read before any step has run, when only arguments have extents.
  Expression over_arguments(Expression size) const {
    if (size.kind == Expression::Kind::kExtent) return values_[size.value].shape.at(size.axis);
    for (Expression& operand : size.operands) operand = over_arguments(std::move(operand));
    return size;
  }

  void give_shape(ValueId value, Shape shape, std::optional<ValueId> argument) {
    for (Expression& size : shape) size = over_arguments(std::move(size));
    values_[value] = {shape, shape, argument};
  }

  static void note(const auto& /*costless*/, Sum& /*sum*/) {}
  void note(const plan::Allocate& step, Sum& /*sum*/) { give_shape(step.value, step.shape, {}); }
  void note(const plan::Part& step, Sum& /*sum*/) {
    give_shape(step.value, step.sizes, values_[step.source].argument);
  }
  void note(const plan::Reshape& step, Sum& /*sum*/) {
    give_shape(step.value, step.shape, values_[step.source].argument);
  }
  void note(const plan::Broadcast& step, Sum& /*sum*/) {
    give_shape(step.value, step.shape, values_[step.source].argument);
    values_[step.value].stored = values_[step.source].stored;
  }
  void note(const plan::View& step, Sum& /*sum*/) {
    Value view = values_[step.source];
    view.shape.clear();
    for (const int32_t axis : step.axes)
      view.shape.push_back(axis == plan::kNoAxis ? constant(1) : values_[step.source].shape.at(axis));
    values_[step.value] = std::move(view);
  }
  void note(const plan::Once& step, Sum& sum) {
    const std::optional<ValueId> argument = values_[step.source].argument;
    sum.add((argument ? constant(1) - plan::bound(*argument) : constant(1)) * seconds_of(step.steps));
  }
  void note(const plan::Launch& step, Sum& sum) {
    const plan::Op& op = ops_[step.op];
    // A tensor's largest magnitude takes a pass of its own.
    const bool two_passes = op.name == "quantize" && has_word(op, "scaling", "tensor");
    Sum bytes;
    add_bytes(step.inputs, two_passes ? 2 : 1, bytes);
    add_bytes(step.outputs, 1, bytes);
    Expression time = bytes.total() / figure("bandwidth");
    if (op.name == "matmul") time = max(matmul_seconds(op, step), std::move(time));
    if (op.name == "attention") time = max(attention_seconds(op, step), std::move(time));
    sum.add(std::move(time));
    sum.add(figure("launch"));
    if (two_passes) sum.add(figure("launch"));
  }

  void add_bytes(const std::vector<ValueId>& values, double passes, Sum& bytes) const {
    for (const ValueId value : values) {
      const plan::Type& type = function_.values[value];
      if (type.kind != KC_OPERAND_TENSOR) continue;
      bytes.add(product_of(passes * plan::info_of(type.element).bytes, values_[value].stored));
    }
  }

  // The first input's type and the recipe tell the unit. Work on one that the target doesn't list is the same in
  // every version that is compared, so it is left out.
  Expression multiply_adds(const Expression& count, const plan::Op& op, const plan::Launch& step) const {
    const int bytes = plan::info_of(op.inputs.at(0).element).bytes;
    const std::string recipe = step.scaling == "delayed" ? "tensor" : step.scaling;
    const auto* unit = unit_named(target_, bytes == 4 ? "f32" : bytes == 2 ? "f16" : "scaled." + recipe);
    return unit == nullptr ? constant(0) : constant(2 / unit->efficiency) * count / figure(unit->rate);
  }

  Expression matmul_seconds(const plan::Op& op, const plan::Launch& step) const {
    Shape sizes = values_[step.inputs.at(0)].shape;
    sizes.push_back(values_[step.inputs.at(1)].shape.at(1));
    return multiply_adds(product_of(1, sizes), op, step);
  }

  Expression attention_seconds(const plan::Op& op, const plan::Launch& step) const {
    const Shape& q = values_[step.inputs.at(0)].shape;
    const Shape& v = values_[step.inputs.at(2)].shape;
    const auto integer = [&](const char* name) {
      return static_cast<double>(std::get<int64_t>(op.attributes.at(name)));
    };
    Expression seen = v[2];
    if (integer("causal") != 0) seen = v[2] - min(q[2], v[2]) / constant(2);
    if (integer("causal") != 0 && integer("window") != 0) seen = min(std::move(seen), constant(integer("window")));
    return product_of(1, {q[0], q[1], q[2], seen}) *
           (multiply_adds(q[3] + v[3], op, step) + constant(kSoftmaxPerScore) / figure("scalar"));
  }

  const plan::Function& function_;
  std::span<const plan::Op> ops_;
  const plan::Target& target_;
  std::vector<Value> values_;
};

class ScenarioOnTarget : public plan::Environment {
 public:
  ScenarioOnTarget(const Scenario& scenario, const plan::Target& target) : scenario_(scenario), target_(target) {}

  int64_t extent(ValueId value, int32_t axis) const override {
    return scenario_.shapes.contains(value) ? scenario_.shapes.at(value).at(axis) : scenario_.other_sizes;
  }
  int64_t origin(ValueId /*value*/, int32_t /*axis*/) const override { return 0; }
  int64_t iteration(int32_t /*depth*/) const override { return 0; }
  int64_t scalar(ValueId argument) const override {
    return scenario_.scalars.contains(argument) ? scenario_.scalars.at(argument) : scenario_.other_sizes;
  }
  bool is_bound(ValueId value) const override { return scenario_.all_bound || scenario_.bound.contains(value); }
  double figure(const std::string& name) const override {
    return target_.figures.contains(name) ? target_.figures.at(name) : 0;
  }

 private:
  const Scenario& scenario_;
  const plan::Target& target_;
};

}  // namespace

Expression plan_seconds(const plan::Function& function, std::span<const plan::Op> ops, const plan::Target& target) {
  return Estimator(function, ops, target).seconds_of(function.steps);
}

double seconds_in(const Scenario& scenario, const Expression& seconds, const plan::Target& target) {
  const double value = evaluate(seconds, ScenarioOnTarget(scenario, target));
  return std::isnan(value) ? INFINITY : value;
}

const plan::Target::Unit* unit_named(const plan::Target& target, std::string_view name) {
  const auto found = std::ranges::find(target.units, name, &plan::Target::Unit::name);
  return found == target.units.end() ? nullptr : &*found;
}

}  // namespace kernelc::codegen
