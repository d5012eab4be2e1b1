// Walks a plan as the runtime would, and prices each op. An f64 op is priced by every method that could run it.
#include "codegen/cost/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <kernelc/kernelc.hpp>

#include "codegen/cost/iteration_totals.hpp"
#include "codegen/cost/known_values.hpp"
#include "ir/interfaces/shapes.hpp"
#include "plan/json_forms.hpp"
#include "plan/walk.hpp"

namespace kernelc::codegen {
namespace {

using ir::KernelCost;
using ir::KernelCosts;
using plan::Expression;
using plan::Json;

// They take a few seconds.
constexpr int64_t kMostPricedLaunches = 65536;

int launches_in(const plan::Loop& loop) {
  int count = 0;
  for (const plan::Step& outer : loop.steps)
    walk(outer,
         [&](const plan::Step& step) { count += std::holds_alternative<plan::Launch>(step.action) ? 1 : 0; });
  return count;
}

class Explainer {
 public:
  Explainer(const plan::Plan& plan, const plan::Function& function, const plan::Target& target,
            const Scenario& scenario, double ideal_alpha)
      : plan_(plan),
        target_(target),
        scenario_(scenario),
        ideal_alpha_(ideal_alpha),
        shapes_(function),
        known_(function, scenario, [this](const Expression& size) { return integer_of(size); }) {}

  // `times` is null within a loop or a branch that the data decides.
  void walk(const plan::Steps& steps, const Json& times) {
    for (const plan::Step& step : steps) {
      shapes_.note(step);
      known_.note(step);
      std::visit([&](const auto& action) { visit(action, times); }, step.action);
      if (const auto* launch = std::get_if<plan::Launch>(&step.action)) known_.forget_outputs(*launch);
    }
  }

  Json ops = Json::array();
  bool takes_middle_iteration = false;

 private:
  double value_of(const Expression& amount) const {
    return seconds_in(scenario_, shapes_.over_arguments(amount), target_);
  }
  int64_t integer_of(const Expression& size) const {
    return integer_in(scenario_, shapes_.over_arguments(size), target_);
  }
  double spec(const char* name) const { return value_of(plan::spec(name)); }

  std::vector<int64_t> sizes(plan::ValueId value) const {
    std::vector<int64_t> all(shapes_[value].shape.size());
    for (size_t axis = 0; axis < all.size(); ++axis) all[axis] = integer_of(shapes_[value].shape[axis]);
    return all;
  }

  static void visit(const auto& /*costless*/, const Json& /*times*/) {}

  void visit(plan::Require step, const Json& /*times*/) const {
    for (Expression* side : {&step.left, &step.right}) *side = ir::whole(integer_of(*side));
    std::optional<std::string> fault = ir::fault_in_constants(step);
    if (!fault) return;
    for (const char* joint = ":"; const auto& [role, value] : step.shown)
      *fault += fmt::format("{} {} is {}", std::exchange(joint, " and"), role, fmt::join(sizes(value), "x"));
    throw Error(KC_ERROR_INVALID_VALUE, *fault);
  }

  void visit(const plan::Tile& step, const Json& times) { walk(step.steps, times); }

  void visit(const plan::Once& step, const Json& times) {
    const size_t before = ops.size();
    walk(step.steps, times);
    if (!is_bound(step.source)) return;
    ops.erase(ops.begin() + static_cast<int64_t>(before), ops.end());
    helpers_.clear();
  }

  // Where the work follows the index, each iteration is priced, unless that would take too long.
  void visit(const plan::Loop& step, const Json& times) {
    const int64_t count = step.condition ? 0 : std::max<int64_t>(integer_of(step.count), 0);
    if (count > 0 && count <= (kMostPricedLaunches - priced_launches_) / std::max(launches_in(step), 1)) {
      IterationTotals totals;
      if (const Iteration first = price(step, 0, 1.0); first.follows_index) {
        totals.add(first.ops);
        for (int64_t index = 1; index < count; ++index) totals.add(price(step, index, 1.0).ops);
        return append(totals.ops(times));
      }
    }
    const bool is_open = step.condition || times.is_null();
    const Iteration middle =
        price(step, {}, is_open ? Json() : Json(times.get<double>() * static_cast<double>(count)));
    takes_middle_iteration = takes_middle_iteration || (middle.follows_index && count > 0);
    append(middle.ops);
  }

  struct Iteration {
    Json ops;
    bool follows_index;
  };

  Iteration price(const plan::Loop& step, std::optional<int64_t> iteration, const Json& times) {
    Json outer = std::exchange(ops, Json::array());
    shapes_.enter(step, iteration);
    walk(step.steps, times);
    return {std::exchange(ops, std::move(outer)), shapes_.leave()};
  }

