// A plan's types as the embedding API and messages show them.
#pragma once

#include <kernelc/kernelc.h>

#include <span>
#include <string>

#include "plan/plan.hpp"

namespace kernelc::runtime {

kc_value_kind value_kind_of(kc_operand_kind kind);
DLDataType dlpack_type_of(kc_element element);
bool is_type(DLDataType type, kc_element element);

// "f32", for any DLPack type that the IR has.
std::string type_text(DLDataType type);
// "tensor<?x4xf64>"
std::string type_text(const plan::Function& function, const plan::Parameter& parameter);
// The type that the signature gives a parameter. A sparse one has the rank of its declared shape.
plan::Type declared_type(const plan::Function& function, const plan::Parameter& parameter);
// A plan's message, with the number wherever the mark stands.
std::string filled_in(std::string message, std::string_view mark, int64_t number);
// Its shape, or "5x5 with 13 entries" for a pattern.
std::string operand_text(const kc_operand& operand);
// "?x4"
std::string shape_text(std::span<const int64_t> shape);

}  // namespace kernelc::runtime
