// The programs that `kernelc check-plugin` runs: every .ir file in ops/<family>/, which the build embeds. A program
// starts with a line for each of its cases, which gives the case's name and then an input for each argument:
//
//     // case gather of rows: 20x33 71:0..19 =2.5
//
//     20x33       normal values. A sparse matrix keeps the large ones, and integers are their doubled magnitudes
//     71:0..19    integers from 0 to 19, each as likely, for an argument of any type
//     =2.5        that number, for a scalar or a tensor of rank 0
//
// Choose sizes that are no multiple of a likely tile, and let the larger ones span more than one.
#pragma once

#include <kernelc/kernelc.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/kernelc/check/findings.hpp"

namespace kernelc::conformance {

struct TestProgram {
  std::string_view file;
  std::string_view source;
};

struct Case {
  std::string name;
  std::vector<std::string> inputs;
};

std::span<const TestProgram> test_programs();

// Throws if the program has none.
std::vector<Case> cases_of(const TestProgram& program);

std::vector<check::Input> make_inputs(const Function& function, const Case& trial);

}  // namespace kernelc::conformance
