// Settles scaling = "auto" for the functions of one program: by the cost model alone, or by calibration.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "codegen/quantize/open_ops.hpp"
#include "codegen/sample_call.hpp"

namespace kernelc::codegen {

// "no scaling", or "block scaling for 6 ops"
std::string label_of(const Recipes& recipes);

class RecipeChooser {
 public:
  using Options = std::map<std::string, std::string>;
  // Gives a plan of this function alone.
  using Trial = std::function<plan::Plan(mlir::func::FuncOp, const Recipes&, const plan::Target&)>;

  explicit RecipeChooser(Trial trial) : trial_(std::move(trial)) {}

  // The versions of the function to compile. The one with no scaling stays, for small sizes and small workspaces.
  std::vector<Recipes> versions_of(mlir::func::FuncOp function, const plan::Target& target);

  // See Source::calibrate and Source::restore_calibration.
  std::string calibrate(mlir::func::FuncOp function, const Samples& samples, std::span<const plan::Target> targets,
                        Options& options);
  void restore_calibration(mlir::ModuleOp module, std::span<const plan::Plan> plans, Options& options);

 private:
  Costs costs_of(mlir::func::FuncOp function, const plan::Target& target);

  Trial trial_;
  std::map<std::pair<mlir::Operation*, std::string>, Recipes> calibrated_;  // by function and architecture
};

}  // namespace kernelc::codegen
