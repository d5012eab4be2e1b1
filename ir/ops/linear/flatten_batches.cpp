// Rewrites each kc.gemm of vectors, or of batches that are broadcast or have several axes, as one of matrices or of
// one batch of them. Batch axes that only a has, just before its rows, become more rows, so b is read once:
//
//     %y = kc.gemm %x, %w : (tensor<4x?x64xf32>, tensor<64x32xf32>) -> tensor<4x?x32xf32>
//
// becomes
//
//     %rows = kcl.reshape_to %x, %count : (tensor<4x?x64xf32>, index) -> tensor<?x64xf32>
//     %flat = kc.gemm %rows, %w : (tensor<?x64xf32>, tensor<64x32xf32>) -> tensor<?x32xf32>
//     %y = kcl.reshape_to %flat, %m : (tensor<?x32xf32>, index) -> tensor<4x?x32xf32>
//
// Afterwards an operand has rank 2 or 3. Only a narrow product may have one matrix that a whole batch shares, which
// is then scaled to FP8 only once. An f64 or complex product gets a view that repeats it.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/transforms/decompose.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::OpFoldResult;
using mlir::Value;
using Dims = llvm::SmallVector<OpFoldResult>;
using DimsRef = llvm::ArrayRef<OpFoldResult>;

bool is_unit(OpFoldResult size) { return mlir::isa<mlir::Attribute>(size) && mlir::getConstantIntValue(size) == 1; }

Dims joined(DimsRef first, DimsRef second) {
  return llvm::to_vector(llvm::concat<const OpFoldResult>(first, second));
}

bool is_flat(GemmOp op) {
  const mlir::RankedTensorType a = op.getA().getType();
  const mlir::RankedTensorType b = op.getB().getType();
  return a.getRank() == b.getRank() &&
         (a.getRank() == 2 || (a.getRank() == 3 && (a.getDimSize(0) == 1) == (b.getDimSize(0) == 1)));
}

class Flattener {
 public:
  Flattener(GemmOp op, mlir::OpBuilder& builder) : op_(op), builder_(builder), one_(builder.getIndexAttr(1)) {}

  Value product() {
    Operand a = operand(op_.getA());
    Operand b = operand(op_.getB());
    const bool trans_a = op_.getTransA() && !a.is_vector();
    const bool trans_b = op_.getTransB() || b.is_vector();
    const OpFoldResult columns = b.matrix[trans_b ? 0 : 1];
    Dims batch;
    for (const auto [of_a, of_b] : llvm::zip(a.batch, b.batch)) batch.push_back(is_unit(of_a) ? of_b : of_a);
    Dims result = batch;
    if (!a.is_vector()) result.push_back(a.matrix[trans_a ? 1 : 0]);
    if (!b.is_vector()) result.push_back(columns);

    // A reshape would hide an operand's scales from the product, and each matrix has a triangle of its own.
    const bool stacks = !trans_a && !comes_with_scales(a.value) && op_.getTriangle() == Triangle::kFull;
    size_t kept = batch.size();
    while (stacks && kept > 0 && is_unit(b.batch[kept - 1])) --kept;
    a.matrix[0] = times(joined(DimsRef(a.batch).drop_front(kept), a.matrix[0]));
    batch.truncate(kept);
    Value left = flattened(a, batch);
    Value right = flattened(b, batch);
    Dims flat{a.matrix[trans_a ? 1 : 0], columns};
    if (std::max(tensor_type(left).getRank(), tensor_type(right).getRank()) == 3) {
      flat.insert(flat.begin(), times(batch));
      if (!op_.is_scaled() && is_shared(a, batch)) left = view<BroadcastToOp>(left, joined(flat[0], a.matrix));
      if (!op_.is_scaled() && is_shared(b, batch)) right = view<BroadcastToOp>(right, joined(flat[0], b.matrix));
    }

    auto gemm = mlir::cast<GemmOp>(op_->clone());
    gemm.getAMutable().assign(left);
    gemm.getBMutable().assign(right);
    if (op_.getC()) gemm.getCMutable().assign(reshaped(op_.getC(), result, flat));
    gemm->setAttr(gemm.getTransAAttrName(), builder_.getBoolAttr(trans_a));
    gemm->setAttr(gemm.getTransBAttrName(), builder_.getBoolAttr(trans_b));
    gemm->getResult(0).setType(op_.getType().clone(mlir::decomposeMixedValues(flat).first));
    return reshaped(builder_.insert(gemm)->getResult(0), flat, result);
  }

