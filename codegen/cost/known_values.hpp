// Follows the arguments whose values the host has given through a plan's views.
#pragma once

#include <functional>

#include "codegen/cost/plan_cost.hpp"

namespace kernelc::codegen {

class KnownValues {
 public:
  // `integer_of` evaluates a size, as the step that is being noted sees it.
  KnownValues(const plan::Function& function, const Scenario& scenario,
              std::function<int64_t(const plan::Expression&)> integer_of);

  // Call it for each step in order, before those within it. A tile is taken to be whole.
  void note(const plan::Step& step);
  // Call it after each launch. What a launch writes over is no longer known.
  void forget_outputs(const plan::Launch& launch);

  // Null if kernels make it.
  const ir::KnownOperand* find(plan::ValueId value) const;

 private:
  struct Known : ir::KnownOperand {
    std::vector<int64_t> shape;
    int64_t element_bytes = 0;
    plan::ValueId argument = 0;
  };

  // `change` turns a copy of the source into the value, or gives false if no strides can describe it.
  void derive(plan::ValueId value, plan::ValueId source, const std::function<bool(Known&)>& change);
  std::vector<int64_t> integers(const std::vector<plan::Expression>& sizes) const;

  std::function<int64_t(const plan::Expression&)> integer_of_;
  std::map<plan::ValueId, Known> known_;
};

}  // namespace kernelc::codegen
