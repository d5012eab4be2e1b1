// Costs as the IR spells them: "launch + max(2 * dim(0, 1) / fp64, 8 / bandwidth)".
// A name is a spec of the device, and dim(i, axis) is a size of operand i.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plan/expression.hpp"

namespace kernelc::ir {

// An extent's value is an operand's number. A cost has no origins.
std::string print_cost(const plan::Expression& expression);

// Gives back exactly what was printed, or nothing if the text does not parse.
std::optional<plan::Expression> parse_cost(std::string_view text);

}  // namespace kernelc::ir
