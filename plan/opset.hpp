// Which version of the plugin ABI an op needs. A plugin is sent nothing newer than the opset that it declares.
#pragma once

#include <optional>
#include <string>

#include "plan/plan.hpp"

namespace kernelc::plan {

// "WHAT needs opset 1, and the plugin declares 0", or nothing if `since` is within the opset.
std::optional<std::string> why_newer(std::string_view what, uint32_t since, uint32_t opset);

// Looks only at the operands' element types, so it serves for source ops too.
std::optional<std::string> why_types_are_newer(const Op& op, uint32_t opset);

// Looks at all of a plan's op: its name, attributes, enum values, opcodes and element types. What this release
// doesn't know counts as belonging to the next one.
std::optional<std::string> why_op_is_newer(const Op& op, uint32_t opset);

// Leaves out newer attributes that have their defaults. Then gives the CPU plugin each op that is still newer than
// the opset, and the ops that share an opaque value with one.
void fit_to_opset(Plan& plan, uint32_t opset);

}  // namespace kernelc::plan
