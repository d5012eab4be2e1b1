// For the `verify` and the `sizes` of the ops on sparse matrices.
#pragma once

#include "ir/dialect/complex.hpp"
#include "ir/ops/sparse/sparse.hpp"

namespace kernelc::ir {

inline bool is_sparse_float(mlir::Type type) {
  return type.isF64() || type.isF32() || type.isF16() || type.isBF16();
}
inline bool is_pattern(mlir::Value value) { return dense_type(value).getElementType().isInteger(1); }

// Reports an op's first fault. Later checks then do nothing, so each may rely on those before it.
class SparseChecks {
 public:
  explicit SparseChecks(mlir::Operation* op) : op_(op) {}

  template <class... Parts>
  SparseChecks& that(bool holds, const Parts&... otherwise) {
    if (passed_ && !holds) (error_at(op_) << ... << otherwise);
    passed_ = passed_ && holds;
    return *this;
  }

  SparseChecks& floats(const char* role, mlir::Value value) {
    return that(is_sparse_float(part_type(element(value))), role, " must hold f64, f32, f16 or bf16, not ",
                element(value));
  }

  SparseChecks& ranks(const char* role, mlir::Value value, int64_t least, int64_t most, const char* shapes) {
    return that(rank(value) >= least && rank(value) <= most, role, " must be ", shapes, ", not ", value.getType());
  }

  SparseChecks& features(const char* role, mlir::Value value) {
    return floats(role, value).ranks(role, value, 2, 3, "[n, d] or [n, heads, d]");
  }

  SparseChecks& same_element(const char* role, mlir::Value value, const char* other_role, mlir::Value other) {
    return that(element(value) == element(other), role, " must have the element type of ", other_role, ", ",
                element(other), ", not ", element(value));
  }

  // The rank and the element type.
  SparseChecks& like_q(const char* role, mlir::Value value) {
    const mlir::Value q = op_->getOperand(1);
    return same_element(role, value, "q", q)
        .that(rank(value) == rank(q), role, " must have the rank of q: q is ", q.getType(), " and ", role, " is ",
              value.getType());
  }

  SparseChecks& q_and_k() { return features("q", op_->getOperand(1)).like_q("k", op_->getOperand(2)); }

  SparseChecks& for_each_head(const char* role, mlir::Value value) {
    const mlir::Value q = op_->getOperand(1);
    return that(rank(value) == rank(q) - 1, role, " must have one axis fewer than q: q is ", q.getType(), " and ",
                role, " is ", value.getType());
  }

  // An optional tensor in the type of the sums.
  SparseChecks& sums(const char* role, mlir::Value value) {
    if (!value) return *this;
    const mlir::Value q = op_->getOperand(1);
    return for_each_head(role, value)
        .that(element(value) == sum_type_of(q), role, " must hold ", mlir::Type(sum_type_of(q)), " where q holds ",
              element(q), ", not ", element(value));
  }

  mlir::LogicalResult passed() const { return mlir::success(passed_); }

 private:
  static mlir::Type element(mlir::Value value) { return dense_type(value).getElementType(); }
  static int64_t rank(mlir::Value value) { return dense_type(value).getRank(); }

  mlir::Operation* op_;
  bool passed_ = true;
};

// The size rules of an op whose first operand is sparse. The others must have the ranks that its verifier allows.
class SparseSizes {
 public:
  enum Axis { kEntries = -1, kRows, kColumns, kHeads };

  struct Operand {
    const char* role;
    mlir::Value value;

    int64_t rank() const { return dense_type(value).getRank(); }
  };

  SparseSizes(SizeRules& rules, mlir::Value matrix) : rules_(rules), matrix_{"the sparse matrix", matrix} {}

  plan::Expression size(Axis axis) { return of(matrix_, axis).value; }
  // The size given, and then the tensor's from its second on.
  Shape with_features(plan::Expression first, mlir::Value tensor);
  // The sizes given, and then the heads of a q, k or v that has them.
  Shape with_heads(Shape sizes, mlir::Value tensor);

  // The tensor has a row for each row, column or entry of the matrix.
  void one_for_each(const Operand& tensor, Axis axis);
  // Likewise, and it has one value for each head of q.
  void for_each_head(const Operand& tensor, Axis axis, mlir::Value q);
  void same_heads(const Operand& left, const Operand& right);
  void same_heads_as_matrix(const Operand& tensor);
  void same_features(const Operand& left, const Operand& right);
  void q_and_k(mlir::Value q, mlir::Value k);

 private:
  Size of(const Operand& operand, int64_t axis) { return rules_.of(operand.role, operand.value, axis); }
  void same(const Size& left, const Size& right, const char* what);

  SizeRules& rules_;
  Operand matrix_;
};

}  // namespace kernelc::ir
