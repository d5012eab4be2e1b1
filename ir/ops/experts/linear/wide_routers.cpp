// Keeps the default `scaling` from the product of a router that is written in pieces, since an error there would
// send tokens to other experts:
//
//     %logits = kc.gemm %x, %w
//     %best, %picks = kc.top_k (kc.softmax %logits) {k = 2}
//     %y = kc.grouped_gemm %rows, %experts, (offsets that are counted from %picks)
//
// becomes the same, but for
//
//     %logits = kc.gemm %x, %w {scaling = "none"}
//
// A program that uses kc.route or kc.dispatch says that itself.
#include <llvm/ADT/SetVector.h>

#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/indexing/scatter.td.hpp"
#include "ir/ops/core/indexing/sort.td.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/experts/dispatch.td.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/experts/route.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/patterns/matcher.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kMostPieces = 128;

// The first ops of this class on the way back from a tensor, which leads through those that pass the test.
template <class Op>
std::vector<Op> nearest(Value from, bool (*is_on_the_way)(Operation*)) {
  std::vector<Op> found;
  llvm::SetVector<Operation*> reached;
  const auto reach = [&](Value value) {
    if (is_tensor(value) && value.getDefiningOp() != nullptr) reached.insert(value.getDefiningOp());
  };
  reach(from);
  for (size_t next = 0; next < std::min(reached.size(), kMostPieces); ++next) {
    Operation* op = reached[next];
    if (mlir::isa<Op>(op)) {
      found.push_back(mlir::cast<Op>(op));
    } else if (is_on_the_way(op)) {
      for (mlir::OpOperand& use : op->getOpOperands()) {
        if (!reads_only_shape(use)) reach(use.get());
      }
    }
  }
  return found;
}

bool may_count_picks(Operation* op) { return !mlir::isa<DispatchOp, RouteOp, MatrixProductOp>(op); }

bool may_make_scores(Operation* op) {
  return is_element_op(op) || repeats_operand(op) || mlir::isa<SoftmaxOp, ScatterElementsOp>(op);
}

mlir::LogicalResult keep_routers_wide(mlir::ModuleOp module, const PassOptions& /*options*/) {
  module.walk([](GroupedGemmOp experts) {
    for (TopKOp best : nearest<TopKOp>(experts.getOffsets(), may_count_picks)) {
      for (Operation* product : nearest<MatrixProductOp>(best.getX(), may_make_scores)) {
        if (!product->hasAttr("scaling") && holds_narrow_floats(product->getResult(0)))
          product->setAttr("scaling", enum_attribute(product->getContext(), Scaling::kNone));
      }
    }
  });
  return mlir::success();
}

const Registration<PassInfo> kWideRoutersPass(
    {"kc-wide-routers", "Keep the default scaling from the products of routers that are written in pieces",
     Stage::kSource, 290, keep_routers_wide});

}  // namespace
}  // namespace kernelc::ir
