// Rewrites each element-wise op, norm and reduction into an op with fused expressions, and gives it and each view
// its sizes as operands. What the sizes must satisfy becomes kc.require ops, which stay as they are however the
// others are fused.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "ir/interfaces/sizes.hpp"
#include "ir/ops/core/loop_ops.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/stencil/solver_ops.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Value;
using plan::Expression;
using Relation = plan::Require::Relation;

RankedTensorType rank_0_type(Value number) {
  const mlir::Type type = number.getType();
  return RankedTensorType::get({}, type.isIndex() ? mlir::IntegerType::get(type.getContext(), 64) : type);
}

class FusedExprRewriter {
 public:
  explicit FusedExprRewriter(mlir::func::FuncOp function) : sizes_(function), builder_(function.getContext()) {}

  // Ops that it replaces are left unused.
  mlir::LogicalResult rewrite(Operation* op) {
    op_ = op;
    builder_.setInsertionPoint(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case<BroadcastOp, DotOp, ReduceOp, ReshapeOp, TransposeOp, tensor::CastOp, tensor::DimOp, tensor::EmptyOp,
              tensor::ExtractOp, tensor::FromElementsOp, tensor::SplatOp>([&](auto known) { rewrite_op(known); })
        .Case([&](LayerNormOp norm) { rewrite_norm("layer", norm.getEps()); })
        .Case([&](RmsNormOp norm) { rewrite_norm("rms", norm.getEps()); })
        .Case([&](SoftmaxOp /*softmax*/) {
          if (is_tensor(op->getOperand(0))) rewrite_norm("softmax", 0);
        })
        .Default([&](Operation* /*other*/) {
          if (is_element_op(op)) rewrite_element_op();
        });
    for (const Value result : op->getResults()) {
      if (is_tensor(result) && !result.use_empty()) sizes_.of(result);
    }
    return mlir::failure(failed_);
  }

 private:
  // The operands of an op with fused expressions: its sizes, then what it loads.
  struct Operands {
    int load(FusedExpr& expr, Value value) {
      if (const std::optional<int> constant = add_constant(expr, value)) return *constant;
      if (!llvm::is_contained(loaded, value)) loaded.push_back(value);
      return expr.load(element_of(value), static_cast<int>(llvm::find(loaded, value) - loaded.begin()));
    }
    llvm::SmallVector<Value> all() const { return llvm::to_vector(llvm::concat<const Value>(sizes, loaded)); }

    llvm::SmallVector<Value> sizes;
    llvm::SmallVector<Value> loaded;
  };

  void fail(std::string_view message) {
    error_at(op_) << message;
    failed_ = true;
  }

  // What has been required before this point of the block.
  EqualSizes& equal_in(mlir::Block* block) {
    Operation* parent = block->getParentOp();
    if (mlir::isa<mlir::func::FuncOp>(parent) || equal_.contains(block)) return equal_[block];
    EqualSizes& outer = equal_in(parent->getBlock());
    return is_control(parent) ? equal_[block] = outer : outer;
  }

  void require(const Expression& left, Relation relation, const Expression& right, std::string_view fault) {
    if (left == right || (relation == Relation::kEqualOrOne && is_one(left))) return;
    if (is_constant(left) && is_constant(right)) {
      if (const auto broken = fault_in_constants({left, right, std::string(fault), {}, relation})) fail(*broken);
    } else if (relation != Relation::kEqual || equal_in(op_->getBlock()).join(left, right)) {
      const Value one = sizes_.value_of(left);
      require_for(op_, one, relation, sizes_.value_of(right), fault);
    }
  }

  RankedTensorType result_type() const { return tensor_type(op_->getResult(0)); }

  Shape as_declared(Shape shape) {
    for (const auto [axis, size] : llvm::enumerate(result_type().getShape())) {
      if (mlir::ShapedType::isDynamic(size)) continue;
      require(shape[axis], Relation::kEqual, whole(size), declared_size_rule(axis));
      shape[axis] = whole(size);
    }
    return shape;
  }

  void replace(Value replacement) {
    replacement.getDefiningOp()->setLoc(op_->getLoc());
    op_->getResult(0).replaceAllUsesWith(replacement);
    sizes_.of(replacement);
  }

  // ---- Numbers ----

  // The number as a tensor of rank 0. That of a computed one was made when its op was visited.
  Value as_tensor(Value number) {
    if (const Value known = tensors_.lookup(number)) return known;
    if (auto constant = number.getDefiningOp<mlir::arith::ConstantOp>(); constant && !number.getType().isIndex()) {
      return mlir::arith::ConstantOp::create(
          builder_, op_->getLoc(),
          mlir::DenseElementsAttr::get(rank_0_type(number), mlir::Attribute(constant.getValue())));
    }
    FusedExpr expr;
    Operands operands;
    expr.store(0, operands.load(expr, number));
    return ElementwiseOp::create(builder_, op_->getLoc(), mlir::TypeRange{rank_0_type(number)}, operands.all(),
                                 expr.text())
        .getResult(0);
  }

  void fill(Value number, mlir::ValueRange dynamic_sizes) {
    Shape shape;
    for (const int64_t size : result_type().getShape()) {
      if (!mlir::ShapedType::isDynamic(size)) shape.push_back(whole(size));
    }
    for (const Value given : dynamic_sizes) {
      const Expression size = sizes_.of_integer(given);
      if (size.kind != Expression::Kind::kExtent) {
        require(whole(0), Relation::kAtMost, size, "a size is {right}, which is negative");
        require(size, Relation::kAtMost, floor_divide(whole(kMostElements), max(product(shape), whole(1))),
                "a size is {left}, and no tensor can have so many elements");
      }
      shape.push_back(size);
    }
    replace(BroadcastToOp::create(builder_, op_->getLoc(), result_type(), as_tensor(number), dynamic_sizes));
  }

  void rewrite_op(tensor::SplatOp op) { fill(op.getInput(), op.getDynamicSizes()); }

  // Zeros, so that no result shows what the workspace held.
  void rewrite_op(tensor::EmptyOp op) {
    fill(mlir::arith::ConstantOp::create(builder_, op.getLoc(),
                                         builder_.getZeroAttr(result_type().getElementType())),
         op.getDynamicSizes());
  }

  void rewrite_op(tensor::FromElementsOp op) {
    if (op.getElements().size() <= 1) {
      if (op.getElements().empty()) return fail("it must have an element or more");
      return fill(op.getElements().front(), {});
    }
    llvm::SmallVector<Value> pieces;
    for (const Value element : op.getElements())
      pieces.push_back(sizes_.broadcast(builder_, as_tensor(element), result_type().clone({1}), {whole(1)}));
    const Value row = tensor::ConcatOp::create(builder_, op.getLoc(), 0, pieces);
    replace(sizes_.reshape(builder_, row, result_type(), sizes_.of(op)));
  }

  void rewrite_op(tensor::ExtractOp op) {
    if (!op.getIndices().empty()) return fail("its tensor must have rank 0; take a tensor.extract_slice first");
    tensors_[op] = op.getTensor();
  }

  void rewrite_op(tensor::DimOp op) {
    const int64_t rank = tensor_type(op.getSource()).getRank();
    const std::optional<int64_t> axis = op.getConstantIndex();
    if (!axis || *axis < 0 || *axis >= rank) return fail(fmt::format("its axis must be a constant below {}", rank));
    op.getResult().replaceAllUsesWith(sizes_.value_of(sizes_.of(op.getSource())[*axis]));
  }

  // ---- Views ----

  void rewrite_op(BroadcastOp op) {
    const Shape from = sizes_.of(op.getX());
    const Shape to = as_declared(sizes_.of(op.getLike()));
    for (size_t axis = 0; axis < from.size(); ++axis) {
      require(from[axis], Relation::kEqualOrOne, to[to.size() - from.size() + axis],
              fmt::format("along its axis {}, x has size {{left}}, which can't be broadcast to {{right}}", axis));
    }
    replace(sizes_.broadcast(builder_, op.getX(), result_type(), to));
  }

  void rewrite_op(ReshapeOp op) {
    const Expression count = product(sizes_.of(op.getX()));
    Shape to;
    for (const int64_t size : result_type().getShape())
      to.push_back(whole(mlir::ShapedType::isDynamic(size) ? 1 : size));
    const Expression fixed = product(to);
    const auto* open = llvm::find(result_type().getShape(), mlir::ShapedType::kDynamic);
    if (open == result_type().getShape().end()) {
      require(count, Relation::kEqual, fixed, "x has {left} elements, but the result has {right}");
    } else {
      to[open - result_type().getShape().begin()] = quotient(count, fixed.integer);
      if (product(to) != count)
        require(count, Relation::kMultipleOf, fixed,
                "x has {left} elements, but the result needs a multiple of {right}");
    }
    replace(sizes_.reshape(builder_, op.getX(), result_type(), to));
  }

  void rewrite_op(TransposeOp op) {
    const Shape from = sizes_.of(op.getX());
    Shape to;
    for (const int64_t axis : op.axes()) to.push_back(from[axis]);
    as_declared(to);
  }

  void rewrite_op(tensor::CastOp op) {
    as_declared(sizes_.of(op.getSource()));
    const auto axes = builder_.getI64ArrayAttr(llvm::to_vector(llvm::seq(result_type().getRank())));
    replace(TransposeOp::create(builder_, op.getLoc(), result_type(), op.getSource(), axes));
  }

  // ---- FusedExprs ----

  // Of the op's tensor operands.
  Shape common_shape() {
    std::optional<Shape> common;
    for (const Value operand : llvm::make_filter_range(op_->getOperands(), is_tensor)) {
      const Shape shape = sizes_.of(operand);
      if (!common) common = shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        require((*common)[axis], Relation::kEqual, shape[axis],
                fmt::format("along axis {}, its operands have the sizes {{left}} and {{right}}", axis));
      }
    }
    return common.value_or(Shape{});
  }

