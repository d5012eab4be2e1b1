// The ways in which a target can sum products of f64, and the value of a cost on a target.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "plan/plan.hpp"

namespace kernelc::ir {

struct Method {
  std::string name;  // as the fp64 attribute spells it
  plan::Target::Unit unit;
};

// Null if the target has none of that name.
const plan::Target::Unit* unit_named(const plan::Target& target, std::string_view name);

// The value of a cost on the target's specs. The sizes must be constants.
double seconds_on(const plan::Target& target, const plan::Expression& seconds);

// The value of a cost on the target's named device, or nothing if none is named or a size is not yet known.
// A spec that the device lacks counts as 0, which makes a unit that needs it infinitely slow.
std::optional<double> known_seconds(const plan::Expression& seconds, const plan::Target& target);

}  // namespace kernelc::ir
