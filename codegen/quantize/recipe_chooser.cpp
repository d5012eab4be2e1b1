#include "codegen/quantize/recipe_chooser.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <kernelc/kernelc.hpp>

#include "codegen/quantize/calibration.hpp"
#include "ir/dialect/attributes.hpp"

namespace kernelc::codegen {
namespace {

using mlir::func::FuncOp;

// Whether the plan has the function in just the versions that calibrating to these recipes gives.
bool has_versions_of(const plan::Plan& plan, llvm::StringRef name, const Recipes& recipes) {
  const auto function = std::ranges::find(plan.functions, name.str(), &plan::Function::name);
  if (function == plan.functions.end()) return false;
  const std::string plain = label_of({});
  const auto* select =
      function->steps.empty() ? nullptr : std::get_if<plan::Select>(&function->steps.back().action);
  if (select == nullptr || select->alternatives.empty() || select->alternatives[0].label != plain)
    return label_of(recipes) == plain;
  return select->alternatives.size() == 2 && select->alternatives[1].label == label_of(recipes);
}

}  // namespace

std::string label_of(const Recipes& recipes) {
  std::vector<std::string> parts;
  for (const ir::Scaling recipe : ir::kRecipes) {
    const std::string_view name = spelling(recipe);
    const auto count = std::ranges::count(recipes, name);
    if (count > 0) parts.push_back(fmt::format("{} scaling for {} op{}", name, count, count == 1 ? "" : "s"));
  }
  return parts.empty() ? "no scaling" : fmt::format("{}", fmt::join(parts, " and "));
}

Costs RecipeChooser::costs_of(FuncOp function, const plan::Target& target) {
  return {target, [this, function, &target](const Recipes& recipes) { return trial_(function, recipes, target); }};
}

std::vector<Recipes> RecipeChooser::versions_of(FuncOp function, const plan::Target& target) {
  const auto found = calibrated_.find({function, target.architecture});
  Costs costs = costs_of(function, target);
  if (found == calibrated_.end()) return versions_to_compile(open_ops(function), costs);
  std::vector<Recipes> versions{Recipes(found->second.size(), "none")};
  if (found->second != versions[0]) versions.push_back(found->second);
  return versions;
}

std::string RecipeChooser::calibrate(FuncOp function, const Samples& samples, std::span<const plan::Target> targets,
                                     Options& options) {
  const auto trial = [&](const Recipes& recipes) { return trial_(function, recipes, samples.runs_on); };
  const std::vector<OpenOp> ops = open_ops(function);
  const Scenario scenario = scenario_of(samples, trial(Recipes(ops.size(), "none")).functions[0]);
  Calibrator calibrator(ops, samples.tolerance,
                        [&](const Recipes& recipes) { return samples.measure(trial(recipes)); });
  std::string text;
  for (const plan::Target& target : targets) {
    Costs costs = costs_of(function, target);
    auto [recipes, explanation] = calibrator.choose(costs, scenario);
    text += fmt::format("@{} on {}:\n{}", function.getName().str(), target.architecture, explanation);
    options["recipes." + target.architecture] = recipes_text(recipes);
    calibrated_[{function, target.architecture}] = std::move(recipes);
  }
  options["tolerance"] = fmt::to_string(samples.tolerance);
  options["calibrated." + function.getName().str()] = "true";
  return text;
}

void RecipeChooser::restore_calibration(mlir::ModuleOp module, std::span<const plan::Plan> plans,
                                        Options& options) {
  if (!options.contains("tolerance")) return;
  const auto recipes_of = [&](const plan::Plan& plan) {
    return parse_recipes(options["recipes." + plan.architecture]);
  };
  const auto key_of = [](FuncOp function) { return "calibrated." + function.getName().str(); };
  std::vector<FuncOp> functions;
  llvm::append_range(functions, module.getOps<FuncOp>());
  const auto keep_those = [&](const auto& matches) {
    std::erase_if(functions, [&](FuncOp function) {
      return !llvm::all_of(plans, [&](const plan::Plan& plan) { return matches(function, plan); });
    });
  };
  const bool is_named =
      llvm::any_of(functions, [&](FuncOp function) { return options.contains(key_of(function)); });
  keep_those([&](FuncOp function, const plan::Plan& plan) {
    return (!is_named || options.contains(key_of(function))) &&
           recipes_fit(without_widened(function, recipes_of(plan)), open_ops(function));
  });
  // Format 1 doesn't name the function. Any that was stored in the calibrated versions keeps them.
  if (!is_named && functions.size() > 1) {
    keep_those([&](FuncOp function, const plan::Plan& plan) {
      return has_versions_of(plan, function.getName(), recipes_of(plan));
    });
  }
  if (functions.empty()) {
    throw Error(KC_ERROR_UNSUPPORTED,
                "the calibrated recipes fit none of its functions; use `kernelc compile --calibrate` on source.ir");
  }
  for (const FuncOp function : functions) {
    options[key_of(function)] = "true";
    for (const plan::Plan& plan : plans)
      calibrated_[{function, plan.architecture}] = without_widened(function, recipes_of(plan));
  }
  for (const plan::Plan& plan : plans)
    options["recipes." + plan.architecture] = recipes_text(without_widened(functions.front(), recipes_of(plan)));
}

}  // namespace kernelc::codegen