  // An op on numbers stays too, in case sizes need it.
  void rewrite_element_op() {
    if (const auto fault = element_op_fault(op_)) return fail(*fault);
    const bool on_tensors = is_tensor(op_->getResult(0));
    const Shape shape = on_tensors ? as_declared(common_shape()) : Shape{};
    FusedExpr expr;
    Operands operands{on_tensors ? sizes_.values_for(result_type(), shape) : llvm::SmallVector<Value>{}};
    std::vector<int> given;
    for (Value operand : op_->getOperands()) {
      if (!is_tensor(operand)) operand = as_tensor(operand);
      if (on_tensors && tensor_type(operand).getRank() < result_type().getRank())
        operand = sizes_.broadcast(builder_, operand, result_type(), shape);
      given.push_back(operands.load(expr, operand));
    }
    llvm::SmallVector<mlir::Type> types;
    for (const auto [result, value] : llvm::zip(op_->getResults(), add_element_op(expr, op_, given))) {
      expr.store(static_cast<int>(types.size()), value);
      types.push_back(on_tensors ? result.getType() : rank_0_type(result));
    }
    auto made = ElementwiseOp::create(builder_, op_->getLoc(), types, operands.all(), expr.text());
    for (auto [result, replacement] : llvm::zip(op_->getResults(), made.getResults())) {
      sizes_.of(replacement);
      if (on_tensors) result.replaceAllUsesWith(replacement);
      if (!on_tensors) tensors_[result] = replacement;
    }
  }

