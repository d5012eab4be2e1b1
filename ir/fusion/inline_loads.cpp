#include "ir/fusion/inline_loads.hpp"

#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/fusion/indexed_expr.hpp"
#include "ir/fusion/merging.hpp"
#include "ir/fusion/move_views.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::tensor::ExtractSliceOp;
using Coordinates = std::vector<int>;

// A tensor that an op reads, and the views that lead to it from a kcl.elementwise.
struct Read {
  Read(Value tensor, bool at_coordinates) : value(tensor), is_indexed(at_coordinates), source(tensor) {
    for (; is_view(source.getDefiningOp()); source = memory_source(source)) views.push_back(source.getDefiningOp());
  }

  template <class View>
  bool passes() const {
    return llvm::any_of(views, llvm::IsaPred<View>);
  }

  Value value;
  bool is_indexed;  // whether it is read by `load_at`, and not by `load`
  Value source;
  std::vector<Operation*> views;  // the last first
};

// ---- Whether it pays ----

// Whether every op that reads the value could compute it, so that nothing would have to store it.
bool is_only_inlined(Value value, mlir::Block* block) {
  return llvm::all_of(value.getUses(), [&](mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (user->getBlock() != block) return false;
    if (is_view(user)) return is_only_inlined(user->getResult(0), block);
    return takes_indexed(user) && use.getOperandNumber() >= FusedValues(user).own_inputs.size();
  });
}

// Whether the op would compute each element about once. Checked indices may name one element any number of times.
bool is_read_once(Operation* op, const Read& read) {
  const auto has_one_use = [](Operation* view) { return view->hasOneUse(); };
  if (!read.source.hasOneUse() || !llvm::all_of(read.views, has_one_use) || read.passes<BroadcastToOp>())
    return false;
  const FusedParts parts(op);
  int count = 0;
  for (const auto& [name, expr] : parts.exprs) {
    for (const FusedExpr::Instruction& each : expr.instructions()) {
      if (each.opcode != "load_at" || parts.indexed[each.slot()] != read.value) continue;
      if (expr.has("check_index") || std::ssize(each.operands) < range_rank(op, name)) return false;
      ++count;
    }
  }
  return count <= 1;
}

bool is_worth_inlining(Operation* op, const Read& read) {
  auto producer = read.source.getDefiningOp<ElementwiseOp>();
  if (!producer || producer->getBlock() != op->getBlock() || !run_on_one_plugin(producer, op)) return false;
  // Merging and moving views serve the other cases better.
  if (!read.is_indexed && (read.views.empty() || !is_indexed(producer))) return false;
  // A check must see all of its indices, and no place outside them.
  if (FusedParts(producer).exprs.at(kExpr).has("check_index") && (read.is_indexed || read.passes<ExtractSliceOp>()))
    return false;
  Sizes sizes(op->getParentOfType<mlir::func::FuncOp>());
  for (Operation* view : read.views) {
    // Taking an axis apart would cost divisions at every place.
    if (mlir::isa<ReshapeToOp>(view) && merges_axes(sizes.of(view->getOperand(0)), sizes.of(view->getResult(0))))
      return false;
    if (!mlir::isa<ReshapeToOp, TransposeOp, BroadcastToOp, ExtractSliceOp>(view)) return false;
  }
  return is_only_inlined(read.source, op->getBlock()) && !would_pass_update(producer, op) &&
         (is_cheap(mlir::cast<mlir::OpResult>(read.source)) ||
          (producer->getNumResults() == 1 && is_read_once(op, read)));
}

// ---- Rewriting ----

class LoadInliner {
 public:
  LoadInliner(Operation* op, const Read& read)
      : op_(op), read_(read), sizes_(op->getParentOfType<mlir::func::FuncOp>()) {}

  // Null, with the op as it was, if it would outgrow a kernel's limits.
  Operation* run(FusedParts parts) {
    writer_.operands.loaded = parts.loaded;
    writer_.operands.indexed = parts.indexed;
    for (auto& [name, expr] : parts.exprs) expr = rewritten(parts, expr, range_rank(op_, name));
    parts.loaded = writer_.operands.loaded;
    parts.indexed = writer_.operands.indexed;
    if (!is_within_limits(op_, parts)) return nullptr;
    // Lowering a slice is what checks its bounds, and these may no longer be lowered.
    for (Operation* slice : llvm::make_filter_range(read_.views, llvm::IsaPred<ExtractSliceOp>)) {
      const SizeRules rules(slice, sizes_);
      for (const SizeRule& rule : rules.all()) {
        const Value left = sizes_.value_of(rule.left.value);
        require_for(slice, left, rule.relation, sizes_.value_of(rule.right.value), rule.fault_with_sizes());
      }
    }
    return rebuild_op(op_, parts);
  }

