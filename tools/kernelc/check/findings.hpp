// What --check says of each result: by its FP64 contract where it has one, and else by a plain evaluation.
#pragma once

#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {

struct Finding {
  bool holds = false;
  std::string text;
};

// A Fault if the function has an op that can't be checked.
void require_references(const SourceFunction& function);

std::vector<Finding> examine(const SourceFunction& function, const std::vector<Input>& arguments,
                             const std::vector<formats::Dense>& results, Workers& workers);

}  // namespace kernelc::check
