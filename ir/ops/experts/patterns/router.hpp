// What the pattern of an expert layer does to its router.
#pragma once

#include "ir/ops/core/indexing/sort.td.hpp"
#include "ir/patterns/matcher.hpp"

namespace kernelc::ir {

// Replaces a kc.top_k of [tokens, experts], which picks experts, by a kc.route if that can give its weights too.
// Returns the picks, as they are afterwards.
mlir::Value find_router(Matcher& matcher, TopKOp best);

}  // namespace kernelc::ir