  // Gamma and beta are applied before the one rounding to the result's type.
  void rewrite_norm(llvm::StringRef kind, double eps) {
    const Value x = op_->getOperand(0);
    const Shape shape = as_declared(sizes_.of(x));
    const kc_element working = element_of(x) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
    Operands operands{sizes_.values_for(result_type(), shape)};
    FusedExpr prologue;
    prologue.yield(operands.load(prologue, x));
    FusedExpr epilogue;
    int value = epilogue.in(working);
    constexpr std::array<std::pair<const char*, const char*>, 2> kWeights{{{"gamma", "mulf"}, {"beta", "addf"}}};
    for (const auto [use, weights] : llvm::zip(kWeights, op_->getOperands().drop_front())) {
      require(sizes_.of(weights)[0], Relation::kEqual, shape.back(),
              fmt::format("{} has {{left}} elements, but a row of x has {{right}}", use.first));
      const Value spread = sizes_.broadcast(builder_, weights, result_type(), shape);
      value = epilogue.apply(use.second, working, {value, epilogue.cast(working, operands.load(epilogue, spread))});
    }
    epilogue.store(0, epilogue.cast(element_of(op_->getResult(0)), value));
    replace(NormalizeOp::create(builder_, op_->getLoc(), op_->getResultTypes(), operands.all(), kind,
                                llvm::APFloat(eps), prologue.text(), epilogue.text(), nullptr, nullptr)
                .getResult(0));
  }

