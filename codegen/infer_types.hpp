// The types of an op's results, for front ends. See kc_infer_types.
#pragma once

#include <string>
#include <vector>

namespace kernelc::codegen {

// As kc_inference.
struct OpSketch {
  std::string name;
  std::vector<std::string> operands;
  std::string attributes;
  std::vector<std::string> results;
};

// One type to a line. Throws an Error if the op is invalid.
std::string infer_types(const OpSketch& sketch);

}  // namespace kernelc::codegen
