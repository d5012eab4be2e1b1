// Building a kc.select, for the passes that offer the runtime a choice.
#pragma once

#include "ir/dialect/dialect.hpp"
#include "ir/interfaces/methods.hpp"

namespace kernelc::ir {

// Sizes refer to a and b as operands 0 and 1, as in the op's kc.select.
GemmSizes sizes_of(GemmOp op);

// An empty kc.select that takes over the op's uses. The op is left for the caller to copy and erase.
SelectOp select_in_place_of(GemmOp op);

// Appends an alternative that holds a copy of the op, on the method's units.
void add_alternative(SelectOp select, GemmOp op, const Method& method, const plan::Expression& seconds,
                     std::optional<int> prepared = {});

}  // namespace kernelc::ir
