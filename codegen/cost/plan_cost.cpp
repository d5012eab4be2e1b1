// Adds up the time of a plan's launches.
#include "codegen/cost/plan_cost.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/cost/amounts.hpp"

namespace kernelc::codegen {
namespace {

using plan::constant;
using plan::Expression;
using plan::spec;
using plan::ValueId;

class Estimator {
 public:
  Estimator(const plan::Function& function, std::span<const plan::Op> ops, const plan::Target& target)
      : ops_(ops), target_(target), shapes_(function) {}

  Expression seconds_of(const plan::Steps& steps) {
    ir::TermSum sum;
    for (const plan::Step& step : steps) {
      shapes_.note(step);
      std::visit([&](const auto& action) { add(action, sum); }, step.action);
    }
    return sum.total();
  }

 private:
  static void add(const auto& /*costless*/, ir::TermSum& /*sum*/) {}
  void add(const plan::Once& step, ir::TermSum& sum) {
    const std::optional<ValueId> argument = shapes_[step.source].argument;
    sum.add((argument ? constant(1) - plan::bound(*argument) : constant(1)) * seconds_of(step.steps));
  }
  void add(const plan::Loop& step, ir::TermSum& sum) {
    const Expression count =
        step.condition ? constant(1) : max(as_real(shapes_.over_arguments(step.count)), constant(0));
    shapes_.enter(step);
    sum.add(count * seconds_of(step.steps));
    shapes_.leave();
  }
  void add(const plan::Branch& step, ir::TermSum& sum) {
    Expression taken = seconds_of(step.taken);
    sum.add(max(std::move(taken), seconds_of(step.otherwise)));
  }
  void add(const plan::Launch& step, ir::TermSum& sum) {
    const plan::Op& op = ops_[step.op];
    auto [compute, bytes, kernels, arithmetic] = ir::PlanOp::of(op).cost(view_of(op, step, shapes_, target_));
    compute = ir::plus(std::move(compute), arithmetic.seconds());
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

ir::LaunchView view_of(const plan::Op& op, const plan::Launch& step, const PlanShapes& shapes,
                       const plan::Target& target) {
  ir::LaunchView view{op, step, target};
  for (const ValueId input : step.inputs) view.inputs.push_back({shapes[input].shape, shapes[input].stored});
  for (const ValueId output : step.outputs) view.outputs.push_back({shapes[output].shape, shapes[output].stored});
  view.parameter = [&](size_t index) { return shapes.over_arguments(step.parameters.at(index)); };
  return view;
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

}  // namespace kernelc::codegen
