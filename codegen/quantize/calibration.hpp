// Choosing recipes by their measured errors on sample inputs.
#pragma once

#include "codegen/quantize/recipes.hpp"

namespace kernelc::codegen {

class Calibrator {
 public:
  // Runs the function under these recipes, and gives the error of its results. The first call has "none" for all.
  using Measure = std::function<double(const Recipes&)>;

  struct Outcome {
    Recipes recipes;
    std::string explanation;  // whole lines
  };

  Calibrator(std::vector<OpenOp> ops, double tolerance, Measure measure)
      : ops_(std::move(ops)), tolerance_(tolerance), measure_(std::move(measure)) {}

  // The fastest recipes that it finds within the tolerance. Errors are measured once for all targets.
  Outcome choose(Costs& costs, const Scenario& sample);

 private:
  double error(const Recipes& recipes);
  double error_alone(size_t op, const std::string& recipe);
  double variance(size_t op, const std::string& recipe);
  Recipes retreat(std::span<const OpenOp> ops, Recipes recipes, Costs& costs, const Scenario& scenario);
  std::string errors_text(size_t op);

  std::vector<OpenOp> ops_;
  double tolerance_;
  Measure measure_;
  Recipes plain_ = Recipes(ops_.size(), "none");
  std::map<Recipes, double> errors_;
};

}  // namespace kernelc::codegen
