// The passes, in the order in which the compiler runs them.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include <memory>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/dialect.hpp"
#include "ir/dialect/enums.hpp"

namespace kernelc::ir {

struct PassOptions {
  Defaults defaults;
  plan::Target target;
};

// These give the program as its author meant it, whatever the target.
mlir::LogicalResult inline_calls(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult widen_to_results(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options);
// Whether widen_to_results extended the operands of this kc.gemm or kc.spmm.
bool is_widened(mlir::Operation* op);
// These fit it to the target.
mlir::LogicalResult rewrite_loops(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult choose_fp64(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult prepare_operands(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult rewrite_to_residues(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult fuse_sparse(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult rewrite_stencils(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult rewrite_to_spmv(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult rewrite_experts(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult apply_scaling(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult to_fused_exprs(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult fuse(mlir::ModuleOp module, const PassOptions& options);
mlir::LogicalResult fuse_experts(mlir::ModuleOp module, const PassOptions& options);

struct PassInfo {
  const char* name;
  const char* description;
  mlir::LogicalResult (*run)(mlir::ModuleOp, const PassOptions&);
};

inline constexpr std::array<PassInfo, 3> kSourcePasses{{
    {"kc-inline", "Inline every call, and drop private functions and unused ops", inline_calls},
    {"kc-widen", "Extend the operands of each op whose result would show their type", widen_to_results},
    {"kc-defaults", "Give each op the default fp64, accuracy and scaling where it names none", apply_defaults},
}};
inline constexpr auto kTargetPasses = std::to_array<PassInfo>({
    {"kc-loops", "Rewrite scf's loops and branches, so that they carry only tensors", rewrite_loops},
    {"kc-choose-fp64", "Turn fp64 = \"auto\" into a choice among the target's units", choose_fp64},
    {"kc-prepare-factors", "Offer ways that split a bound argument only once", prepare_operands},
    {"kc-ozaki", "Rewrite f64 products on int8 or FP8 units into residue ops", rewrite_to_residues},
    {"kc-fuse-sparse", "Fuse kc.sddmm, work on its scores, kc.softmax and kc.spmm", fuse_sparse},
    {"kc-stencils", "Give stencils an epilogue and a list of methods", rewrite_stencils},
    {"kc-spmv", "Give SpMV an epilogue and a list of methods", rewrite_to_spmv},
    {"kc-experts", "Split each dispatch, and each grouped product whose halves are used apart", rewrite_experts},
    {"kc-scaling", "Rewrite narrow products and attention, with the quantisers of their recipes", apply_scaling},
    // Passes that match source ops, or write them, go above.
    {"kc-formulas", "Rewrite element-wise ops and norms into formulas, and spell out sizes", to_fused_exprs},
    {"kc-fuse", "Merge formulas into chains, prologues and epilogues", fuse},
    {"kc-fuse-experts", "Merge a quantiser into its dispatch, and a gate into the product that it gates",
     fuse_experts},
});

// One of the above, for a pass manager. The entry's address is the pass's identity. The options must outlive it.
class ModulePass : public mlir::OperationPass<mlir::ModuleOp> {
 public:
  ModulePass(const PassInfo& info, const PassOptions& options)
      : OperationPass(mlir::TypeID::getFromOpaquePointer(&info)), info_(info), options_(options) {}

  llvm::StringRef getName() const override { return info_.name; }
  llvm::StringRef getArgument() const override { return info_.name; }
  llvm::StringRef getDescription() const override { return info_.description; }

 private:
  std::unique_ptr<mlir::Pass> clonePass() const override { return std::make_unique<ModulePass>(info_, options_); }
  void runOnOperation() override {
    if (failed(info_.run(getOperation(), options_))) signalPassFailure();
  }

  const PassInfo& info_;
  const PassOptions& options_;
};

}  // namespace kernelc::ir
