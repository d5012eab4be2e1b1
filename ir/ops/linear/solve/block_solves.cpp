// Rewrites each dense solve into ops whose region is the product that does nearly all of their work:
//
//     %l, %status = kc.cholesky %a {fp64 = "auto"}
//
// becomes
//
//     %l, %status = kcl.blocked_cholesky %a {lower = true, zero_other = true, checked = false} {
//     ^bb0(%left, %right, %c):
//       %updated = kc.gemm %left, %right, %c {alpha = -1.0, trans_b = true, triangle = "lower", fp64 = "auto"}
//       kcl.yield %updated
//     }
#include <llvm/ADT/TypeSwitch.h>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/locations.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/ops/core/control/select.td.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/linear/solve/blocked.td.hpp"
#include "ir/ops/linear/solve/solves.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using Flags = std::initializer_list<std::pair<llvm::StringRef, bool>>;

// c + alpha · a · bᵀ.
struct Update {
  double alpha = -1;
  bool conj_a = false;
  bool conj_b = false;
  bool is_lower_only = false;
};

// A triangular matrix, as kc.triangular_solve's attributes describe it.
struct Triangular {
  Value a;
  bool lower = false;
  bool trans = false;
  bool conj = false;
  bool unit_diagonal = false;
  bool on_right = false;
};

template <class Op>
Triangular triangular_of(Op op) {
  return {op.getA(),     op.getLower(),        op.getTransA(),
          op.getConjA(), op.getUnitDiagonal(), op.getSide() == SolveSide::kRight};
}

class SolveRewriter {
 public:
  explicit SolveRewriter(Operation* op) : op_(op), builder_(op) {
    const CpuFallback* cpu_fallback = cpu_fallback_of(op);
    op->setLoc(location_of_pieces(op));
    set_cpu_fallback(op, cpu_fallback);
  }

  template <class Op>
  void rewrite(Op op) {
    require_size_rules(op);
    op->replaceAllUsesWith(blocked(op));
    op.erase();
  }

 private:
  Operation* blocked(TriangularSolveOp op) { return solve(triangular_of(op), op.getB()); }
  Operation* blocked(TriangularMultiplyOp op) { return apply(triangular_of(op), op.getB(), /*solves=*/false); }

  Operation* blocked(CholeskyOp op) {
    return with_update(make<BlockedCholeskyOp>(op.getA(), {{"lower", op.getLower()},
                                                           {"zero_other", op.getOther() == OtherTriangle::kZero},
                                                           {"checked", !is_live(op.getStatus())}}),
                       {.conj_b = true, .is_lower_only = true});
  }

  Operation* blocked(LuOp op) {
    return with_update(make<BlockedLuOp>(op.getA(), {{"checked", !is_live(op.getStatus())}}), {});
  }

  Operation* blocked(CholeskySolveOp op) {
    const Triangular factor{op.getFactor(), op.getLower()};
    const Triangular adjoint{op.getFactor(), op.getLower(), /*trans=*/true, /*conj=*/true};
    const Value halfway = solve(op.getLower() ? factor : adjoint, op.getB())->getResult(0);
    return solve(op.getLower() ? adjoint : factor, halfway);
  }

  Operation* blocked(LuSolveOp op) {
    const Triangular lower{op.getLu(), /*lower=*/true, op.getTransA(), op.getConjA(), /*unit_diagonal=*/true};
    const Triangular upper{op.getLu(), /*lower=*/false, op.getTransA(), op.getConjA()};
    const auto swap = [&](Value x) {
      return make<SwapRowsOp>({x, op.getPivots()}, {{"backward", op.getTransA()}});
    };
    if (op.getTransA()) return swap(solve(lower, solve(upper, op.getB())->getResult(0))->getResult(0));
    return solve(upper, solve(lower, swap(op.getB())->getResult(0))->getResult(0));
  }

  Operation* solve(const Triangular& matrix, Value b) { return apply(matrix, b, /*solves=*/true); }

  // x · a = b is aᵀ · xᵀ = bᵀ.
  Operation* apply(const Triangular& matrix, Value b, bool solves) {
    const bool is_transposed = matrix.trans != matrix.on_right;
    return with_update(make<BlockedTriangularOp>({matrix.a, b}, {{"solve", solves},
                                                                 {"lower", matrix.lower != is_transposed},
                                                                 {"conj", matrix.conj && is_complex(b)},
                                                                 {"unit_diagonal", matrix.unit_diagonal},
                                                                 {"trans_a", is_transposed},
                                                                 {"trans_b", matrix.on_right}}),
                       {.alpha = solves ? -1.0 : 1.0, .conj_a = matrix.conj});
  }

  template <class Op>
  Operation* make(mlir::ValueRange operands, Flags flags) {
    mlir::NamedAttrList attributes;
    for (const auto& [name, is_set] : flags) attributes.set(name, builder_.getBoolAttr(is_set));
    return Op::create(builder_, op_->getLoc(), op_->getResultTypes(), operands, attributes.getAttrs());
  }

  mlir::NamedAttrList attributes_of(const Update& update) {
    mlir::NamedAttrList attributes;
    attributes.set("alpha", builder_.getF64FloatAttr(update.alpha));
    attributes.set("trans_b", builder_.getBoolAttr(true));
    attributes.set("scaling", enum_attribute(op_->getContext(), Scaling::kNone));
    if (update.is_lower_only) attributes.set("triangle", builder_.getStringAttr("lower"));
    if (is_complex(op_->getOperand(0))) {
      attributes.set("conj_a", builder_.getBoolAttr(update.conj_a));
      attributes.set("conj_b", builder_.getBoolAttr(update.conj_b));
    }
    for (const llvm::StringRef name : {"accuracy", "bits", "fp64"}) {
      if (const mlir::Attribute given = op_->getAttr(name)) attributes.set(name, given);
    }
    return attributes;
  }

  Operation* with_update(Operation* blocked, const Update& update) {
    constexpr int64_t kAny = mlir::ShapedType::kDynamic;
    const mlir::Location place = op_->getLoc();
    const mlir::Type type = tensor_type(op_->getOperand(0)).clone({kAny, kAny, kAny});
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    mlir::Block* body = builder_.createBlock(&blocked->getRegion(0), {}, {type, type, type}, {place, place, place});
    auto product = GemmOp::create(builder_, place, type, body->getArguments(), attributes_of(update).getAttrs());
    YieldOp::create(builder_, place, product->getResults());
    return blocked;
  }

  Operation* op_;
  mlir::OpBuilder builder_;
};

mlir::LogicalResult block_solves(mlir::ModuleOp module, const PassOptions& /*options*/) {
  module.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case<TriangularSolveOp, TriangularMultiplyOp, CholeskyOp, LuOp, CholeskySolveOp, LuSolveOp>(
            [](auto solve) { SolveRewriter(solve).rewrite(solve); });
  });
  return mlir::success();
}

const Registration<PassInfo> kBlockSolvesPass({"kc-block-solves",
                                               "Rewrite dense solves into recursions onto matrix products",
                                               Stage::kTarget, 180, block_solves});

}  // namespace
}  // namespace kernelc::ir
