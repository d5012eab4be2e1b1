// Matching the command line's inputs to a function's arguments, and reading them.
#pragma once

#include <kernelc/kernelc.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tools/kernelc/commands.hpp"
#include "tools/kernelc/formats/pattern.hpp"

namespace kernelc::cli {

struct Argument {
  std::string origin;
  formats::Dense tensor;  // of a sparse argument, its values; empty for a bare pattern
  std::optional<formats::Pattern> pattern;
  bool bound = false;
};

formats::Dtype dtype_of(const kc_parameter& parameter);

// In the function's order, each with its parameter's element type. Nothing large is read until all are matched.
std::vector<Argument> read_arguments(const Function& function, const RunCall& call);

}  // namespace kernelc::cli
