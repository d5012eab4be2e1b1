// Turns a fused expression into a struct for TranslationUnit::generated. device/epilogue/fused_expr.cuh describes
// the struct and evaluates it, and backends::ExprSlots::bind makes its arguments.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"

namespace kernelc::cuda {

// The element's type in kernels: "float", "BF16", "int32_t". An i1 is a "uint8_t" in memory.
std::string_view device_type(kc_element element);

std::string expr_source(std::string_view name, const backends::FusedExpr& expr);

// Roughly how many machine instructions one place compiles to, for deciding how far to unroll.
int code_size(const backends::FusedExpr& expr);

}  // namespace kernelc::cuda
