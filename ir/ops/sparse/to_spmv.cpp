// Gives a sparse matrix times a vector an epilogue, and lists the methods worth compiling with their costs:
//
//     %y = kc.spmm %a, %x {fp64 = "native"} : (!kc.sparse<?x?xf64>, tensor<?xf64>) -> tensor<?xf64>
//
// becomes
//
//     %y = kcl.spmv %a, %x {accuracy = "standard", epilogue = "...", methods = [["native", "0"]]}
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/spmm.td.hpp"
#include "ir/transforms/fp64_methods.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

// Rows of several features are better gathered whole, which only the native kernel does.
mlir::LogicalResult rewrite_spmm(SpmmOp op, const PassOptions& options) {
  if (op.getX().getType().getRank() > 1 && !op.is_emulated()) return mlir::success();
  const auto entries_axis = static_cast<int32_t>(dense_type(op.getMatrix()).getRank());
  constexpr double kTypicalRow = 16;
  const bool is_exact = op.getAccuracy() == Accuracy::kExact;
  const mlir::ArrayAttr methods =
      methods_attribute(op, kSpmvModel, is_exact ? Fp64::kInt64 : op.getFp64(),
                        {plan::extent(0, 0), plan::extent(0, entries_axis), count_of_elements(op, 1, 1)},
                        {plan::constant(1), plan::constant(kTypicalRow)}, options.target);
  if (!methods) return mlir::failure();
  mlir::OpBuilder builder(op);
  op->replaceAllUsesWith(SpmvOp::create(builder, op.getLoc(), op->getResultTypes(), op.getOperands(),
                                        storing_epilogue(op, op.is_fp64() ? KC_ELEMENT_F64 : KC_ELEMENT_F32),
                                        builder.getStringAttr(is_exact ? "exact" : "standard"), methods));
  op.erase();
  return mlir::success();
}

mlir::LogicalResult rewrite_to_spmv(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](SpmmOp op) { return mlir::WalkResult(rewrite_spmm(op, options)); };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

const Registration<PassInfo> kSpmvPass({"kc-spmv", "Give SpMV an epilogue and a list of methods", Stage::kTarget,
                                        700, rewrite_to_spmv});

}  // namespace
}  // namespace kernelc::ir
