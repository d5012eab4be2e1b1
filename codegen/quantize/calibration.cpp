// Starts from the fastest recipes that each meet the tolerance alone, and moves to slower ones until together they
// meet it.
#include "codegen/quantize/calibration.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace kernelc::codegen {
namespace {

// Samples are often small, since the CPU has to run them.
constexpr int64_t kLargeSize = 4096;

// What one op of a kind would add to the time of `start` by taking another recipe.
double seconds_lost(std::span<const OpenOp> ops, const Recipes& start, const std::string& kind,
                    const std::string& recipe, Costs& costs, const Scenario& scenario) {
  const double all =
      costs.seconds(with_recipe(start, ops, &kind, recipe), scenario) - costs.seconds(start, scenario);
  return all / static_cast<double>(std::ranges::count(ops, kind, &OpenOp::kind));
}

}  // namespace

double Calibrator::error(const Recipes& recipes) {
  if (!errors_.contains(recipes)) {
    const double measured = measure_(recipes);
    errors_[recipes] = std::isnan(measured) ? INFINITY : measured;
  }
  return errors_[recipes];
}

double Calibrator::error_alone(size_t op, const std::string& recipe) {
  Recipes recipes = plain_;
  recipes[op] = recipe;
  return error(recipes);
}

// Rounding errors of different ops are independent, so it is their squares that add up.
double Calibrator::variance(size_t op, const std::string& recipe) {
  return std::max(std::pow(error_alone(op, recipe), 2) - std::pow(error(plain_), 2), 0.0);
}

// Each change of recipe is the one that removes the most error for the time that it adds. Sums of squares predict
// how many changes are needed, and a run then checks them.
Recipes Calibrator::retreat(std::span<const OpenOp> ops, Recipes recipes, Costs& costs, const Scenario& scenario) {
  struct Change {
    size_t op;
    std::string recipe;
    double shed;
    double price;
  };
  const Recipes start = recipes;
  const auto best_change = [&] {
    std::optional<Change> best;
    for (size_t op = 0; op < ops.size(); ++op) {
      const auto lost = [&](const std::string& name) {
        return seconds_lost(ops, start, ops[op].kind, name, costs, scenario);
      };
      for (const std::string& name : choices_of(ops[op])) {
        const double shed = variance(op, recipes[op]) - variance(op, name);
        if (shed <= 0) continue;
        const double price = (lost(name) - lost(recipes[op])) / shed;
        if (!best || price < best->price) best = {op, name, shed, price};
      }
    }
    return best;
  };
  while (error(recipes) > tolerance_) {
    double total = std::pow(error(plain_), 2);
    for (size_t op = 0; op < ops.size(); ++op) total += variance(op, recipes[op]);
    // An infinite error says nothing of how far to go.
    double excess = std::isinf(error(recipes)) ? 0 : total * (1 - std::pow(tolerance_ / error(recipes), 2));
    do {
      const std::optional<Change> change = best_change();
      if (!change) return plain_;
      recipes[change->op] = change->recipe;
      excess -= change->shed;
    } while (excess > 0);
  }
  return recipes;
}

std::string Calibrator::errors_text(size_t op) {
  std::vector<std::string> errors;
  for (const std::string& name : ops_[op].recipes)
    errors.push_back(fmt::format("{} {:.3g}", name, error_alone(op, name)));
  return fmt::format("{}", fmt::join(errors, ", "));
}

Calibrator::Outcome Calibrator::choose(Costs& costs, const Scenario& sample) {
  if (ops_.empty()) return {{}, "  No op leaves its scaling open.\n"};
  if (const double least = error(plain_); least > tolerance_)
    return {plain_, fmt::format("  Nothing is scaled: even so the error is {:.3g}, above the tolerance.\n", least)};
  const std::vector<OpenOp> runnable = runnable_on(costs.target(), ops_);
  std::vector<OpenOp> tolerable = runnable;
  for (size_t op = 0; op < ops_.size(); ++op) {
    std::erase_if(tolerable[op].recipes,
                  [&](const std::string& name) { return error_alone(op, name) > tolerance_; });
  }

  Scenario large = sample;
  large.shapes.clear();
  large.other_sizes = kLargeSize;
  const auto gains_in = [&](const Scenario& scenario) {
    return is_clearly_faster(fastest_recipes(tolerable, costs, scenario), costs, scenario);
  };
  const bool is_enlarged = !gains_in(sample) && gains_in(large);
  const Scenario& scenario = is_enlarged ? large : sample;
  const Recipes fastest = gains_in(scenario) ? fastest_recipes(tolerable, costs, scenario) : plain_;
  Recipes chosen = retreat(tolerable, fastest, costs, scenario);
  if (!is_clearly_faster(chosen, costs, scenario)) chosen = plain_;

  const auto reason = [&](size_t op) {
    if (runnable[op].recipes.empty()) return "the architecture has no faster unit";
    if (tolerable[op].recipes.empty()) return "its error alone is above the tolerance";
    if (chosen[op] != fastest[op]) return "it gives way, to keep all errors together within the tolerance";
    return chosen[op] == "none" ? "scaling would not save time" : "it is the fastest within the tolerance";
  };
  std::string text;
  for (size_t op = 0; op < ops_.size(); ++op)
    text += fmt::format("  {}: {}, as {} (errors alone: {})\n", ops_[op].title, chosen[op], reason(op),
                        errors_text(op));
  text += fmt::format("  The error is {:.3g}, and the tolerance {}.\n", error(chosen), tolerance_);
  if (chosen == plain_) return {chosen, text};
  text += fmt::format("  The cost model predicts {:.2f} times the speed of no scaling, {}.\n",
                      costs.seconds(plain_, scenario) / costs.seconds(chosen, scenario),
                      is_enlarged ? fmt::format("with each ? at {}; the sample is too small to gain", kLargeSize)
                                  : "at the sample's sizes");
  return {chosen, text};
}

}  // namespace kernelc::codegen
