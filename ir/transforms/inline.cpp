// Inlines every call, so that each public function stands alone, and drops private functions and unused ops:
//
//     func.func private @twice(%a: f32) -> f32 { %s = arith.addf %a, %a : f32  return %s : f32 }
//     %y = func.call @twice(%x) : (f32) -> f32
//
// becomes
//
//     %y = arith.addf %x, %x : f32
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/IRMapping.h>

#include "ir/dialect/locations.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::func::CallOp;
using mlir::func::FuncOp;

constexpr size_t kDeepestCall = 64;
// Each level of calls can double a program.
constexpr size_t kMostInlinedOps = 100000;

class Inliner {
 public:
  explicit Inliner(mlir::ModuleOp module) : symbols_(module) {}

  mlir::LogicalResult flatten(FuncOp function) {
    std::vector<CallOp> calls;
    function.walk([&](CallOp call) { calls.push_back(call); });
    callers_.push_back(function);
    const bool done = llvm::all_of(calls, [&](CallOp call) { return succeeded(expand(call)); });
    callers_.pop_back();
    return mlir::success(done);
  }

 private:
  mlir::LogicalResult expand(CallOp call) {
    auto callee = symbols_.lookup<FuncOp>(call.getCallee());
    if (!callee || callee.isExternal()) return error_at(call) << "@" << call.getCallee() << " has no body";
    if (llvm::is_contained(callers_, callee)) {
      return error_at(call) << "@" << call.getCallee() << " is recursive, and calls are inlined";
    }
    if (callers_.size() > kDeepestCall) return error_at(call) << "calls nest more than " << kDeepestCall << " deep";
    if (failed(flatten(callee))) return mlir::failure();
    callee.getBody().walk([&](mlir::Operation*) { ++inlined_ops_; });
    if (inlined_ops_ > kMostInlinedOps)
      return error_at(call) << "calls expand to more than " << kMostInlinedOps << " ops";

    mlir::IRMapping values;
    values.map(callee.getArguments(), call.getOperands());
    mlir::OpBuilder builder(call);
    for (mlir::Operation& op : callee.front().without_terminator()) {
      builder.clone(op, values)->walk([&](mlir::Operation* copy) {
        copy->setLoc(inlined_at(copy->getLoc(), call.getLoc()));
      });
    }
    for (auto [result, returned] : llvm::zip(call.getResults(), callee.front().back().getOperands())) {
      result.replaceAllUsesWith(values.lookup(returned));
    }
    call.erase();
    return mlir::success();
  }

  mlir::SymbolTable symbols_;
  std::vector<FuncOp> callers_;
  size_t inlined_ops_ = 0;
};

mlir::LogicalResult inline_calls(mlir::ModuleOp module, const PassOptions& /*options*/) {
  Inliner inliner(module);
  for (FuncOp function : module.getOps<FuncOp>()) {
    if (!function.isPublic()) continue;
    if (failed(inliner.flatten(function))) return mlir::failure();
    drop_unused_ops(function.front());
  }
  for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>())) {
    if (!function.isPublic()) function.erase();
  }
  return mlir::success();
}

const Registration<PassInfo> kInlinePass({"kc-inline",
                                          "Inline every call, and drop private functions and unused ops",
                                          Stage::kSource, 100, inline_calls});

}  // namespace
}  // namespace kernelc::ir
