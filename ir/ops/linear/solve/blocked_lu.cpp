// kcl.blocked_lu and kcl.swap_rows. The factorisation is Toledo's, by halves of the columns: factor the left half,
// apply its swaps to the right half, solve for that half's rows of U, update the rest, factor that, and apply its
// swaps to the left half.
#include "ir/ops/linear/solve/blocked.td.hpp"
#include "ir/ops/linear/solve/leaves.hpp"
#include "ir/ops/linear/solve/recursion.hpp"
#include "ir/ops/linear/solve/solves.hpp"

namespace kernelc::ir {
namespace {

using plan::Expression;
using plan::ValueId;
using Kind = Expression::Kind;

constexpr const char* kSingular = "kc.lu: the matrix is singular: pivot {place}, counted from 1, is 0";
// Pivots are i32, and a leaf has many.
constexpr int64_t kMostLevels = 26;

class LuLowering {
 public:
  LuLowering(Lowerer& lowerer, BlockedLuOp op)
      : steps_(lowerer, op, op.getA()),
        a_(as_matrices(lowerer.builder, lowerer.id(op.getLu()))),
        pivots_(as_batch(lowerer.builder, lowerer.id(op.getPivots()), 2)),
        status_(as_batch(lowerer.builder, lowerer.id(op.getStatus()), 1)),
        failure_(op.getChecked() ? kSingular : "") {}

  void emit() {
    steps_.repeat(blocks_.count(), [&](const Expression& index) {
      const Span leaf = blocks_.leaf(index);
      const ValueId panel = steps_.block(a_, {{leaf.first, rows_.end}, leaf});
      steps_.factor(kLuPanel, {}, {panel, steps_.block(pivots_, {leaf}), status_}, leaf.first, failure_);
      const Expression is_last = combine(Kind::kEqual, index + whole(1), blocks_.count());
      if (blocks_.may_be_several()) swap_left_halves(index, is_last);
      if (blocks_.may_be_several() || order_ != columns_) update_right_half(index, is_last);
    });
  }

 private:
  void swap(const Span& swaps, const Span& columns) {
    const ValueId pivots = steps_.block(pivots_, {swaps});
    steps_.swap_rows(pivots, swaps.first, steps_.block(a_, {rows_, columns}));
  }

  // Each right half that ends with this leaf hands its swaps to its left half. Swapping so late keeps most swaps in
  // long runs, which pass over a column once. The last leaf ends every half that it lies in, however short.
  void swap_left_halves(const Expression& index, const Expression& is_last) {
    const Expression trailing_ones = combine(Kind::kCountOnes, lowest_bit(index + whole(1)) - whole(1), whole(64));
    steps_.repeat(pick(is_last, min(index, whole(kMostLevels)), trailing_ones), [&](const Expression& level) {
      const Expression length = combine(Kind::kShiftLeft, whole(1), level);
      const Expression middle = combine(Kind::kAnd, index, whole(0) - length);
      // It is empty where the leaf lies in a left half.
      const Span left = blocks_.span(middle - combine(Kind::kAnd, index, length), middle);
      steps_.unless_empty(left, [&] { swap(blocks_.span(middle, index + whole(1)), left); });
    });
  }

  // After the last leaf, the left half is all the pivots' columns, and the right half is what a wide matrix has
  // more.
  void update_right_half(const Expression& index, const Expression& is_last) {
    const Expression end = index + whole(1);
    const Expression length = pick(is_last, end, lowest_bit(end));
    const Expression first = end - length;
    const Span next = blocks_.half_after(index);
    const Span right{next.first, max(next.end, is_last * columns_)};
    steps_.unless_empty(right, [&] {
      const Span left = blocks_.span(first, end);
      swap(left, right);
      const ValueId lower = steps_.block(a_, {{left.first, rows_.end}, left});
      solve_trapezoid(lower, steps_.block(a_, {{left.first, rows_.end}, right}), length);
    });
  }

  // A triangular solve for the top rows of x, which become U's. Its last update goes to all the rows below, and so
  // is the factorisation's own.
  void solve_trapezoid(ValueId lower, ValueId x, const Expression& length) {
    const Blocks blocks = blocks_.leading(plan::extent(lower, 2));
    const Span columns{whole(0), plan::extent(x, 2)};
    steps_.repeat(length, [&](const Expression& index) {
      const Span leaf = blocks.leaf(index);
      const ValueId diagonal = steps_.block(lower, {leaf, leaf});
      steps_.apply_triangular({.unit_diagonal = true}, diagonal, steps_.block(x, {leaf, columns}));
      if (!blocks_.may_be_several()) return;
      const Expression is_last = combine(Kind::kEqual, leaf.end, plan::extent(lower, 2));
      const Span done = blocks.half_ending_with(index);
      const Span next{leaf.end, max(blocks.half_after(index).end, is_last * plan::extent(x, 1))};
      steps_.unless_empty(next, [&] {
        steps_.update({.a = steps_.block(lower, {next, done}),
                       .b = steps_.transposed(steps_.block(x, {done, columns})),
                       .c = steps_.block(x, {next, columns})});
      });
    });
  }

  Recursion steps_;
  ValueId a_;
  ValueId pivots_;
  ValueId status_;
  std::string failure_;
  Span rows_ = steps_.all(a_, 1);
  Expression columns_ = steps_.all(a_, 2).end;
  Expression order_ = steps_.all(pivots_, 1).end;
  Blocks blocks_{order_};
};

}  // namespace

// ---- kcl.blocked_lu ----

mlir::LogicalResult BlockedLuOp::verifyRegions() { return verify_update(*this); }

void BlockedLuOp::sizes(SizeRules& rules) { factor_sizes(rules, *this); }

void BlockedLuOp::lower(Lowerer& lowerer) { LuLowering(lowerer, *this).emit(); }

// ---- kcl.swap_rows ----

void SwapRowsOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getX())); }

void SwapRowsOp::lower(Lowerer& lowerer) {
  FunctionBuilder& builder = lowerer.builder;
  const ValueId x = builder.copy(lowerer.id(getX()), lowerer.id(getResult()), short_place_of(*this));
  builder.launch(kSwapRows, {{"backward", int64_t{getBackward()}}},
                 {.inputs = {as_batch(builder, lowerer.id(getPivots()), 2)},
                  .outputs = {as_matrices(builder, x)},
                  .parameters = {whole(0)},
                  .location = short_place_of(*this),
                  .counters = lowerer.counters(),
                  .bad_index = "kc.lu_solve: entry {place} of pivots is no row of the matrix"});
}

}  // namespace kernelc::ir
