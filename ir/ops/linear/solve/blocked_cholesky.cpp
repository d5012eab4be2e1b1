// kcl.blocked_cholesky. A leaf is a block column: its diagonal block is factored, and the rows below are solved
// for. An update subtracts from the lower trapezoid of the block columns that follow.
#include <kernelc/elements.hpp>

#include "ir/dialect/complex.hpp"
#include "ir/ops/linear/solve/blocked.td.hpp"
#include "ir/ops/linear/solve/leaves.hpp"
#include "ir/ops/linear/solve/recursion.hpp"
#include "ir/ops/linear/solve/solves.hpp"

namespace kernelc::ir {
namespace {

constexpr const char* kNotPositiveDefinite =
    "kc.cholesky: the matrix is not positive definite: pivot {place}, counted from 1, is not positive";

void fill_with_zeros(FunctionBuilder& builder, plan::ValueId tensor, mlir::Operation* op) {
  const kc_element element = builder.type(tensor).element;
  const plan::ValueId zero =
      builder.add_constant(element, {}, std::vector<int64_t>(is_complex_element(element) ? 2 : 1));
  builder.copy(builder.broadcast(zero, Shape(builder.shape(tensor))), tensor, short_place_of(op));
}

}  // namespace

mlir::LogicalResult BlockedCholeskyOp::verifyRegions() { return verify_update(*this); }

void BlockedCholeskyOp::sizes(SizeRules& rules) { factor_sizes(rules, *this); }

// If a is Uᴴ · U, then its transpose has the lower factor Uᵀ. So the upper triangle needs only a view.
void BlockedCholeskyOp::lower(Lowerer& lowerer) {
  FunctionBuilder& builder = lowerer.builder;
  Recursion steps(lowerer, *this, getA());
  const plan::ValueId a = as_matrices(builder, lowerer.id(getFactor()), !getLower());
  const plan::ValueId status = as_batch(builder, lowerer.id(getStatus()), 1);
  const plan::Expression order = steps.all(a, 1).end;
  const Blocks blocks(order);

  steps.repeat(blocks.count(), [&](const plan::Expression& index) {
    const Span leaf = blocks.leaf(index);
    const plan::ValueId diagonal = steps.block(a, {leaf, leaf});
    steps.factor(kCholeskyBlock, {{"zero_upper", int64_t{getZeroOther()}}}, {diagonal, status}, leaf.first,
                 getChecked() ? kNotPositiveDefinite : "");
    if (!blocks.may_be_several()) return;
    const Span below{leaf.end, order};
    steps.unless_empty(below, [&] {
      // x · Lᴴ = b is conj(L) · xᵀ = bᵀ.
      steps.apply_triangular({.conj = is_complex(getA())}, diagonal,
                             steps.transposed(steps.block(a, {below, leaf})));
      if (getZeroOther()) fill_with_zeros(builder, steps.block(a, {leaf, below}), *this);
      const Span done = blocks.half_ending_with(index);
      const Span next = blocks.half_after(index);
      steps.update({.a = steps.block(a, {below, done}),
                    .b = steps.block(a, {next, done}),
                    .c = steps.block(a, {below, next})});
    });
  });
}

}  // namespace kernelc::ir
