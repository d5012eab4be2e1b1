// The search for fast recipes. It compares whole functions, since a quantiser's cost depends on who shares it and
// on what it fuses with.
#include "codegen/quantize/recipes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <sstream>

namespace kernelc::codegen {
namespace {

// What `?` may turn out to be, from decoding to training. Each is tried with weights bound and unbound.
constexpr std::array<int64_t, 5> kTrialSizes{8, 64, 512, 4096, 32768};
// Each version costs compile time, so there are few.
constexpr size_t kMostScaledVersions = 2;

class VersionSet {
 public:
  VersionSet(Costs& costs, Recipes plain) : costs_(costs), versions_{std::move(plain)} {
    for (const int64_t size : kTrialSizes) {
      for (const bool bound : {false, true}) scenarios_.push_back({.other_sizes = size, .all_bound = bound});
    }
  }

  const std::vector<Scenario>& scenarios() const { return scenarios_; }

  // Adds the candidate that gains most over all scenarios, if any gains clearly.
  void add_best_of(const std::set<Recipes>& candidates) {
    const auto best = std::ranges::max_element(candidates, {}, [&](const Recipes& each) { return gain(each); });
    if (gain(*best) > 0) versions_.push_back(*best);
  }

  const std::vector<Recipes>& versions() const { return versions_; }

 private:
  double speedup(const Recipes& candidate, const Scenario& scenario) {
    double least = INFINITY;
    for (const Recipes& version : versions_) least = std::min(least, costs_.seconds(version, scenario));
    return least / costs_.seconds(candidate, scenario);
  }

  double gain(const Recipes& candidate) {
    double sum = 0;
    for (const Scenario& scenario : scenarios_) {
      const double ratio = speedup(candidate, scenario);
      if (ratio >= kLeastSpeedup) sum += std::log(ratio);
    }
    return sum;
  }

  Costs& costs_;
  std::vector<Recipes> versions_;
  std::vector<Scenario> scenarios_;
};

}  // namespace

std::string recipes_text(const Recipes& recipes) { return fmt::format("{}", fmt::join(recipes, ",")); }

Recipes parse_recipes(const std::string& text) {
  Recipes recipes;
  std::istringstream list(text);
  for (std::string recipe; std::getline(list, recipe, ',');) recipes.push_back(recipe);
  return recipes;
}

bool recipes_fit(const Recipes& recipes, std::span<const OpenOp> ops) {
  return std::ranges::equal(recipes, ops, [](const std::string& recipe, const OpenOp& op) {
    return std::ranges::count(choices_of(op), recipe) > 0;
  });
}

double Costs::seconds(const Recipes& recipes, const Scenario& scenario) {
  if (!known_.contains(recipes)) {
    const plan::Plan plan = lower_(recipes);
    known_[recipes] = plan_seconds(plan.functions.at(0), plan.ops, target_);
  }
  return seconds_in(scenario, known_[recipes], target_);
}

std::vector<std::string> choices_of(const OpenOp& op) {
  std::vector<std::string> choices{"none"};
  choices.insert(choices.end(), op.recipes.begin(), op.recipes.end());
  return choices;
}

Recipes with_recipe(Recipes recipes, std::span<const OpenOp> ops, const std::string* kind,
                    const std::string& recipe) {
  for (size_t i = 0; i < ops.size(); ++i) {
    if ((kind == nullptr || ops[i].kind == *kind) && std::ranges::count(choices_of(ops[i]), recipe) > 0)
      recipes[i] = recipe;
  }
  return recipes;
}

std::vector<OpenOp> runnable_on(const plan::Target& target, std::vector<OpenOp> ops) {
  for (OpenOp& op : ops) {
    std::erase_if(op.recipes,
                  [&](const std::string& name) { return ir::unit_named(target, "scaled." + name) == nullptr; });
  }
  return ops;
}

// It starts from one recipe everywhere, because ops that share a quantiser gain only together. Each kind of op then
// tries the other recipes against that start.
Recipes fastest_recipes(std::span<const OpenOp> ops, Costs& costs, const Scenario& scenario) {
  Recipes plain(ops.size(), "none");
  std::set<std::string> names;
  std::set<std::string> kinds;
  for (const OpenOp& op : ops) {
    names.insert(op.recipes.begin(), op.recipes.end());
    kinds.insert(op.kind);
  }
  if (names.empty()) return plain;
  const auto seconds = [&](const Recipes& recipes) { return costs.seconds(recipes, scenario); };
  const auto everywhere = [&](const std::string& name) { return with_recipe(plain, ops, nullptr, name); };
  const std::string common =
      std::ranges::min(names, {}, [&](const auto& name) { return seconds(everywhere(name)); });
  const Recipes start = everywhere(common);

  // Of equal times, the first wins.
  std::vector<std::string> choices{"none", common};
  choices.insert(choices.end(), names.begin(), names.end());
  Recipes mixed = start;
  for (const std::string& kind : kinds) {
    const auto alone = [&](const std::string& name) { return seconds(with_recipe(start, ops, &kind, name)); };
    mixed = with_recipe(std::move(mixed), ops, &kind, std::ranges::min(choices, {}, alone));
  }
  return std::ranges::min({plain, mixed, start}, {}, seconds);
}

bool is_clearly_faster(const Recipes& recipes, Costs& costs, const Scenario& scenario) {
  return costs.seconds(Recipes(recipes.size(), "none"), scenario) >
         kLeastSpeedup * costs.seconds(recipes, scenario);
}

std::vector<Recipes> versions_to_compile(std::vector<OpenOp> ops, Costs& costs) {
  ops = runnable_on(costs.target(), std::move(ops));
  for (OpenOp& op : ops) {
    if (op.mixes_rows) op.recipes.clear();
  }
  const Recipes plain(ops.size(), "none");
  if (std::ranges::all_of(ops, [](const OpenOp& op) { return op.recipes.empty(); })) return {plain};
  VersionSet versions(costs, plain);
  std::set<Recipes> winners;
  for (const Scenario& scenario : versions.scenarios()) winners.insert(fastest_recipes(ops, costs, scenario));
  for (size_t count = 0; count < kMostScaledVersions; ++count) versions.add_best_of(winners);
  return versions.versions();
}

}  // namespace kernelc::codegen
