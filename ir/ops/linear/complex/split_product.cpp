// Prepares complex products for kc-split-complex. A kc.conj becomes an attribute of the product that reads it, and
// a product with one real operand becomes two real ones:
//
//     %y = kc.gemm %a, %z {conj_b = true}
//
// becomes
//
//     %re = kc.gemm %a, %z_real
//     %im = kc.gemm %a, %z_imag {alpha = -1.0}
//     %y = kc.complex %re, %im
#include "ir/ops/core/complex/split.hpp"
#include "ir/ops/linear/gemm.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

// What the value is the conjugate of, if it is a kc.conj or a view of one. Null otherwise.
Value before_conj(Value value) {
  Operation* maker = value.getDefiningOp();
  if (auto conj = mlir::dyn_cast_if_present<ConjOp>(maker))
    return conj.getX().getType() == value.getType() ? conj.getX() : nullptr;
  const Value source = only_shows_operand(maker) ? before_conj(maker->getOperand(0)) : nullptr;
  if (!source) return nullptr;
  Operation* view = mlir::OpBuilder(maker).clone(*maker);
  view->setOperand(0, source);
  return view->getResult(0);
}

void fold_conjugates(Operation* op) {
  auto gemm = mlir::dyn_cast<GemmOp>(op);
  if (!gemm) return;
  mlir::Builder builder(op);
  for (const unsigned side : {0, 1}) {
    while (const Value plain = before_conj(op->getOperand(side))) {
      op->setOperand(side, plain);
      op->setAttr(side == 0 ? gemm.getConjAAttrName() : gemm.getConjBAttrName(),
                  builder.getBoolAttr(!(side == 0 ? gemm.getConjA() : gemm.getConjB())));
    }
  }
  // No recipe applies to a complex product, or to the real ones that it may become.
  gemm.setScalingAttr(enum_attribute(op->getContext(), Scaling::kNone));
}

Value split_mixed_product(ComplexSplitter& splitter, Operation* op) {
  auto gemm = mlir::dyn_cast<GemmOp>(op);
  if (!gemm || is_complex(gemm.getA()) == is_complex(gemm.getB())) return nullptr;
  const bool conjugates = is_complex(gemm.getA()) ? gemm.getConjA() : gemm.getConjB();
  const auto part = [&](bool imaginary) {
    auto product = mlir::cast<GemmOp>(splitter.on_part(op, imaginary));
    product.removeConjAAttr();
    product.removeConjBAttr();
    if (imaginary && conjugates) product.setAlphaAttr(splitter.builder.getF64FloatAttr(-gemm.getAlpha()));
    return product.getResult();
  };
  const Value real = part(false);
  return joined(splitter.builder, op->getLoc(), real, part(true));
}

const Registration<SplitRule> kGemmRule({fold_conjugates, split_mixed_product});

}  // namespace
}  // namespace kernelc::ir
