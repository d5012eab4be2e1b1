// Calls that a host describes, for the compiler to predict or to calibrate on.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/cost/plan_cost.hpp"

namespace kernelc::codegen {

// One call of a function, as far as its cost depends on it. See kc_sample_argument.
struct SampleCall {
  struct Argument {
    std::vector<int64_t> shape;
    int64_t integer = 0;
    bool bound = false;
    const void* values = nullptr;
  };
  std::string entry;  // empty for the only public function
  std::vector<Argument> arguments;
};

// See kc_calibration.
struct Samples : SampleCall {
  double tolerance = 0;
  plan::Target runs_on;
  std::function<double(const plan::Plan&)> measure;
};

// Throws an Error if the call doesn't fit the function's signature.
Scenario scenario_of(const SampleCall& call, const plan::Function& function);

}  // namespace kernelc::codegen