 private:
  FusedExpr rewritten(const FusedParts& parts, const FusedExpr& expr, int64_t rank) {
    FusedExpr& made = writer_.expr = {};
    const std::vector<int> numbers = made.append(expr, [&](const FusedExpr::Instruction& each) {
      if (each.opcode != (read_.is_indexed ? "load_at" : "load")) return made.add(each);
      if ((read_.is_indexed ? parts.indexed : parts.loaded)[each.slot()] != read_.value) return made.add(each);
      Coordinates at = read_.is_indexed ? each.operands : writer_.indices(rank);
      for (Operation* view : read_.views) at = before(view, at);
      return compute(at);
    });
    for (const auto& [output, value] : expr.stores) made.store(output, numbers[value]);
    if (expr.yielded) made.yield(numbers[*expr.yielded]);
    return made;
  }

  int compute(const Coordinates& at) {
    const auto result = mlir::cast<mlir::OpResult>(read_.source);
    const FusedParts producer(result.getOwner());
    const FusedExpr& expr = producer.exprs.at(kExpr);
    const std::vector<int> numbers = writer_.expr.append_each(expr, [&](const FusedExpr::Instruction& each) {
      if (each.opcode == "index") return at[each.slot()];
      if (each.opcode == "load_at") return writer_.load_at(producer.indexed[each.slot()], each.operands);
      if (each.opcode != "load") return writer_.expr.add(each);
      const Value loaded = producer.loaded[each.slot()];
      return is_tensor(loaded) ? writer_.load_at(loaded, at) : writer_.operands.load(writer_.expr, loaded);
    });
    return numbers[expr.stores.at(static_cast<int>(result.getResultNumber()))];
  }

  // The coordinates in a view's operand of a place in its result.
  Coordinates before(Operation* view, const Coordinates& at) {
    const Shape from = sizes_.of(view->getOperand(0));
    const Shape to = sizes_.of(view->getResult(0));
    Coordinates source(from.size(), writer_.size(whole(0)));
    if (auto transpose = mlir::dyn_cast<TransposeOp>(view)) {
      for (const auto [axis, coordinate] : llvm::zip(transpose.axes(), at)) source[axis] = coordinate;
    } else if (mlir::isa<BroadcastToOp>(view)) {
      for (size_t axis = 0, own = to.size() - from.size(); axis < from.size(); ++axis, ++own) {
        if (is_one(from[axis])) continue;
        // Only a call knows whether any other size is 1.
        const bool is_kept = from[axis] == to[own] || is_constant(from[axis]);
        source[axis] = is_kept ? at[own] : writer_.apply("minsi", at[own], writer_.size(from[axis] - whole(1)));
      }
    } else if (auto slice = mlir::dyn_cast<ExtractSliceOp>(view)) {
      before_slice(slice, at, source);
    } else {
      for (const AxisGroup& group : reshape_groups(from, to)) {
        if (group.from.empty()) continue;
        source[group.from.front()] =
            writer_.linear(llvm::map_to_vector(group.to, [&](int axis) { return at[axis]; }),
                           llvm::map_to_vector(group.to, [&](int axis) { return to[axis]; }));
      }
    }
    return source;
  }

  void before_slice(ExtractSliceOp slice, const Coordinates& at, Coordinates& source) {
    const auto integer = [&](mlir::OpFoldResult value) {
      const auto written = mlir::dyn_cast<mlir::Attribute>(value);
      return written ? whole(count_of(written)) : sizes_.of_integer(mlir::cast<Value>(value));
    };
    const llvm::SmallBitVector dropped = slice.getDroppedDims();
    auto next = at.begin();
    for (size_t axis = 0; axis < source.size(); ++axis) {
      const plan::Expression offset = integer(slice.getMixedOffsets()[axis]);
      const plan::Expression stride = integer(slice.getMixedStrides()[axis]);
      if (!dropped[axis]) source[axis] = *next++;
      if (!is_one(stride)) source[axis] = writer_.apply("muli", source[axis], writer_.size(stride));
      if (offset != whole(0)) source[axis] = writer_.apply("addi", source[axis], writer_.size(offset));
    }
  }

  Operation* op_;
  const Read& read_;
  Sizes sizes_;
  IndexedExpr writer_{sizes_};
};

// Null if there is nothing to inline.
Operation* inline_one(Operation* op) {
  const FusedValues values(op);
  for (const bool at_coordinates : {true, false}) {
    for (const Value tensor : at_coordinates ? values.indexed : values.loaded) {
      const Read read(tensor, at_coordinates);
      Operation* producer = read.source.getDefiningOp<ElementwiseOp>();
      if (producer == nullptr || !is_worth_inlining(op, read)) continue;
      const bool stays = llvm::any_of(producer->getResults(),
                                      [&](Value other) { return other != read.source && !other.use_empty(); });
      Operation* made = LoadInliner(op, read).run(FusedParts(op));
      if (made == nullptr) continue;
      if (stays && read.source.use_empty()) trim_op(producer);
      return made;
    }
  }
  return nullptr;
}

}  // namespace

bool inline_loads(Operation* op) {
  bool changed = false;
  while (takes_indexed(op) && (op = inline_one(op)) != nullptr) changed = true;
  return changed;
}

}  // namespace kernelc::ir
