// kcl.blocked_triangular. A solve alternates a leaf, which finishes some unknowns, with an update of the rows that
// follow. A product undoes those steps, from the last to the first.
#include "ir/ops/linear/solve/blocked.td.hpp"
#include "ir/ops/linear/solve/recursion.hpp"

namespace kernelc::ir {

mlir::LogicalResult BlockedTriangularOp::verifyRegions() { return verify_update(*this); }

void BlockedTriangularOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getB())); }

void BlockedTriangularOp::lower(Lowerer& lowerer) {
  Recursion steps(lowerer, *this, getB());
  const plan::ValueId a = as_matrices(lowerer.builder, lowerer.id(getA()), getTransA());
  const plan::ValueId x = as_matrices(lowerer.builder, lowerer.id(getResult()), getTransB());
  const Blocks blocks(steps.all(a, 1).end, /*backward=*/!getLower());
  const Span columns = steps.all(x, 2);

  const auto leaf = [&](const plan::Expression& index) {
    const Span rows = blocks.leaf(index);
    const plan::ValueId diagonal = steps.block(a, {rows, rows});
    steps.apply_triangular({getSolve(), getLower(), getConj(), getUnitDiagonal()}, diagonal,
                           steps.block(x, {rows, columns}));
  };
  const auto update = [&](const plan::Expression& index) {
    if (!blocks.may_be_several()) return;
    const Span done = blocks.half_ending_with(index);
    const Span next = blocks.half_after(index);
    steps.unless_empty(next, [&] {
      steps.update({.a = steps.block(a, {next, done}),
                    .b = steps.transposed(steps.block(x, {done, columns})),
                    .c = steps.block(x, {next, columns})});
    });
  };
  steps.repeat(blocks.count(), [&](const plan::Expression& index) {
    if (getSolve()) {
      leaf(index);
      update(index);
    } else {
      const plan::Expression reversed = blocks.count() - whole(1) - index;
      update(reversed);
      leaf(reversed);
    }
  });
}

}  // namespace kernelc::ir
