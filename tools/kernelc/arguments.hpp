// Matching the command line's inputs to a function's arguments, and reading them.
#pragma once

#include <functional>
#include <kernelc/compiler.hpp>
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

// May make an argument in place of reading it. The word is null if the command line has no input for it.
using StandIn = std::function<std::optional<Argument>(size_t index, const std::string* word)>;

// In the function's order, each with its parameter's element type. Nothing large is read until all are matched.
std::vector<Argument> read_arguments(const Function& function, const RunCall& call, const StandIn& stand_in = {});

Argument read_argument(const kc_parameter& parameter, const std::string& word, size_t index);

// As the cost model takes them. They refer to the values of the dense arguments that have any.
std::vector<SampleArgument> samples_of(const Function& function, const std::vector<Argument>& arguments);

}  // namespace kernelc::cli
