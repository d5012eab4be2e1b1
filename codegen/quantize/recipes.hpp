// Choosing recipes for the ops of a function that leave theirs open with scaling = "auto".
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "codegen/cost/plan_cost.hpp"

namespace kernelc::codegen {

// What FP8 must be predicted to gain, since it costs accuracy and the model is rough.
inline constexpr double kLeastSpeedup = 1.05;

struct OpenOp {
  std::string title;  // its location and its name
  std::string kind;   // equal for ops that are alike in types and neighbours, as in the layers of a model
  std::vector<std::string> recipes;  // those that its operands allow, besides "none"
  bool mixes_rows = false;           // its blocks span tokens, so an outlier among them can spoil the others
};

// One for each open op, in the program's order.
using Recipes = std::vector<std::string>;

// "none,block,block"
std::string recipes_text(const Recipes& recipes);
Recipes parse_recipes(const std::string& text);

// Whether there is one for each op, which allows it.
bool recipes_fit(const Recipes& recipes, std::span<const OpenOp> ops);

// Predicts a function's time under any recipes. Each combination is lowered once.
class Costs {
 public:
  using Lower = std::function<plan::Plan(const Recipes&)>;  // gives a plan that holds only this function

  Costs(const plan::Target& target, Lower lower) : target_(target), lower_(std::move(lower)) {}

  double seconds(const Recipes& recipes, const Scenario& scenario);
  const plan::Target& target() const { return target_; }

 private:
  const plan::Target& target_;
  Lower lower_;
  std::map<Recipes, plan::Expression> known_;
};

// "none", and then the op's recipes.
std::vector<std::string> choices_of(const OpenOp& op);

// Gives the recipe to each op of a kind, or of any for null, that allows it.
Recipes with_recipe(Recipes recipes, std::span<const OpenOp> ops, const std::string* kind,
                    const std::string& recipe);

// Leaves each op only the recipes that the target has a unit for.
std::vector<OpenOp> runnable_on(const plan::Target& target, std::vector<OpenOp> ops);

// The fastest combination that a search finds. Ops of one kind get one recipe.
Recipes fastest_recipes(std::span<const OpenOp> ops, Costs& costs, const Scenario& scenario);

// Against no scaling.
bool is_clearly_faster(const Recipes& recipes, Costs& costs, const Scenario& scenario);

// The one to three combinations that are worth compiling when nothing is known of the data. The first has no
// scaling.
std::vector<Recipes> versions_to_compile(std::vector<OpenOp> ops, Costs& costs);

}  // namespace kernelc::codegen
