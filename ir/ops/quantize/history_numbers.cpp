// Marks each narrow op with its place among those of its name, before any pass can widen, merge or move one. Saved
// state is bound by these numbers, so they must not depend on what the compiler does with the other ops.
//
//     %p, %ps = kc.quantize %a {scaling = "block"}
//     %q, %qs = kc.quantize %x {scaling = "delayed"}
//
// becomes
//
//     %p, %ps = kc.quantize %a {scaling = "block"} loc(fused<0>[...])
//     %q, %qs = kc.quantize %x {scaling = "delayed"} loc(fused<1>[...])
//
// The mark is part of the location, so an op that a pass makes in another's place inherits it.
#include "ir/ops/quantize/history_numbers.hpp"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/transforms/defaults.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using NumberMark = mlir::FusedLocWith<mlir::IntegerAttr>;

mlir::LogicalResult number_histories(mlir::ModuleOp module, const PassOptions& options) {
  const auto is_delayed = [&](mlir::Operation* op) {
    return scaling_or_default(op, options.defaults) == Scaling::kDelayed;
  };
  mlir::Builder builder(module.getContext());
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    std::vector<mlir::Operation*> ops;
    function.walk([&](ScaledOp op) {
      if (op.is_scaled()) ops.push_back(op);
    });
    if (llvm::none_of(ops, is_delayed)) continue;
    llvm::DenseMap<mlir::OperationName, int64_t> counts;
    for (mlir::Operation* op : ops)
      op->setLoc(builder.getFusedLoc({op->getLoc()}, builder.getI64IntegerAttr(counts[op->getName()]++)));
  }
  return mlir::success();
}

const Registration<PassInfo> kNumberHistoriesPass(
    {"kc-number-histories", "Number the narrow ops as written, for the names of delayed scaling's histories",
     Stage::kSource, 110, number_histories});

}  // namespace

int64_t HistoryNumbers::next(mlir::Operation* op) {
  const auto mark = op->getLoc()->findInstanceOf<NumberMark>();
  int64_t number = 0;
  if (mark && seen_.insert(mark.getMetadata().getInt()).second) {
    highest_mark_ = std::max(highest_mark_, mark.getMetadata().getInt());
    number = mark.getMetadata().getInt() + added_;
  } else {
    number = highest_mark_ + ++added_;
  }
  // Only an op that was moved ahead of others can have taken it.
  while (!taken_.insert(number).second) ++number;
  return number;
}

}  // namespace kernelc::ir