  void append(const Json& more) { ops.insert(ops.end(), more.begin(), more.end()); }

  void visit(const plan::Branch& step, const Json& times) {
    if (!step.condition) return walk(integer_of(step.test) != 0 ? step.taken : step.otherwise, times);
    for (const plan::Steps* side : {&step.taken, &step.otherwise}) walk(*side, Json());
  }

  void visit(const plan::Select& step, const Json& times) {
    const auto rank = [&](const plan::Select::Alternative& each) {
      const bool is_open = (!each.bound || is_bound(*each.bound)) && (!each.when || value_of(*each.when) > 0);
      return std::tuple(!is_open, !each.when, value_of(each.seconds));
    };
    walk(std::ranges::min_element(step.alternatives, {}, rank)->steps, times);
  }

  bool is_bound(plan::ValueId value) const {
    const std::optional<plan::ValueId> argument = shapes_[value].argument;
    return argument && scenario_.bound.contains(*argument);
  }

  void visit(const plan::Launch& step, const Json& times) {
    ++priced_launches_;
    const plan::Op& op = plan_.ops[step.op];
    const ir::PlanOp& model = ir::PlanOp::of(op);
    const ir::PlanOpTraits& traits = model.traits();
    if (traits.is_helper) return helpers_.push_back(&op);
    const std::vector<const plan::Op*> helpers = std::exchange(helpers_, {});
    Json& told = ops.emplace_back(Json{{"location", step.location},
                                       {"op", traits.reported_as.empty() ? model.name() : traits.reported_as},
                                       {"shape", sizes(step.outputs.at(0))},
                                       {"plan", Json::array()},
                                       {"times", times}});
    for (const plan::Op* helper : helpers) told["plan"].push_back(helper->name);
    told["plan"].push_back(op.name);
    if (!step.scaling.empty()) told["scaling"] = step.scaling;
    const ir::LaunchView launch = view_of(op, step, shapes_, target_);
    const bool is_f64 = !step.fp64.empty() || !helpers.empty();
    const ir::LaunchCost cost = model.cost(launch);
    if (is_f64 && traits.fp64_work != nullptr)
      return compare_methods(with_epilogue(traits.fp64_work(with_constant_sizes(launch), helpers), cost), step,
                             told);
    const ir::Arithmetic& arithmetic = cost.arithmetic;
    const double memory = value_of(cost.bytes) / spec("bandwidth");
    const double launches = cost.kernels * spec("launch");
    const std::array<std::pair<double, const char*>, 5> parts{
        {{memory, "memory"},
         {value_of(cost.compute_seconds), "arithmetic"},
         {value_of(arithmetic.issue_seconds()), "instructions"},
         {value_of(arithmetic.fp64_seconds()), "fp64 units"},
         {launches, "launch"}}};
    const double compute = value_of(cost.compute_seconds) + value_of(arithmetic.seconds());
    told.update(
        {{"bytes", value_of(cost.bytes)},
         {"instructions", value_of(arithmetic.instructions)},
         {"fp64_instructions", value_of(arithmetic.fp64)},
         {"limit", std::ranges::max_element(parts, {}, [](const auto& part) { return part.first; })->second},
         {"seconds", launches + std::max(compute, memory)}});
  }

  // ---- f64 ops ----

  ir::LaunchView with_constant_sizes(ir::LaunchView launch) const {
    for (ir::LaunchView::Operand& input : launch.inputs) {
      for (Expression& size : input.shape) size = ir::whole(integer_of(size));
    }
    return launch;
  }

  // Fused work is the same by every method.
  static ir::Fp64Work with_epilogue(ir::Fp64Work work, const ir::LaunchCost& cost) {
    work.kernels = [own = std::move(work.kernels), epilogue = cost.arithmetic](const ir::Method& method) {
      KernelCosts kernels = own(method);
      kernels.back().epilogue = epilogue;
      return kernels;
    };
    return work;
  }

  double total(const KernelCosts& kernels, Expression KernelCost::* amount) const {
    double sum = 0;
    for (const KernelCost& kernel : kernels) sum += value_of(kernel.*amount);
    return sum;
  }

