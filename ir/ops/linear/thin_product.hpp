// Thin products, for the pass that decides how each f64 product runs.
#pragma once

#include "ir/transforms/passes.hpp"

#include "ir/ops/core/control/select.td.hpp"
#include "ir/ops/linear/gemm.td.hpp"

namespace kernelc::ir {

enum class Thinness { kNever, kSometimes, kAlways };

// Whether a kcl.thin_product can stand for the op, as far as its attributes and types tell.
Thinness thinness_of(GemmOp op, const PassOptions& options);

// For one that is always thin.
void replace_by_thin_product(GemmOp op, const PassOptions& options);

// For one that sometimes is: alternatives that are open only then.
void add_thin_alternatives(SelectOp select, GemmOp op, const PassOptions& options);

}  // namespace kernelc::ir
