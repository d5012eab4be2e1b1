// Turns a program's own conditions into the checks that the compiler writes for sizes:
//
//     kc.require %fits {message = "at most 512 tokens"} : (i1) -> ()
//
// becomes
//
//     %holds = arith.index_castui %fits : i1 to index
//     kcl.require %holds "is" %one else "kc.require: at most 512 tokens"
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/attributes.hpp"
#include "ir/ops/core/control/require.td.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult rewrite_requirements(mlir::ModuleOp module, const PassOptions& /*options*/) {
  module.walk([](UserRequireOp op) {
    mlir::OpBuilder builder(op);
    const mlir::Value holds =
        mlir::arith::IndexCastUIOp::create(builder, op.getLoc(), builder.getIndexType(), op.getCondition());
    const mlir::Value one = mlir::arith::ConstantIndexOp::create(builder, op.getLoc(), 1);
    require_for(op, holds, Relation::kEqual, one, string_of(op.getMessageAttr()));
    op.erase();
  });
  return mlir::success();
}

const Registration<PassInfo> kRequirementsPass({"kc-requirements", "Turn each kc.require into a check of sizes",
                                                Stage::kSource, 140, rewrite_requirements});

}  // namespace

mlir::LogicalResult UserRequireOp::verify() {
  if (mlir::isa_and_present<mlir::StringAttr>(getMessageAttr())) return mlir::success();
  return error_at(*this) << "message must be a string";
}

void UserRequireOp::sizes(SizeRules& /*rules*/) {}

}  // namespace kernelc::ir
