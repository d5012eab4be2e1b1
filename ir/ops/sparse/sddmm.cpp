#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/launch.hpp"
#include "ir/ops/sparse/sddmm.td.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kSddmm("sparse.sddmm",
                    [](const LaunchView& launch) { return sweep_over_entries(launch, {.multiplied = {1}}); });

template <class Op>
void scores_sizes(SizeRules& rules, Op op) {
  SparseSizes sparse(rules, op.getPattern());
  sparse.q_and_k(op.getQ(), op.getK());
  Shape shape = sparse.with_heads({sparse.size(SparseSizes::kRows), sparse.size(SparseSizes::kColumns)}, op.getQ());
  shape.push_back(sparse.size(SparseSizes::kEntries));
  rules.result(op.getResult(), shape);
}

}  // namespace

// ---- kc.sddmm ----

mlir::LogicalResult SddmmOp::verify() {
  return SparseChecks(*this).q_and_k().floats("the result", getResult()).passed();
}

void SddmmOp::sizes(SizeRules& rules) { scores_sizes(rules, *this); }

void SddmmOp::widen(const Defaults& /*defaults*/) { widen_sparse_operands(*this, 1); }

void SddmmOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, getQ());
  call.read_features({getQ(), getK()});
  call.launch.outputs = {call.scalars(getResult())};
  call.add(kSddmm, declared_attributes(*this));
}

// ---- kcl.scores_shape ----

mlir::LogicalResult ScoresShapeOp::verify() { return SparseChecks(*this).q_and_k().passed(); }

void ScoresShapeOp::sizes(SizeRules& rules) { scores_sizes(rules, *this); }

// Its result has been given its shape, and nothing reads its values.
void ScoresShapeOp::lower(Lowerer& /*lowerer*/) {}

}  // namespace kernelc::ir
