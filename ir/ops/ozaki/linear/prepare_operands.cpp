// Offers, for a product by residues whose operand is an argument, a way that splits the operand only once. The
// runtime takes it when the host has bound that argument. If %w is an argument,
//
//     %y = kc.gemm %x, %w {fp64 = "int8"}
//
// becomes
//
//     %y = kcl.select %x, %w {
//       kcl.alternative "int8" seconds "..." { ... }
//       kcl.alternative "int8 with b prepared" seconds "..." attributes {prepared = 1} { ... }
//     }
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/ops/ozaki/linear/alternatives.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

void offer(GemmOp op, const Method& method) {
  // A region's argument may be another part of a bound tensor each time.
  const auto is_argument = [&](int side) {
    const auto argument = mlir::dyn_cast<mlir::BlockArgument>(op->getOperand(side));
    return argument && mlir::isa<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  };
  if (!is_argument(0) && !is_argument(1)) return;
  GemmProblem sizes = problem_of(op);
  auto select = op->getParentOfType<SelectOp>();
  const bool stands_alone = !select;
  if (stands_alone) {
    select = select_in_place_of(op);
    add_alternative(select, op, method, gemm_seconds(method, sizes));
  }
  for (const int side : {0, 1}) {
    sizes.prepared = side;
    if (is_argument(side)) add_alternative(select, op, method, gemm_seconds(method, sizes), side);
  }
  if (stands_alone) op.erase();
}

mlir::LogicalResult prepare_operands(mlir::ModuleOp module, const PassOptions& options) {
  // Gathered first, so that the copies are not visited.
  std::vector<GemmOp> ops;
  module.walk([&](GemmOp op) {
    if (is_on_residues(op)) ops.push_back(op);
  });
  for (const GemmOp op : ops) {
    const std::vector<Method> methods = methods_for(op, options.target);
    if (methods.empty()) return mlir::failure();
    offer(op, methods.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kPrepareOperandsPass({"kc-prepare-operands",
                                                   "Offer ways that split a bound argument only once",
                                                   Stage::kTarget, 300, prepare_operands});

}  // namespace
}  // namespace kernelc::ir
