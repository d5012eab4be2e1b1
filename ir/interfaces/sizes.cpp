#include "ir/interfaces/sizes.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/loop_ops.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"
#include "ir/ops/stencil/solver_ops.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::Expression;
using Kind = Expression::Kind;

// Past this, a size is a leaf of its own, so that spelling one takes few ops.
constexpr int kMostLeaves = 16;

// Both are visible at one place, so they are in one block, or one's block encloses the other's.
Value later_of(Value one, Value other) {
  if (one.getParentBlock() != other.getParentBlock())
    return one.getParentRegion()->isAncestor(other.getParentRegion()) ? other : one;
  if (one.getDefiningOp() == nullptr) return other;
  return other.getDefiningOp() != nullptr && one.getDefiningOp()->isBeforeInBlock(other.getDefiningOp()) ? other
                                                                                                         : one;
}

}  // namespace

plan::ValueId Sizes::number_of(Value leaf) {
  const auto [place, is_new] = numbers_.try_emplace(leaf, leaves_.size());
  if (is_new) leaves_.push_back(leaf);
  return place->second;
}

Shape Sizes::of(Value tensor) {
  if (const auto known = shapes_.find(tensor); known != shapes_.end()) return known->second;
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(tensor);
  if (auto loop = argument ? mlir::dyn_cast<LoopOp>(argument.getOwner()->getParentOp()) : nullptr)
    return of(loop.getOperand(argument.getArgNumber()));
  const auto result = mlir::dyn_cast<mlir::OpResult>(tensor);
  const std::optional<Shape> derived = result ? derive(result) : std::nullopt;
  Shape shape;
  for (const int64_t size : tensor_type(tensor).getShape()) {
    const auto axis = static_cast<int32_t>(shape.size());
    shape.push_back(!mlir::ShapedType::isDynamic(size) ? whole(size)
                    : derived                          ? (*derived)[axis]
                                                       : plan::extent(number_of(tensor), axis));
  }
  return shapes_[tensor] = shape;
}

Expression Sizes::of_integer(Value integer) {
  if (const auto known = integers_.find(integer); known != integers_.end()) return known->second;
  Expression size = plan::scalar(number_of(integer));
  if (const std::optional<int64_t> number = mlir::getConstantIntValue(integer)) {
    size = whole(*number);
  } else if (auto dim = integer.getDefiningOp<mlir::tensor::DimOp>()) {
    size = of(dim.getSource()).at(dim.getConstantIndex().value());
  } else if (auto rows = integer.getDefiningOp<RowsOp>()) {
    size = rows_of(rows.getPattern());
  } else if (auto times = integer.getDefiningOp<mlir::arith::MulIOp>()) {
    const Expression both = product(std::array{of_integer(times.getLhs()), of_integer(times.getRhs())});
    if (leaf_count(both) <= kMostLeaves) size = both;
  }
  return integers_[integer] = size;
}

Expression Sizes::rows_of(Value sparse) {
  const Value pattern = pattern_of(sparse);
  const int64_t declared = dense_type(pattern).getDimSize(0);
  return mlir::ShapedType::isDynamic(declared) ? plan::extent(number_of(pattern), 0) : whole(declared);
}

Shape Sizes::from_operands(mlir::RankedTensorType type, mlir::ValueRange sizes) {
  Shape shape;
  auto next = sizes.begin();
  for (const int64_t size : type.getShape())
    shape.push_back(mlir::ShapedType::isDynamic(size) ? of_integer(*next++) : whole(size));
  return shape;
}

std::optional<Shape> Sizes::derive(mlir::OpResult tensor) {
  Operation* op = tensor.getOwner();
  if (auto transpose = mlir::dyn_cast<TransposeOp>(op)) {
    const Shape from = of(transpose.getX());
    Shape shape;
    for (const int64_t axis : transpose.axes()) shape.push_back(from[axis]);
    return shape;
  }
  if (mlir::isa<BroadcastToOp, ReshapeToOp>(op))
    return from_operands(tensor_type(tensor), op->getOperands().drop_front());
  if (auto slice = mlir::dyn_cast<mlir::tensor::ExtractSliceOp>(op))
    return from_operands(slice.getType(), slice.getSizes());
  if (auto loop = mlir::dyn_cast<LoopOp>(op)) return of(loop.initial()[tensor.getResultNumber()]);
  if (const Value source = updated_within(tensor)) return of(source);
  if (is_update(op)) return of(memory_source(tensor));
  if (auto concat = mlir::dyn_cast<mlir::tensor::ConcatOp>(op)) {
    Shape shape = of(concat.getInputs().front());
    Expression& total = shape[concat.getDim()];
    for (const Value piece : concat.getInputs().drop_front()) total = sum(total, of(piece)[concat.getDim()]);
    if (leaf_count(total) <= kMostLeaves) return shape;
  }
  if (mlir::isa<FusedAttentionOp>(op)) {
    Shape shape = of(op->getOperand(0));
    shape.back() = of(op->getOperand(2)).back();
    return shape;
  }
  if (mlir::isa<DequantizeOp>(op)) return of(op->getOperand(0));
  if (mlir::isa<SelectOp>(op)) {
    Shape shape = of(yielded_by(&op->getRegion(0).front().front())[tensor.getResultNumber()]);
    if (llvm::all_of(shape, [&](const Expression& size) { return is_visible_outside(size, op); })) return shape;
  }
  if (auto reduction = mlir::dyn_cast<FusedReduceOp>(op)) {
    Shape shape;
    for (const Value size : term_sizes(reduction)) shape.push_back(of_integer(size));
    if (tensor_type(tensor).getRank() == std::ssize(shape)) return shape;
    return without_axes<Expression>(shape, reduction.getAxes());
  }
  if (std::optional<Shape> shape = derive_for_experts(tensor)) return shape;
  const bool is_scales = tensor.getResultNumber() == 1 && (is_quantizer(op) || op->hasAttr("quantize"));
  return is_fused(op) && !is_scales ? derive_range(op) : std::nullopt;
}

