#include "ir/dialect/complex.hpp"
#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/launch.hpp"
#include "ir/ops/sparse/spmm.td.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kSpmm("sparse.spmm",
                   [](const LaunchView& launch) { return sweep_over_entries(launch, {.multiplied = {2}}); });

Shape sparse_product_shape(SizeRules& rules, mlir::Value matrix, mlir::Value x) {
  SparseSizes sparse(rules, matrix);
  sparse.one_for_each({"x", x}, SparseSizes::kColumns);
  sparse.same_heads_as_matrix({"x", x});
  return sparse.with_features(sparse.size(SparseSizes::kRows), x);
}

}  // namespace

// ---- kc.spmm ----

bool SpmmOp::is_fp64() { return part_type(getX().getType().getElementType()).isF64(); }

mlir::LogicalResult SpmmOp::verify() {
  const mlir::Value matrix = getMatrix();
  const mlir::Value values = is_pattern(matrix) ? mlir::Value(getX()) : matrix;
  return SparseChecks(*this)
      .floats("x", getX())
      .floats("the sparse matrix", values)
      .floats("the result", getResult())
      .ranks("x", getX(), 1, 3, "[n], [n, d] or [n, heads, d]")
      .ranks("x", getX(), dense_type(matrix).getRank() == 3 ? 3 : 1, 3,
             "[n, heads, d] where the sparse matrix has heads")
      .that(part_type(element_type(values.getType())).isF64() == is_fp64(),
            "both operands must hold f64, or neither: the sparse matrix is ", matrix.getType(), " and x is ",
            getX().getType())
      .that(is_complex(getResult()) == (is_complex(matrix) || is_complex(getX())),
            "the result must be complex if an operand is, and only then, not ", getType())
      .that(is_fp64() || (!getAccuracy() && !getFp64()), "accuracy and fp64 apply only to f64, not to ",
            getX().getType().getElementType())
      .passed();
}

void SpmmOp::sizes(SizeRules& rules) {
  rules.result(getResult(), sparse_product_shape(rules, getMatrix(), getX()));
}

void SpmmOp::widen(const Defaults& defaults) {
  widen_sparse_operands(*this);
  if (is_widened(*this) && asks_native_and_exact(defaults)) pass_over_default_fp64(*this, defaults);
}

mlir::LogicalResult SpmmOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getX(), defaults);
}

void SpmmOp::lower(Lowerer& lowerer) {
  SparseLaunch call(lowerer, *this, getX());
  call.launch.inputs.push_back(call.scalars(values_as(lowerer, getMatrix(), sum_type_of(getX()))));
  call.read_features(getX());
  call.launch.outputs = {call.features(getResult())};
  if (is_fp64()) call.launch.fp64 = "native";
  call.add(kSpmm, {});
}

// ---- kcl.spmv ----

void SpmvOp::sizes(SizeRules& rules) { rules.range(sparse_product_shape(rules, getInputs()[0], getInputs()[1])); }

void SpmvOp::lower(Lowerer& lowerer) {
  const mlir::Value x = getInputs()[1];
  SparseLaunch call(lowerer, *this, x);
  call.launch.inputs.push_back(call.scalars(values_as(lowerer, getInputs()[0], sum_type_of(x))));
  call.launch.inputs.push_back(lowerer.id(x));
  launch_by_method(lowerer, *this, kSpmv, declared_attributes(*this), std::move(call.launch));
}

}  // namespace kernelc::ir
