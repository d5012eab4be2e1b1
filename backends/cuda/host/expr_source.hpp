// Turns a formula into a struct for Unit::generated. device/epilogue/fused_expr.cuh describes the struct and
// evaluates it, and backends::FormulaSlots::bind makes its arguments.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"

namespace kernelc::cuda {

// The element's type in kernels: "float", "BF16", "int32_t". An i1 is a "uint8_t" in memory.
std::string_view device_type(kc_element element);

std::string formula_source(std::string_view name, const backends::Formula& formula);

// Roughly how many machine instructions one place compiles to, for deciding how far to unroll.
int code_size(const backends::Formula& formula);

}  // namespace kernelc::cuda
