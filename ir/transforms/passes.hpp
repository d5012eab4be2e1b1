// The passes. Each registers itself, beside its code:
//
//     const Registration<PassInfo> kInline({"kc-inline", "Inline every call", Stage::kSource, 100, inline_calls});
//
// docs/internals/compiler.md lists them in their order.
#pragma once

#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include <functional>
#include <memory>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

struct PassOptions {
  Defaults defaults;
  plan::Target target;
  // Whether the target's plugin has an op that programs may write, for a pass that would make one.
  std::function<bool(mlir::Operation*)> plugin_has = [](mlir::Operation* /*op*/) { return true; };
};

enum class Stage {
  kSource,  // gives the program as its author meant it, whatever the target
  kTarget,  // fits it to one target
};

struct PassInfo {
  const char* name;
  const char* description;
  Stage stage;
  int order;  // within its stage, the lowest runs first
  mlir::LogicalResult (*run)(mlir::ModuleOp, const PassOptions&);
};

// In the order in which the compiler runs them.
inline std::vector<const PassInfo*> passes_of(Stage stage) {
  std::vector<const PassInfo*> passes;
  for (const PassInfo& pass : Registration<PassInfo>::all()) {
    if (pass.stage == stage) passes.push_back(&pass);
  }
  std::ranges::sort(passes, {},
                    [](const PassInfo* pass) { return std::pair(pass->order, std::string_view(pass->name)); });
  return passes;
}

// A registered pass, for a pass manager. The entry's address is the pass's identity. The options must outlive it.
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
