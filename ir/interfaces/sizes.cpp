#include "ir/interfaces/sizes.hpp"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/core/control/loops.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/sparse/edge_pattern.td.hpp"
#include "ir/ops/sparse/values.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::Expression;
using Kind = Expression::Kind;

// Past this, a size is a leaf of its own, so that spelling one takes few ops.
constexpr int kMostLeaves = 16;
// Bounds the recursion through ops that have not been asked about.
constexpr int kDeepestTrace = 256;

struct Arithmetic {
  Kind kind;
  llvm::StringLiteral op;
};

constexpr auto kArithmetic = std::to_array<Arithmetic>({
    {Kind::kAdd, "arith.addi"},
    {Kind::kSubtract, "arith.subi"},
    {Kind::kMultiply, "arith.muli"},
    {Kind::kDivide, "arith.divsi"},
    {Kind::kFloorDivide, "arith.floordivsi"},
    {Kind::kCeilDivide, "arith.ceildivsi"},
    {Kind::kRemainder, "arith.remsi"},
    {Kind::kMax, "arith.maxsi"},
    {Kind::kMin, "arith.minsi"},
});

// Both are visible at one place, so they are in one block, or one's block encloses the other's.
Value later_of(Value one, Value other) {
  if (one.getParentBlock() != other.getParentBlock())
    return one.getParentRegion()->isAncestor(other.getParentRegion()) ? other : one;
  if (one.getDefiningOp() == nullptr) return other;
  return other.getDefiningOp() != nullptr && one.getDefiningOp()->isBeforeInBlock(other.getDefiningOp()) ? other
                                                                                                         : one;
}

}  // namespace

Value create_arithmetic(mlir::OpBuilder& builder, mlir::Location place, Kind kind, Value left, Value right) {
  const auto found = std::ranges::find(kArithmetic, kind, &Arithmetic::kind);
  if (found == kArithmetic.end()) throw std::logic_error("a size rule uses an operation that the IR can't spell");
  return builder.create(place, builder.getStringAttr(found->op), {left, right}, builder.getIndexType())
      ->getResult(0);
}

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
  const llvm::SmallVector<int64_t> declared = declared_shape(tensor);
  const auto result = mlir::dyn_cast<mlir::OpResult>(tensor);
  const bool is_traced = result && mlir::ShapedType::isDynamicShape(declared);
  const std::optional<Shape> derived = is_traced ? derive(result) : std::nullopt;
  Shape shape;
  for (const int64_t size : declared) {
    const auto axis = static_cast<int32_t>(shape.size());
    if (!mlir::ShapedType::isDynamic(size)) {
      shape.push_back(whole(size));
    } else if (is_sparse(tensor) && axis == 0) {
      shape.push_back(rows_of(tensor));
    } else if (derived && leaf_count((*derived)[axis]) <= kMostLeaves &&
               can_spell_after((*derived)[axis], result.getOwner())) {
      shape.push_back((*derived)[axis]);
    } else {
      shape.push_back(plan::extent(number_of(tensor), axis));
    }
  }
  return shapes_[tensor] = shape;
}

Expression Sizes::of_integer(Value integer) {
  if (const auto known = integers_.find(integer); known != integers_.end()) return known->second;
  Expression size = plan::scalar(number_of(integer));
  if (const std::optional<int64_t> number = mlir::getConstantIntValue(integer)) {
    size = whole(*number);
  } else if (auto dim = integer.getDefiningOp<mlir::tensor::DimOp>()) {
    const Shape shape = of(dim.getSource());
    const int64_t axis = dim.getConstantIndex().value_or(-1);
    if (axis >= 0 && axis < std::ssize(shape)) size = shape[axis];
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
  if (auto made = pattern.getDefiningOp<EdgePatternOp>(); made && mlir::ShapedType::isDynamic(declared))
    return of_integer(made.getRowCount());
  return mlir::ShapedType::isDynamic(declared) ? plan::extent(number_of(pattern), 0) : whole(declared);
}

std::optional<Shape> Sizes::derive(mlir::OpResult tensor) {
  if (!mlir::isa<SizedOp>(tensor.getOwner()) || depth_ == kDeepestTrace) return std::nullopt;
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  const SizeRules rules(tensor.getOwner(), *this);
  const Shape* shape = rules.shape_of(tensor);
  return shape != nullptr ? std::optional(*shape) : std::nullopt;
}

// A leaf must not lie within the op. Of a sparse matrix's sizes, an op gives only the number of rows.
bool Sizes::can_spell_after(const Expression& size, Operation* op) const {
  if (!size.is_leaf()) return can_spell_after(size.left(), op) && can_spell_after(size.right(), op);
  if (is_constant(size)) return true;
  Value leaf = leaves_[size.value];
  return !op->isAncestor(leaf.getParentBlock()->getParentOp()) && (!is_sparse(leaf) || size.axis == 0);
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
  return create_arithmetic(builder, place, size.kind, left, right);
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
