// Building a kcl.select, for the passes that offer the runtime a choice.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include "ir/ops/core/control/select.td.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/ozaki/linear/cost.hpp"

namespace kernelc::ir {

inline bool is_on_residues(GemmOp op) { return op.getFp64() == Fp64::kInt8 || op.getFp64() == Fp64::kFp8; }

// Marks a product whose residues were the cost model's choice and not the user's, so that a sample may skip them.
inline constexpr llvm::StringLiteral kSampledMark = "kcl.sampled";

// Sizes refer to a and b as operands 0 and 1, as in the op's kcl.select.
GemmProblem problem_of(GemmOp op);

// The methods that an f64 op's attributes allow, where it runs. If there are none, it emits an error that says why.
std::vector<Method> methods_for(GemmOp op, const plan::Target& usual);

// Visits each kc.gemm, until a visit fails. A visit may replace its op.
inline mlir::LogicalResult for_each_gemm(mlir::ModuleOp module,
                                         llvm::function_ref<mlir::LogicalResult(GemmOp)> visit) {
  return mlir::failure(module.walk([&](GemmOp op) { return mlir::WalkResult(visit(op)); }).wasInterrupted());
}

// An empty kcl.select that takes over the op's uses. The op is left for the caller to copy and erase.
SelectOp select_in_place_of(GemmOp op);

// Appends an alternative that holds a copy of the op, on the method's units.
void add_alternative(SelectOp select, GemmOp op, const Method& method, const plan::Expression& seconds,
                     std::optional<int> prepared = {});

}  // namespace kernelc::ir
