// Adds up the time of a plan's launches.
#include "codegen/cost/plan_cost.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <kernelc/elements.hpp>

namespace kernelc::codegen {
namespace {

using plan::constant;
using plan::Expression;
using plan::spec;
using plan::ValueId;
using Shape = std::vector<Expression>;

// An estimate of the scalar instructions that the online softmax spends on one score.
constexpr double kSoftmaxPerScore = 10;

// Constants are gathered into one factor, which keeps the plan short.
Expression product_of(double factor, const Shape& sizes) {
  const auto is_fixed = [](const Expression& size) { return as_real(size).kind == Expression::Kind::kConstant; };
  for (const Expression& size : sizes) factor *= is_fixed(size) ? size.constant : 1;
  Expression product = constant(factor);
  for (const Expression& size : sizes) {
    if (!is_fixed(size)) product = std::move(product) * as_real(size);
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

class LaunchModel {
 public:
  LaunchModel(const plan::Op& op, const plan::Launch& step, const PlanShapes& shapes, const plan::Target& target)
      : op_(op), step_(step), shapes_(shapes), target_(target) {}

  LaunchCost cost() const {
    // A tensor's largest magnitude takes a pass of its own.
    const int passes = op_.name == "quantize" && has_word(op_, "scaling", "tensor") ? 2 : 1;
    Sum bytes;
    add_bytes(op_.inputs, step_.inputs, passes, bytes);
    add_bytes(op_.outputs, step_.outputs, 1, bytes);
    return {op_.name.ends_with("matmul") ? matmul_seconds()
            : op_.name == "attention"    ? attention_seconds()
                                         : constant(0),
            bytes.total(), passes};
  }

 private:
  const Shape& input(size_t index) const { return shapes_[step_.inputs.at(index)].shape; }

  void add_bytes(std::span<const plan::Type> types, std::span<const ValueId> values, int passes, Sum& bytes) const {
    for (size_t i = 0; i < values.size(); ++i) {
      if (types[i].kind == KC_OPERAND_TENSOR)
        bytes.add(product_of(passes * element_bytes(types[i].element), shapes_[values[i]].stored));
    }
  }

  // The first input's type and the recipe tell the unit. Work on one that the target doesn't list is the same in
  // every version that is compared, so it is left out.
  Expression multiply_adds(const Expression& count) const {
    const int bytes = element_bytes(op_.inputs.at(0).element);
    const std::string recipe = step_.scaling == "delayed" ? "tensor" : step_.scaling;
    const auto* unit = unit_named(target_, bytes == 4 ? "f32" : bytes == 2 ? "f16" : "scaled." + recipe);
    return unit == nullptr ? constant(0) : constant(2 / unit->efficiency) * count / spec(unit->rate);
  }

  Expression matmul_seconds() const {
    Shape sizes = input(0);
    sizes.push_back(input(1).at(1));
    const auto gated = op_.attributes.find("gated");
    return multiply_adds(
        product_of(gated == op_.attributes.end() ? 1 : 1 + std::get<int64_t>(gated->second), sizes));
  }

  Expression attention_seconds() const {
    const Shape& q = input(0);
    const Shape& v = input(2);
    const auto integer = [&](const char* name) {
      return static_cast<double>(std::get<int64_t>(op_.attributes.at(name)));
    };
    Expression seen = as_real(v[2]);
    if (integer("causal") != 0) seen = seen - as_real(min(q[2], v[2])) / constant(2);
    if (integer("causal") != 0 && integer("window") != 0) seen = min(std::move(seen), constant(integer("window")));
    return product_of(1, {q[0], q[1], q[2]}) * std::move(seen) *
           (multiply_adds(as_real(q[3] + v[3])) + constant(kSoftmaxPerScore) / spec("scalar"));
  }

  const plan::Op& op_;
  const plan::Launch& step_;
  const PlanShapes& shapes_;
  const plan::Target& target_;
};

class Estimator {
 public:
  Estimator(const plan::Function& function, std::span<const plan::Op> ops, const plan::Target& target)
      : ops_(ops), target_(target), shapes_(function) {}

  Expression seconds_of(const plan::Steps& steps) {
    Sum sum;
    for (const plan::Step& step : steps) {
      shapes_.note(step);
      std::visit([&](const auto& action) { add(action, sum); }, step.action);
    }
    return sum.total();
  }

 private:
  static void add(const auto& /*costless*/, Sum& /*sum*/) {}
  void add(const plan::Once& step, Sum& sum) {
    const std::optional<ValueId> argument = shapes_[step.source].argument;
    sum.add((argument ? constant(1) - plan::bound(*argument) : constant(1)) * seconds_of(step.steps));
  }
  void add(const plan::Loop& step, Sum& sum) {
    const Expression count =
        step.condition ? constant(1) : max(as_real(shapes_.over_arguments(step.count)), constant(0));
    shapes_.enter(step);
    sum.add(count * seconds_of(step.steps));
    shapes_.leave();
  }
  void add(const plan::Branch& step, Sum& sum) {
    Expression taken = seconds_of(step.taken);
    sum.add(max(std::move(taken), seconds_of(step.otherwise)));
  }
  void add(const plan::Launch& step, Sum& sum) {
    auto [compute, bytes, kernels] = launch_cost(ops_[step.op], step, shapes_, target_);
    Expression memory = std::move(bytes) / spec("bandwidth");
    sum.add(compute == constant(0) ? std::move(memory) : max(std::move(compute), std::move(memory)));
    for (int kernel = 0; kernel < kernels; ++kernel) sum.add(spec("launch"));
  }

  std::span<const plan::Op> ops_;
  const plan::Target& target_;
  PlanShapes shapes_;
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
  double spec(const std::string& name) const override {
    return target_.specs.contains(name) ? target_.specs.at(name) : 0;
  }

 private:
  const Scenario& scenario_;
  const plan::Target& target_;
};

}  // namespace

LaunchCost launch_cost(const plan::Op& op, const plan::Launch& step, const PlanShapes& shapes,
                       const plan::Target& target) {
  return LaunchModel(op, step, shapes, target).cost();
}

Expression plan_seconds(const plan::Function& function, std::span<const plan::Op> ops, const plan::Target& target) {
  return Estimator(function, ops, target).seconds_of(function.steps);
}

double seconds_in(const Scenario& scenario, const Expression& seconds, const plan::Target& target) {
  const double value = evaluate(seconds, ScenarioOnTarget(scenario, target));
  return std::isnan(value) ? INFINITY : value;
}

int64_t integer_in(const Scenario& scenario, const Expression& size, const plan::Target& target) {
  return evaluate_integer(size, ScenarioOnTarget(scenario, target));
}

const plan::Target::Unit* unit_named(const plan::Target& target, std::string_view name) {
  const auto found = std::ranges::find(target.units, name, &plan::Target::Unit::name);
  return found == target.units.end() ? nullptr : &*found;
}

}  // namespace kernelc::codegen
