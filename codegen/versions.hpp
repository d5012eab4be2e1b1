// Joins several lowerings of one function into one, which takes the cheapest of them at each call.
#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace kernelc::codegen {

struct Version {
  std::string label;
  plan::Function function;
  plan::Expression seconds;
};

// The versions have one signature and launch ops of one plan. States of the same name become one.
plan::Function join_versions(std::vector<Version> versions);

}  // namespace kernelc::codegen