 private:
  struct Operand {
    Value value;
    Dims sizes;
    Dims batch;   // with leading 1s, so that both operands have as many
    Dims matrix;  // a vector is one row

    bool is_vector() const { return sizes.size() == 1; }
  };

  Operand operand(Value value) {
    Operand parts{value};
    for (const auto [axis, size] : llvm::enumerate(tensor_type(value).getShape())) {
      parts.sizes.push_back(
          mlir::ShapedType::isDynamic(size)
              ? mlir::tensor::DimOp::create(builder_, op_.getLoc(), value, static_cast<int64_t>(axis)).getResult()
              : OpFoldResult(builder_.getIndexAttr(size)));
    }
    const auto rank = std::max<size_t>({2, static_cast<size_t>(op_.getA().getType().getRank()),
                                        static_cast<size_t>(op_.getB().getType().getRank())});
    const Dims padded = joined(Dims(rank - parts.sizes.size(), one_), parts.sizes);
    parts.batch.assign(padded.begin(), padded.end() - 2);
    parts.matrix.assign(padded.end() - 2, padded.end());
    return parts;
  }

  static bool is_shared(const Operand& x, DimsRef batch) {
    return llvm::all_of(DimsRef(x.batch).take_front(batch.size()), is_unit);
  }

  // As one matrix if the whole batch shares it, and else with one batch axis.
  Value flattened(const Operand& x, DimsRef batch) {
    if (is_shared(x, batch))
      return x.sizes.size() == 3 && comes_with_scales(x.value) ? x.value : reshaped(x.value, x.sizes, x.matrix);
    Dims own(DimsRef(x.batch).take_front(batch.size()));
    bool repeats = false;
    for (auto [size, wanted] : llvm::zip(own, batch)) {
      if (!is_unit(size) || is_unit(wanted)) continue;
      size = wanted;
      repeats = true;
    }
    const Dims sizes =
        joined(joined(own, DimsRef(x.batch).drop_front(batch.size())), DimsRef(x.sizes).take_back(2));
    const Dims flat = joined(times(own), x.matrix);
    return repeats ? reshaped(view<BroadcastToOp>(x.value, sizes), sizes, flat) : reshaped(x.value, x.sizes, flat);
  }

  Value as_value(OpFoldResult size) {
    if (const auto value = mlir::dyn_cast<Value>(size)) return value;
    return mlir::arith::ConstantOp::create(builder_, op_.getLoc(),
                                           mlir::cast<mlir::IntegerAttr>(mlir::cast<mlir::Attribute>(size)));
  }

  OpFoldResult times(DimsRef sizes) {
    OpFoldResult total = one_;
    for (const OpFoldResult size : sizes) {
      const std::optional<int64_t> left = mlir::getConstantIntValue(total);
      const std::optional<int64_t> right = mlir::getConstantIntValue(size);
      if (left == 1 || right == 1) {
        total = left == 1 ? size : total;
      } else if (int64_t both = 0; left && right && llvm::MulOverflow(*left, *right, both) == 0) {
        total = builder_.getIndexAttr(both);
      } else {
        const Value so_far = as_value(total);
        total = mlir::arith::MulIOp::create(builder_, op_.getLoc(), so_far, as_value(size)).getResult();
      }
    }
    return total;
  }

  template <class View>
  Value view(Value x, DimsRef sizes) {
    const auto [shape, dynamic] = mlir::decomposeMixedValues(sizes);
    return View::create(builder_, op_.getLoc(), tensor_type(x).clone(shape), x, dynamic);
  }

  Value reshaped(Value x, DimsRef from, DimsRef to) { return from == to ? x : view<ReshapeToOp>(x, to); }

  GemmOp op_;
  mlir::OpBuilder& builder_;
  OpFoldResult one_;
};

mlir::LogicalResult flatten_batches(mlir::ModuleOp module, const PassOptions& /*options*/) {
  module.walk([](GemmOp op) {
    if (is_flat(op)) return;
    replace_by_pieces(
        op, [&](mlir::OpBuilder& builder) { return llvm::SmallVector<Value>{Flattener(op, builder).product()}; });
  });
  return mlir::success();
}

// It comes after kc-widen, which settles whether a product is an f64 one.
const Registration<PassInfo> kFlattenPass(
    {"kc-flatten-batches", "Rewrite products of vectors and of broadcast batches as ones of matrices",
     Stage::kSource, 250, flatten_batches});

}  // namespace
}  // namespace kernelc::ir
