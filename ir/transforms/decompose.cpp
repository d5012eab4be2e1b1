// Replaces ops by their decompositions. An op's size rules stay behind as checks, under its own name:
//
//     %y = kc.composite %x, %w : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
//
// becomes
//
//     kcl.require %x_size "is" %w_size else "kc.composite: ..."
//     %y = arith.mulf %x, %w : tensor<?xf32>
//
// kc-decompose does so for each op that has no other way to run. kc-decompose-unsupported does it where a target's
// plugin lacks the op and has its pieces, as codegen/support.cpp has found out.
#include "ir/transforms/decompose.hpp"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/IRMapping.h>

#include <stdexcept>

#include "ir/dialect/locations.hpp"
#include "ir/interfaces/op_interfaces.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

// Whether it did anything.
bool replace_all(mlir::ModuleOp module, bool (*is_wanted)(Operation*), void (*replace)(Operation*)) {
  bool has_replaced = false;
  // Pieces may have pieces of their own, which the next round finds.
  for (std::vector<Operation*> ops;; ops.clear()) {
    module.walk([&](Operation* op) {
      if (is_wanted(op)) ops.push_back(op);
    });
    if (ops.empty()) return has_replaced;
    llvm::for_each(ops, replace);
    has_replaced = true;
  }
}

bool try_decompose(Operation* op) {
  return replace_by_pieces(
      op, [&](mlir::OpBuilder& builder) { return mlir::cast<DecomposableOp>(op).decompose(builder); });
}

void decompose(Operation* op) {
  if (!try_decompose(op))
    throw std::logic_error(source_name(op) + " has no way to run but by its pieces, and gave none");
}

bool is_composite(Operation* op) {
  return mlir::isa<DecomposableOp>(op) && !mlir::isa<LowerableOp, FusibleOp>(op) && !op->hasTrait<HasHandler>();
}

const Decomposition* decomposition_of(Operation* op) {
  return mlir::OpaqueLoc::getUnderlyingLocationOrNull<const Decomposition*>(op->getLoc());
}

void inline_pieces(Operation* op) {
  const Decomposition& decomposition = *decomposition_of(op);
  mlir::emitRemark(op->getLoc()) << decomposition.reason << "; its decomposition runs there in its place";
  FuncOp pieces = *decomposition.pieces.get().getOps<FuncOp>().begin();
  mlir::IRMapping values;
  values.map(pieces.getArguments(), op->getOperands());
  mlir::OpBuilder builder(op);
  for (Operation& piece : pieces.front().without_terminator()) builder.clone(piece, values);
  for (auto [result, returned] : llvm::zip_equal(op->getResults(), pieces.front().back().getOperands()))
    result.replaceAllUsesWith(values.lookup(returned));
  op->erase();
}

mlir::LogicalResult replace_and_clean(mlir::ModuleOp module, bool (*is_wanted)(Operation*),
                                      void (*replace)(Operation*)) {
  if (!replace_all(module, is_wanted, replace)) return mlir::success();
  for (FuncOp function : module.getOps<FuncOp>()) drop_unused_ops(function.front());
  return mlir::success();
}

mlir::LogicalResult decompose_composites(mlir::ModuleOp module, const PassOptions& /*options*/) {
  return replace_and_clean(module, is_composite, decompose);
}

mlir::LogicalResult decompose_unsupported(mlir::ModuleOp module, const PassOptions& /*options*/) {
  return replace_and_clean(module, [](Operation* op) { return decomposition_of(op) != nullptr; }, inline_pieces);
}

// The pieces are widened, and get their defaults, as if the program had written them.
const Registration<PassInfo> kDecomposePass({"kc-decompose", "Replace each composite op by its pieces",
                                             Stage::kSource, 150, decompose_composites});
const Registration<PassInfo> kDecomposeUnsupportedPass(
    {"kc-decompose-unsupported", "Replace each op that the plugin lacks by pieces that it has", Stage::kTarget, 10,
     decompose_unsupported});

}  // namespace

bool replace_by_pieces(Operation* op, llvm::function_ref<llvm::SmallVector<Value>(mlir::OpBuilder&)> build) {
  op->setLoc(location_of_pieces(op));
  if (mlir::isa<SizedOp>(op)) require_size_rules(op);
  mlir::OpBuilder builder(op);
  const llvm::SmallVector<Value> replacements = build(builder);
  if (replacements.empty()) return false;
  for (auto [result, built] : llvm::zip_equal(op->getResults(), replacements)) {
    const bool is_same = built.getType() == result.getType();
    result.replaceAllUsesWith(
        is_same ? built : mlir::tensor::CastOp::create(builder, op->getLoc(), result.getType(), built));
  }
  op->erase();
  return true;
}

mlir::OwningOpRef<mlir::ModuleOp> outline_pieces(Operation* op) {
  const mlir::Location place = noting_decomposition(op);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(place);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  auto function = FuncOp::create(builder, place, "pieces",
                                 builder.getFunctionType(op->getOperandTypes(), op->getResultTypes()));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  mlir::IRMapping values;
  for (const auto [operand, argument] : llvm::zip(op->getOperands(), function.getArguments())) {
    Operation* maker = operand.getDefiningOp();
    if (maker != nullptr && maker->hasTrait<mlir::OpTrait::ConstantLike>()) {
      builder.clone(*maker, values)->setLoc(place);
    } else {
      values.map(operand, argument);
    }
  }
  Operation* copy = builder.clone(*op, values);
  copy->setLoc(place);
  mlir::func::ReturnOp::create(builder, place, copy->getResults());
  if (!try_decompose(copy)) return nullptr;
  return module;
}

void set_decomposition(Operation* op, const Decomposition* decomposition) {
  set_cpu_fallback(op, nullptr);
  op->setLoc(mlir::OpaqueLoc::get(decomposition, op->getLoc()));
}

}  // namespace kernelc::ir
