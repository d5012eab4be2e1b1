// A grouped product that is used only as two slices of its columns becomes two products, which kc-fuse-experts can
// join again with one epilogue. The weights are cut only where each part keeps the scales that it had in the whole.
//
//     %y = kc.grouped_gemm %rows, %w, %offsets
//     %gate = tensor.extract_slice %y[0, 0] [%m, 128] [1, 1]
//     %up = tensor.extract_slice %y[0, 128] [%m, 128] [1, 1]
//
// becomes
//
//     %gate = kc.grouped_gemm %rows, %w_left, %offsets
//     %up = kc.grouped_gemm %rows, %w_right, %offsets
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/fusion/merging.hpp"
#include "ir/interfaces/sizes.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/quantize/gemm_operands.hpp"
#include "ir/ops/quantize/quantize.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::OpFoldResult;
using mlir::Value;
using mlir::tensor::DimOp;
using mlir::tensor::ExtractSliceOp;

// A part of one axis.
struct Span {
  OpFoldResult offset;
  OpFoldResult size;
  OpFoldResult stride;
};

Span columns_of(ExtractSliceOp slice) {
  return {slice.getMixedOffsets()[1], slice.getMixedSizes()[1], slice.getMixedStrides()[1]};
}

class ColumnSplitter {
 public:
  explicit ColumnSplitter(mlir::func::FuncOp function) : sizes_(function), builder_(function.getContext()) {}

  // An op that it splits is left unused.
  void split(GroupedGemmOp op) {
    const auto users = llvm::filter_to_vector(op->getUsers(), [](Operation* user) { return !asks_a_size(user); });
    if (users.size() != 2 || !llvm::all_of(users, [&](Operation* user) { return can_be_own_product(op, user); }))
      return;
    require_size_rules(op);
    for (Operation* user : users) multiply_for(op, mlir::cast<ExtractSliceOp>(user));
    for (Operation* user : llvm::filter_to_vector(op->getUsers(), asks_a_size))
      user->getResult(0).replaceAllUsesWith(sizes_.value_of(sizes_.of_integer(user->getResult(0))));
  }

 private:
  static bool asks_a_size(Operation* op) {
    auto dim = mlir::dyn_cast<DimOp>(op);
    const std::optional<int64_t> axis = dim ? dim.getConstantIndex() : std::nullopt;
    return axis == 0 || axis == 1;
  }

  bool can_be_own_product(GroupedGemmOp op, Operation* user) {
    auto slice = mlir::dyn_cast<ExtractSliceOp>(user);
    if (!slice || slice.getType().getRank() != 2 || slice->getBlock() != op->getBlock() ||
        !mlir::isConstantIntValue(slice.getMixedOffsets()[0], 0) ||
        !mlir::isConstantIntValue(slice.getMixedStrides()[0], 1) || sizes_.of(slice)[0] != sizes_.of(op)[0] ||
        would_pass_update(op, user)) {
      return false;
    }
    const Span columns = columns_of(slice);
    const bool is_dense = mlir::isConstantIntValue(columns.stride, 1);
    auto dequantize = op.getW().getDefiningOp<DequantizeOp>();
    if (!dequantize && GemmOperand(op, 1).scales) return false;
    if (dequantize && is_fp4(dequantize.fp4_format()) && !op.getTransB()) return false;
    const Scaling recipe = op.getScaling().value_or(Scaling::kNone);
    const bool is_read_in_place = dequantize || !(is_recipe(recipe) || is_fp4(recipe));
    // Neither axis would be contiguous, so the weights would be packed in every call.
    if (!is_dense && is_read_in_place && !op.getTransB()) return false;
    if (!dequantize) return keeps_scales(op, columns);
    const int64_t block = dequantize.block_sizes()[op.column_axis()];
    const std::optional<int64_t> offset = mlir::getConstantIntValue(columns.offset);
    return block <= 1 || (is_dense && offset && *offset % block == 0 && mlir::getConstantIntValue(columns.size));
  }

