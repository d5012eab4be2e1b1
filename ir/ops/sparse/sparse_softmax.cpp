#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/launch.hpp"
#include "ir/ops/sparse/sparse_softmax.td.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kSparseSoftmax("sparse.softmax", [](const LaunchView& launch) {
  return sweep_over_entries(launch, {.has_softmax = true});
});

}  // namespace

mlir::LogicalResult verify_sparse_softmax(mlir::Operation* op) {
  const mlir::Value matrix = op->getOperand(0);
  const mlir::Value result = op->getResult(0);
  if (!is_sparse(result)) return error_at(op) << "the result must be sparse, as x is, not " << result.getType();
  return SparseChecks(op).floats("the result", result).floats("x", is_pattern(matrix) ? result : matrix).passed();
}

mlir::LogicalResult SparseSoftmaxOp::verify() { return verify_sparse_softmax(*this); }

void SparseSoftmaxOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getMatrix())); }

void SparseSoftmaxOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, nullptr);
  call.launch.inputs.push_back(call.scalars(values_as(lowerer, getMatrix(), sum_type_of(getResult()))));
  call.launch.outputs = {call.scalars(getResult())};
  call.add(kSparseSoftmax, {});
}

}  // namespace kernelc::ir
