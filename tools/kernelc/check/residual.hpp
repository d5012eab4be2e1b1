// Checks that judge an op's results by what they give when put back, with no reference to compare them with. They
// serve ops whose promise is a backward error.
#pragma once

#include "tools/kernelc/check/findings.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check {

// A result that the function doesn't return is unknown.
using KnownResults = std::vector<std::optional<plain::Value>>;

// What it finds holds for all of the op's results. It finds nothing where it can't tell.
using ResidualCheck = std::optional<Finding> (*)(const SourceOp& op, const plain::Values& inputs,
                                                 const KnownResults& results, Workers& workers);

// To initialise a constant with, in the ops' own file.
bool register_residual_checks(std::map<std::string, ResidualCheck> checks);

// Fills in the findings of each op whose operands are arguments or results of the function.
void check_residuals(const SourceFunction& function, const std::vector<Input>& arguments,
                     const std::vector<formats::Dense>& results, Workers& workers, std::vector<Finding>& findings);

}  // namespace kernelc::check
