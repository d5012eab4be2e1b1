#include "ir/ops/sparse/checks.hpp"

#include <fmt/format.h>

namespace kernelc::ir {

Shape SparseSizes::with_features(plan::Expression first, mlir::Value tensor) {
  Shape shape = rules_.of(tensor);
  shape.front() = std::move(first);
  return shape;
}

Shape SparseSizes::with_heads(Shape sizes, mlir::Value tensor) {
  if (tensor_type(tensor).getRank() == 3) sizes.push_back(rules_.of(tensor)[1]);
  return sizes;
}

void SparseSizes::one_for_each(const Operand& tensor, Axis axis) {
  constexpr std::array kUnits{"entry", "row", "column"};
  rules_.equal(
      of(tensor, 0), of(matrix_, axis),
      fmt::format("{} must have a row for each {} of the sparse matrix", tensor.role, kUnits.at(axis - kEntries)));
}

void SparseSizes::for_each_head(const Operand& tensor, Axis axis, mlir::Value q) {
  one_for_each(tensor, axis);
  if (tensor_type(q).getRank() == 3) same(of(tensor, 1), of({"q", q}, 1), "number of heads");
}

void SparseSizes::same(const Size& left, const Size& right, const char* what) {
  rules_.equal(left, right, fmt::format("{} and {} differ in their {}", left.role, right.role, what));
}

void SparseSizes::same_heads(const Operand& left, const Operand& right) {
  if (left.rank() == 3 && right.rank() == 3) same(of(left, 1), of(right, 1), "number of heads");
}

void SparseSizes::same_heads_as_matrix(const Operand& tensor) {
  if (matrix_.rank() == 3) same(of(tensor, 1), of(matrix_, kHeads), "number of heads");
}

void SparseSizes::same_features(const Operand& left, const Operand& right) {
  same_heads(left, right);
  same(of(left, -1), of(right, -1), "feature size");
}

void SparseSizes::q_and_k(mlir::Value q, mlir::Value k) {
  one_for_each({"q", q}, kRows);
  one_for_each({"k", k}, kColumns);
  same_features({"q", q}, {"k", k});
}

}  // namespace kernelc::ir
