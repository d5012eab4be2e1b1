#include "ir/lowering/lowering.hpp"
#include "ir/ops/sparse/checks.hpp"
#include "ir/ops/sparse/values.td.hpp"

namespace kernelc::ir {

// ---- kc.values ----

mlir::LogicalResult ValuesOp::verify() {
  return SparseChecks(*this).same_element("the result", getResult(), "the sparse matrix", getMatrix()).passed();
}

void ValuesOp::sizes(SizeRules& rules) {
  SparseSizes sparse(rules, getMatrix());
  Shape shape{sparse.size(SparseSizes::kEntries)};
  if (dense_type(getMatrix()).getRank() == 3) shape.push_back(sparse.size(SparseSizes::kHeads));
  rules.result(getResult(), shape);
}

void ValuesOp::lower(Lowerer& lowerer) { lowerer.bind(getResult(), sparse_values(lowerer, getMatrix())); }

// ---- kc.with_values ----

mlir::LogicalResult WithValuesOp::verify() {
  return SparseChecks(*this)
      .ranks("values", getValues(), 1, 2, "[entries] or [entries, heads]")
      .that(!is_pattern(getValues()), "values can't be i1, since every entry of a pattern counts")
      .same_element("the result", getResult(), "the values", getValues())
      .passed();
}

void WithValuesOp::sizes(SizeRules& rules) {
  SparseSizes sparse(rules, getPattern());
  sparse.one_for_each({"values", getValues()}, SparseSizes::kEntries);
  Shape shape = sparse.with_features(sparse.size(SparseSizes::kColumns), getValues());
  shape.insert(shape.begin(), sparse.size(SparseSizes::kRows));
  shape.push_back(sparse.size(SparseSizes::kEntries));
  rules.result(getResult(), shape);
}

void WithValuesOp::lower(Lowerer& lowerer) { lowerer.bind(getResult(), lowerer.id(getValues())); }

// ---- kcl.rows ----

void RowsOp::lower(Lowerer& lowerer) { lowerer.bind_integer(getResult(), lowerer.shape(getPattern())[0]); }

}  // namespace kernelc::ir