  // ---- Reductions ----

  void rewrite_op(ReduceOp op) {
    const llvm::StringRef kind = op.getKind().value();
    reduce(kind, op.reduced_axes(), op.getAccuracy() == "exact" && kind != "max" && kind != "min", op.getX());
  }

  // A fused expression rounds its products, so an exact sum must be given the factors.
  void rewrite_op(DotOp op) {
    const auto axes = llvm::to_vector(llvm::seq(op.getX().getType().getRank()));
    const bool is_exact = op.getAccuracy() == "exact";
    if (is_exact && op.getX() == op.getY()) return reduce("squares", axes, true, op.getX());
    reduce("sum", axes, is_exact, op.getX(), op.getY());
  }

  void reduce(llvm::StringRef kind, llvm::ArrayRef<int64_t> axes, bool is_exact, Value x, Value factor = {}) {
    const Shape shape = common_shape();
    as_declared(without_axes<Expression>(shape, axes));
    Operands operands;
    for (const Expression& size : shape) operands.sizes.push_back(sizes_.value_of(size));
    const kc_element working = element_of(x) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
    FusedExpr prologue;
    const auto load = [&](Value tensor) { return prologue.cast(working, operands.load(prologue, tensor)); };
    const int term = load(x);
    if (factor && is_exact) operands.sizes.push_back(factor);
    prologue.yield(factor && !is_exact ? prologue.apply("mulf", working, {term, load(factor)}) : term);
    replace(FusedReduceOp::create(builder_, op_->getLoc(), op_->getResultTypes(), operands.all(),
                                  builder_.getStringAttr(kind), builder_.getI64ArrayAttr(axes),
                                  builder_.getStringAttr(is_exact ? "exact" : "standard"),
                                  builder_.getStringAttr(prologue.text()),
                                  builder_.getStringAttr(storing(working, element_of(op_->getResult(0))).text()))
                .getResult(0));
  }

  Sizes sizes_;
  mlir::OpBuilder builder_;
  std::map<mlir::Block*, EqualSizes> equal_;
  llvm::DenseMap<Value, Value> tensors_;
  Operation* op_ = nullptr;
  bool failed_ = false;
};

}  // namespace

mlir::LogicalResult to_fused_exprs(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    std::vector<Operation*> ops;
    function.getBody().walk([&](Operation* op) { ops.push_back(op); });
    FusedExprRewriter rewriter(function);
    if (!llvm::all_of(ops, [&](Operation* op) { return succeeded(rewriter.rewrite(op)); })) return mlir::failure();
    drop_unused_ops(function.front());
    merge_repeated_ops(function.front());
  }
  return mlir::success();
}

}  // namespace kernelc::ir