  // Whether the op's recipe gives these columns, alone, the scales that they have in the whole of w.
  static bool keeps_scales(GroupedGemmOp op, const Span& columns) {
    const Scaling recipe = op.getScaling().value_or(Scaling::kNone);
    if (recipe != Scaling::kBlock)
      return !llvm::is_contained({Scaling::kTensor, Scaling::kDelayed, Scaling::kNvfp4}, recipe);
    const auto is_whole_blocks = [](OpFoldResult count) {
      return mlir::getConstantIntValue(count).value_or(1) % numerics::kScaleBlock == 0;
    };
    return mlir::isConstantIntValue(columns.stride, 1) && is_whole_blocks(columns.offset) &&
           is_whole_blocks(columns.size);
  }

  Value cut(Value x, int64_t axis, const Span& span, mlir::Location place) {
    const int64_t rank = tensor_type(x).getRank();
    llvm::SmallVector<OpFoldResult> offsets(rank, builder_.getIndexAttr(0));
    llvm::SmallVector<OpFoldResult> sizes = mlir::tensor::getMixedSizes(builder_, place, x);
    llvm::SmallVector<OpFoldResult> strides(rank, builder_.getIndexAttr(1));
    std::tie(offsets[axis], sizes[axis], strides[axis]) = std::tie(span.offset, span.size, span.stride);
    return ExtractSliceOp::create(builder_, place, x, offsets, sizes, strides);
  }

  // Quantised weights stay so.
  Value cut_weights(Value w, int64_t axis, const Span& span, mlir::Location place) {
    auto whole = w.getDefiningOp<DequantizeOp>();
    if (!whole) return cut(w, axis, span, place);
    const int64_t block = whole.block_sizes()[axis];
    const auto in_blocks = [&](OpFoldResult count) -> OpFoldResult {
      if (block == 1) return count;
      return builder_.getIndexAttr(llvm::divideCeilSigned(mlir::getConstantIntValue(count).value(), block));
    };
    const Value data = cut(whole.getData(), axis, span, place);
    Value scales = whole.getScales();
    if (block > 0) scales = cut(scales, axis, {in_blocks(span.offset), in_blocks(span.size), span.stride}, place);
    std::vector<int64_t> shape = whole.getType().getShape();
    shape[axis] = tensor_type(data).getDimSize(axis);
    return DequantizeOp::create(builder_, whole.getLoc(), whole.getType().clone(shape), data, scales,
                                whole.getTensorScale(), whole.getBlockAttr());
  }

  // The slice of the weights is checked too, but its message would name their axis.
  void require_within(GroupedGemmOp product, ExtractSliceOp slice) {
    const auto size = [&](OpFoldResult count) {
      const std::optional<int64_t> fixed = mlir::getConstantIntValue(count);
      return fixed ? whole(*fixed) : sizes_.of_integer(mlir::cast<Value>(count));
    };
    const Span columns = columns_of(slice);
    for (const plan::Require& rule :
         slice_rules(1, size(columns.offset), size(columns.size), size(columns.stride), sizes_.of(product)[1])) {
      if (is_constant(rule.left) && is_constant(rule.right) && !fault_in_constants(rule)) continue;
      const Value left = sizes_.value_of(rule.left);
      require_for(slice, left, rule.relation, sizes_.value_of(rule.right), rule.message);
    }
  }

  void multiply_for(GroupedGemmOp whole, ExtractSliceOp slice) {
    require_within(whole, slice);
    builder_.setInsertionPoint(slice);
    if (auto dequantize = whole.getW().getDefiningOp<DequantizeOp>()) require_size_rules(dequantize);
    const Span columns = columns_of(slice);
    llvm::SmallVector<Value> operands = whole->getOperands();
    operands[1] = cut_weights(whole.getW(), whole.column_axis(), columns, slice.getLoc());
    if (whole.getBias()) operands.back() = cut(whole.getBias(), 1, columns, slice.getLoc());
    slice->replaceAllUsesWith(
        GroupedGemmOp::create(builder_, whole.getLoc(), slice->getResultTypes(), operands, whole->getAttrs()));
  }

  Sizes sizes_;
  mlir::OpBuilder builder_;
};

mlir::LogicalResult split_columns(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    std::vector<GroupedGemmOp> products;
    function.walk([&](GroupedGemmOp op) { products.push_back(op); });
    if (products.empty()) continue;
    ColumnSplitter splitter(function);
    for (const GroupedGemmOp op : products) splitter.split(op);
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kSplitColumnsPass({"kc-split-columns",
                                                "Split each grouped product whose columns are used as two slices",
                                                Stage::kTarget, 850, split_columns});

}  // namespace

}  // namespace kernelc::ir
