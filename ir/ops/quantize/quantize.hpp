// The classes of quantize.td, and the blocks of each recipe.
#pragma once

#include "ir/ops/quantize/quantize.td.hpp"

namespace kernelc::ir {

// The blocks of a recipe that scales along the last axis.
std::vector<int64_t> blocks_along_rows(Scaling recipe, int64_t rank);
// The same for the values that share a byte of FP4 data.
std::vector<int64_t> bytes_along_rows(int64_t rank);

}  // namespace kernelc::ir
