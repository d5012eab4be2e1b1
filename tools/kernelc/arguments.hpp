// Matching the command line's inputs to a function's arguments, and reading them.
#pragma once

#include <kernelc/kernelc.hpp>
#include <string>
#include <vector>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::cli {

struct Argument {
  std::string origin;
  formats::Dense tensor;
  bool bound = false;
};

formats::Dtype dtype_of(const kc_parameter& parameter);

// In the function's order, each with its parameter's element type. Nothing large is read until all are matched.
std::vector<Argument> read_arguments(const Function& function, const RunCall& call);

}  // namespace kernelc::cli