  // The resource that takes the most time. Each kernel's time is charged to the one resource that bounds it.
  std::string limit_of(const KernelCosts& kernels, const ir::Method& method, double fallback_seconds) const {
    std::map<std::string, double> seconds{{"launch", static_cast<double>(kernels.size()) * spec("launch")},
                                          {"fallback", fallback_seconds}};
    for (const KernelCost& kernel : kernels) {
      if (value_of(kernel.memory_seconds()) >= value_of(kernel.compute_seconds(method))) {
        seconds["memory"] += value_of(kernel.memory_seconds());
      } else {
        seconds[method.unit.rate + " units"] += value_of(kernel.unit_seconds(method));
        seconds["instructions"] += value_of(kernel.instructions()) / spec("scalar");
        const double fp64 = value_of(kernel.epilogue.fp64_seconds());
        const double fused = value_of(kernel.epilogue.seconds());
        seconds[fp64 == fused ? "fp64 units" : "instructions"] += fused;
      }
    }
    return std::ranges::max_element(seconds, {}, [](const auto& entry) { return entry.second; })->first;
  }

  // Nothing unless the op can fall back, and its operands are known.
  std::optional<ir::FallbackForecast> forecast(const ir::Fp64Work& work, const ir::Method& method,
                                               const plan::Launch& step) const {
    if (!work.forecast || method.name == "native") return std::nullopt;
    const ir::KnownOperand* a = known_.find(step.inputs.at(0));
    const ir::KnownOperand* b = known_.find(step.inputs.at(1));
    return a != nullptr && b != nullptr ? std::optional(work.forecast(method, *a, *b)) : std::nullopt;
  }

  void compare_methods(const ir::Fp64Work& work, const plan::Launch& step, Json& told) const {
    const ir::Method& native = work.methods.at(0);
    const double bytes = total(work.kernels(native), &KernelCost::bytes);
    const double native_seconds = value_of(seconds_of(work.kernels(native), native));
    told.update({{"operations", work.operations}, {"bytes", bytes}, {"fp64", work.chosen}});
    for (const ir::Method& method : work.methods) {
      const std::optional<ir::FallbackForecast> fallback = forecast(work, method, step);
      const KernelCosts kernels = fallback ? fallback->kernels : work.kernels(method);
      const double fallback_seconds = fallback ? fallback->seconds : 0;
      Json row{{"method", method.name},
               {"alpha", total(kernels, &KernelCost::operations) / work.operations},
               {"beta", total(kernels, &KernelCost::bytes) / bytes},
               {"gamma_seconds", total(kernels, &KernelCost::rebuilding) / spec("scalar")},
               {"splitting_seconds", total(kernels, &KernelCost::splitting) / spec("scalar")},
               {"limit", limit_of(kernels, method, fallback_seconds)},
               {"seconds", value_of(seconds_of(kernels, method)) + fallback_seconds}};
      if (work.forecast && method.name != "native") row["fallback"] = nullptr;
      if (fallback) {
        row["fallback"] = {{"fallback_fraction", fallback->rejected},
                           {"redone_fraction", fallback->redone},
                           {"skipped_fraction", fallback->skips ? 1.0 : 0.0},
                           {"seconds", fallback_seconds}};
      }
      row["speedup"] = native_seconds / row["seconds"].get<double>();
      for (const KernelCost& kernel : kernels) row["instructions"][kernel.name] = value_of(kernel.instructions());
      if (method.name == work.chosen) told.update({{"limit", row["limit"]}, {"seconds", row["seconds"]}});
      told["methods"].push_back(std::move(row));
    }
    // The idealised model of docs/internals/cost-model.md: peak rates, and no launch overhead.
    const double memory = bytes / spec("bandwidth");
    const double products = ideal_alpha_ * work.operations / spec("fp8");
    told["ideal"] = {{"alpha", ideal_alpha_},
                     {"limit", products > memory ? "fp8 units" : "memory"},
                     {"seconds", std::max(products, memory)},
                     {"speedup", std::max(work.operations / spec("fp64"), memory) / std::max(products, memory)}};
  }

  const plan::Plan& plan_;
  const plan::Target& target_;
  const Scenario& scenario_;
  double ideal_alpha_;
  PlanShapes shapes_;
  KnownValues known_;
  std::vector<const plan::Op*> helpers_;  // of the op that is not yet complete
  int64_t priced_launches_ = 0;
};

}  // namespace

std::string explain(const plan::Plan& plan, const plan::Function& function, const plan::Target& target,
                    const Scenario& scenario, double ideal_alpha) {
  Explainer explainer(plan, function, target, scenario, ideal_alpha);
  explainer.walk(function.steps, 1.0);
  return plan::dump_json({{"predicted", true},
                          {"function", function.name},
                          {"architecture", target.architecture},
                          {"device", target.device},
                          {"figures", target.specs},
                          {"takes_middle_iteration", explainer.takes_middle_iteration},
                          {"ops", explainer.ops}});
}

}  // namespace kernelc::codegen