std::optional<Shape> Sizes::derive_for_experts(mlir::OpResult tensor) {
  Operation* op = tensor.getOwner();
  const auto operand = [&](unsigned index) { return of(op->getOperand(index)); };
  const bool is_first = tensor.getResultNumber() == 0;
  if (auto route = mlir::dyn_cast<RouteOp>(op)) return Shape{operand(0)[0], whole(route.getTopK().value())};
  if (auto sort = mlir::dyn_cast<SortPicksOp>(op))
    return is_first ? Shape{whole(sort.getNumExperts() + 1)} : operand(0);
  if (auto gemm = mlir::dyn_cast<GroupedGemmOp>(op)) return Shape{operand(0)[0], operand(1)[gemm.column_axis()]};
  if (mlir::isa<ScatterOp>(op) && is_first) return Shape{product(operand(1)), operand(0)[1]};
  if (mlir::isa<FusedCombineOp>(op)) return Shape{operand(1)[0], operand(0)[1]};
  return std::nullopt;
}

std::optional<Shape> Sizes::derive_range(Operation* op) {
  const FusedValues parts(op);
  if (mlir::isa<ElementwiseOp, NormalizeOp>(op))
    return from_operands(tensor_type(op->getResult(0)), parts.own_inputs);
  if (is_quantizer(op)) return of(*llvm::find_if(parts.loaded, is_tensor));
  if (mlir::isa<FusedStencilOp>(op)) return of(op->getOperand(0));
  if (mlir::isa<SpmvOp>(op)) {
    Shape shape = of(op->getOperand(1));
    shape[0] = rows_of(op->getOperand(0));
    return shape;
  }
  if (!mlir::isa<MatmulOp, GroupedMatmulOp, ThinProductOp>(op)) return std::nullopt;
  Shape shape = of(op->getOperand(0));
  shape.back() = of(op->getOperand(1)).end()[-2];
  return shape;
}

bool Sizes::is_visible_outside(const Expression& size, Operation* op) const {
  if (size.kind == Kind::kExtent || size.kind == Kind::kScalar)
    return !op->isAncestor(Value(leaves_[size.value]).getParentBlock()->getParentOp());
  return size.is_leaf() || (is_visible_outside(size.left(), op) && is_visible_outside(size.right(), op));
}

Value Sizes::value_of(const Expression& size) {
  if (const auto known = values_.find(size); known != values_.end()) return known->second;
  return values_[size] = spell(size);
}

Value Sizes::spell(const Expression& size) {
  if (size.kind == Kind::kScalar) return leaves_[size.value];
  auto builder = mlir::OpBuilder::atBlockBegin(&function_.front());
  const mlir::Location place = function_.getLoc();
  if (is_constant(size)) return mlir::arith::ConstantOp::create(builder, place, builder.getIndexAttr(size.integer));
  const bool is_extent = size.kind == Kind::kExtent;
  if (is_extent && is_sparse(leaves_[size.value]))
    return RowsOp::create(builder, place, builder.getIndexType(), leaves_[size.value]);
  const Value left = is_extent ? leaves_[size.value] : value_of(size.left());
  const Value right = value_of(is_extent ? whole(size.axis) : size.right());
  builder.setInsertionPointAfterValue(later_of(left, right));
  if (is_extent) return mlir::tensor::DimOp::create(builder, place, left, right);
  if (size.kind == Kind::kMultiply) return mlir::arith::MulIOp::create(builder, place, left, right);
  if (size.kind == Kind::kAdd) return mlir::arith::AddIOp::create(builder, place, left, right);
  if (size.kind == Kind::kSubtract) return mlir::arith::SubIOp::create(builder, place, left, right);
  if (size.kind == Kind::kMax) return mlir::arith::MaxSIOp::create(builder, place, left, right);
  return mlir::arith::FloorDivSIOp::create(builder, place, left, right);
}

llvm::SmallVector<Value> Sizes::values_for(mlir::RankedTensorType type, const Shape& shape) {
  llvm::SmallVector<Value> values;
  for (const auto [declared, size] : llvm::zip(type.getShape(), shape)) {
    if (mlir::ShapedType::isDynamic(declared)) values.push_back(value_of(size));
  }
  return values;
}

Value Sizes::broadcast(mlir::OpBuilder& builder, Value x, mlir::RankedTensorType type, const Shape& shape) {
  return BroadcastToOp::create(builder, x.getLoc(), type.clone(tensor_type(x).getElementType()), x,
                               values_for(type, shape));
}

Value Sizes::reshape(mlir::OpBuilder& builder, Value x, mlir::RankedTensorType type, const Shape& shape) {
  return ReshapeToOp::create(builder, x.getLoc(), type.clone(tensor_type(x).getElementType()), x,
                             values_for(type, shape));
}

}  // namespace kernelc::ir
