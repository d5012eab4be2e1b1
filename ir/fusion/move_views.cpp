#include "ir/fusion/move_views.hpp"

#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/fusion/merging.hpp"
#include "ir/interfaces/sizes.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/transforms/cleanup.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Value;
using mlir::tensor::ExtractSliceOp;

// The most work that is repeated, in simple instructions. A division counts as half this limit, and any other
// function exceeds it.
constexpr int kCheap = 8;

// Each copy of an op may need copies of the element-wise ops that lead to it. Without a limit, a ladder of them,
// such as a sum by halves, would double at every rung.
constexpr int kMostOpsBehindACopy = 4;

int cost_of(const FusedExpr::Instruction& instruction) {
  constexpr std::array<llvm::StringLiteral, 15> kSimple{"add", "sub",    "mul",  "fma",      "neg",
                                                        "abs", "max",    "min",  "cmp",      "and",
                                                        "or",  "select", "cast", "unsigned", "xor"};
  const llvm::StringRef opcode = instruction.opcode;
  if (opcode == "load_at") return 2;
  if (instruction.operands.empty() || opcode == "bitcast") return 0;
  if (llvm::any_of(kSimple, [&](llvm::StringRef start) { return opcode.starts_with(start); })) return 1;
  return opcode.contains("div") || opcode.ends_with("sqrt") ? kCheap / 2 : kCheap + 1;
}

Sizes sizes_around(Operation* op) { return Sizes(op->getParentOfType<mlir::func::FuncOp>()); }

RankedTensorType with_element_of(Value value, RankedTensorType shape) {
  return shape.clone(tensor_type(value).getElementType());
}

// The same view of another tensor.
Value apply_view(mlir::OpBuilder& builder, Operation* view, Value tensor) {
  Operation* copy = builder.clone(*view);
  copy->setOperand(0, tensor);
  copy->getResult(0).setType(with_element_of(tensor, tensor_type(view->getResult(0))));
  return copy->getResult(0);
}

// The op's fused expression over the shape of `like`, with each tensor that it loads changed as given.
ElementwiseOp repeat_like(mlir::OpBuilder& builder, ElementwiseOp op, Value like,
                          llvm::function_ref<Value(Value)> change) {
  Sizes sizes = sizes_around(op);
  llvm::SmallVector<Value> operands = sizes.values_for(tensor_type(like), sizes.of(like));
  for (const Value loaded : FusedValues(op).loaded) operands.push_back(is_tensor(loaded) ? change(loaded) : loaded);
  llvm::SmallVector<mlir::Type> types;
  for (const Value result : op.getResults()) types.push_back(with_element_of(result, tensor_type(like)));
  return ElementwiseOp::create(builder, op.getLoc(), types, operands, op.getFormula());
}

auto loaded_tensors(ElementwiseOp op) { return llvm::filter_to_vector(FusedValues(op).loaded, is_tensor); }

// It has one element, repeated.
bool is_uniform(Value tensor) {
  while (is_view(tensor.getDefiningOp())) tensor = memory_source(tensor);
  return tensor_type(tensor).getRank() == 0;
}

// Its elements lie in row-major order, or can be laid out so.
bool is_plain(Value tensor) {
  while (tensor.getDefiningOp<ReshapeToOp>()) tensor = memory_source(tensor);
  return !is_view(tensor.getDefiningOp());
}

bool merges_axes(Operation* place, Value from, Value to) {
  Sizes sizes = sizes_around(place);
  return ir::merges_axes(sizes.of(from), sizes.of(to));
}

bool ends_in_loads(Operation* view) {
  return is_view(view) && llvm::all_of(view->getUses(), [](mlir::OpOperand& use) {
           return is_loaded(use) || ends_in_loads(use.getOwner());
         });
}

// Whether an op that has only an epilogue, such as a product, loads what the view gives by way of a broadcast.
bool is_broadcast_to_epilogue(Operation* view, bool is_repeated = false) {
  is_repeated = is_repeated || mlir::isa<BroadcastToOp>(view);
  return llvm::any_of(view->getUsers(), [&](Operation* user) {
    if (is_view(user)) return is_broadcast_to_epilogue(user, is_repeated);
    return is_repeated && user->hasAttr(kEpilogue) && !user->hasAttr(kPrologue);
  });
}

// Such an epilogue has few registers to spare. So work that makes a few vectors of several, as a batch norm makes
// its scale and shift, is done once and not for each place that they are repeated to.
bool would_crowd_epilogue(ElementwiseOp op, Operation* view) {
  const auto vectors = llvm::count_if(loaded_tensors(op), std::not_fn(is_uniform));
  return vectors > std::max<int64_t>(op.getNumResults(), 2) && is_broadcast_to_epilogue(view);
}

bool has_few_ops_behind(ElementwiseOp op, int& left_over) {
  return llvm::all_of(loaded_tensors(op), [&](Value loaded) {
    while (is_view(loaded.getDefiningOp())) loaded = memory_source(loaded);
    auto maker = loaded.getDefiningOp<ElementwiseOp>();
    if (!maker) return true;
    --left_over;
    return left_over >= 0 && has_few_ops_behind(maker, left_over);
  });
}

bool may_follow(ElementwiseOp op, mlir::OpResult result, Operation* view) {
  if (view->getBlock() != op->getBlock() || !ends_in_loads(view) || would_pass_update(op, view)) return false;
  if (would_crowd_epilogue(op, view)) return false;
  if (int left_over = kMostOpsBehindACopy; !result.hasOneUse() && !has_few_ops_behind(op, left_over)) return false;
  const bool is_alone = op.getNumResults() == 1;
  // The bounds are checked when a loaded tensor is sliced, so the op must load one.
  if (mlir::isa<ExtractSliceOp>(view)) {
    const bool is_partitioned = llvm::all_of(result.getUsers(), llvm::IsaPred<ExtractSliceOp>);
    return is_alone && !loaded_tensors(op).empty() && (is_partitioned || is_cheap(result));
  }
  const auto stays_a_view = [](Value loaded) { return is_uniform(loaded) || is_plain(loaded); };
  if (mlir::isa<ReshapeToOp>(view) && merges_axes(op, result, view->getResult(0)) &&
      !llvm::all_of(loaded_tensors(op), stays_a_view)) {
    return false;
  }
  return (is_alone && result.hasOneUse() && !mlir::isa<BroadcastToOp>(view)) || is_cheap(result);
}

// The views that lead from `source` to `value`, the last first.
std::vector<Operation*> views_between(Value source, Value value) {
  std::vector<Operation*> views;
  for (; value != source; value = memory_source(value)) views.push_back(value.getDefiningOp());
  return views;
}

// Whether two axes of the tensor can become one with no copy, if what owns its memory is row-major.
bool can_merge(Sizes& sizes, Value tensor, int64_t outer, int64_t inner) {
  const Shape shape = sizes.of(tensor);
  if (auto transpose = tensor.getDefiningOp<TransposeOp>())
    return can_merge(sizes, transpose.getX(), transpose.axes()[outer], transpose.axes()[inner]);
  if (auto broadcast = tensor.getDefiningOp<BroadcastToOp>()) {
    const Shape from = sizes.of(broadcast.getX());
    const int64_t added = std::ssize(shape) - std::ssize(from);
    const auto is_repeated = [&](int64_t axis) { return axis < added || is_one(from[axis - added]); };
    return is_repeated(outer) && is_repeated(inner);
  }
  return is_plain(tensor) && outer < inner && std::all_of(shape.begin() + outer + 1, shape.begin() + inner, is_one);
}

// For transposes of one reshape: whether the axes that the reshape made of one can become one again in the tensor.
bool has_split_axes_together(Value tensor, llvm::ArrayRef<Operation*> views) {
  auto reshape = mlir::dyn_cast<ReshapeToOp>(views.back());
  if (!reshape || !llvm::all_of(views.drop_back(), llvm::IsaPred<TransposeOp>)) return false;
  const auto axis_of_tensor = [&](int64_t axis) {
    for (Operation* view : llvm::reverse(views.drop_back()))
      axis = mlir::invertPermutationVector(mlir::cast<TransposeOp>(view).axes())[axis];
    return axis;
  };
  Sizes sizes = sizes_around(reshape);
  for (const AxisGroup& group : reshape_groups(sizes.of(reshape.getX()), sizes.of(reshape.getResult()))) {
    for (size_t i = 1; i < group.to.size(); ++i) {
      if (!can_merge(sizes, tensor, axis_of_tensor(group.to[i - 1]), axis_of_tensor(group.to[i]))) return false;
    }
  }
  return true;
}

bool can_be_undone_on(Value tensor, llvm::ArrayRef<Operation*> views) {
  bool is_row_major = is_plain(tensor);
  for (Operation* view : views) {
    if (auto transpose = mlir::dyn_cast<TransposeOp>(view)) {
      is_row_major = is_row_major && llvm::is_sorted(transpose.axes());
    } else if (!is_row_major && merges_axes(view, view->getResult(0), view->getOperand(0))) {
      return is_uniform(tensor) || has_split_axes_together(tensor, views);
    }
  }
  return true;
}

Value undo_view(mlir::OpBuilder& builder, Operation* view, Value tensor) {
  const Value source = view->getOperand(0);
  if (auto transpose = mlir::dyn_cast<TransposeOp>(view)) {
    return TransposeOp::create(builder, view->getLoc(), with_element_of(tensor, tensor_type(source)), tensor,
                               builder.getI64ArrayAttr(mlir::invertPermutationVector(transpose.axes())));
  }
  Sizes sizes = sizes_around(view);
  return sizes.reshape(builder, tensor, tensor_type(source), sizes.of(source));
}

// Only the `?` of their types may differ.
void replace(mlir::OpBuilder& builder, Value old, Value made) {
  if (made.getType() != old.getType()) {
    const auto axes = builder.getI64ArrayAttr(llvm::to_vector(llvm::seq(tensor_type(old).getRank())));
    made = TransposeOp::create(builder, old.getLoc(), old.getType(), made, axes);
  }
  old.replaceAllUsesWith(made);
}

}  // namespace

bool is_cheap(mlir::OpResult result) {
  FusedExpr expr = FusedParts(result.getOwner()).exprs.at(kExpr);
  expr.stores = {{0, expr.stores.at(static_cast<int>(result.getResultNumber()))}};
  expr = expr.pruned();
  int cost = 0;
  // Neighbouring places share most of the work on coordinates.
  for (const auto& [instruction, finds_places] : llvm::zip(expr.instructions(), expr.addressing()))
    cost += finds_places && instruction.opcode != "load_at" && instruction.type == KC_ELEMENT_I64
                ? 0
                : cost_of(instruction);
  return cost <= kCheap;
}

bool move_after_views(ElementwiseOp op) {
  std::vector<Operation*> views;
  for (const mlir::OpResult result : op->getResults()) {
    if (llvm::all_of(result.getUsers(), [&](Operation* view) { return may_follow(op, result, view); }))
      llvm::append_range(views, result.getUsers());
  }
  for (Operation* view : views) {
    mlir::OpBuilder builder(view);
    ElementwiseOp moved = repeat_like(builder, op, view->getResult(0),
                                      [&](Value loaded) { return apply_view(builder, view, loaded); });
    replace(builder, view->getResult(0),
            moved.getResult(mlir::cast<mlir::OpResult>(view->getOperand(0)).getResultNumber()));
    view->erase();
    trim_op(moved);
  }
  if (views.empty()) return false;
  if (!erase_if_unused(op)) trim_op(op);
  return true;
}

Value before_views(Value loaded) {
  while (loaded.hasOneUse() && mlir::isa_and_present<TransposeOp, ReshapeToOp>(loaded.getDefiningOp()) &&
         memory_source(loaded).hasOneUse()) {
    loaded = memory_source(loaded);
  }
  return loaded;
}

Operation* move_before_views(ElementwiseOp op, Value loaded) {
  const Value source = before_views(loaded);
  const std::vector<Operation*> views = views_between(source, loaded);
  if (!llvm::all_of(loaded_tensors(op),
                    [&](Value other) { return other == loaded || can_be_undone_on(other, views); }))
    return nullptr;
  mlir::OpBuilder builder(op);
  ElementwiseOp moved = repeat_like(builder, op, source, [&](Value other) {
    if (other == loaded) return source;
    for (Operation* view : views) other = undo_view(builder, view, other);
    return other;
  });
  for (const auto [old, made] : llvm::zip(op->getResults(), moved->getResults())) {
    Value viewed = made;
    for (Operation* view : llvm::reverse(views)) viewed = apply_view(builder, view, viewed);
    replace(builder, old, viewed);
  }
  erase_if_unused(op);
  return moved;
}

bool move_before_concat(ElementwiseOp op) {
  const auto tensors = loaded_tensors(op);
  auto concat = tensors.size() == 1 ? tensors[0].getDefiningOp<mlir::tensor::ConcatOp>() : nullptr;
  if (!concat || op.getNumResults() != 1 || concat->getBlock() != op->getBlock() || !concat->hasOneUse() ||
      would_pass_update(concat, op)) {
    return false;
  }
  mlir::OpBuilder builder(op);
  llvm::SmallVector<Value> pieces;
  for (const Value piece : concat.getInputs())
    pieces.push_back(repeat_like(builder, op, piece, [&](Value /*whole*/) { return piece; }).getResult(0));
  const RankedTensorType type = with_element_of(op.getResult(0), concat.getType());
  replace(builder, op.getResult(0),
          mlir::tensor::ConcatOp::create(builder, concat.getLoc(), type, concat.getDim(), pieces));
  erase_if_unused(op);
  return true;
}

}  // namespace kernelc::ir
