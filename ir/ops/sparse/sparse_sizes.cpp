// The sizes that each sparse op requires and gives. Its operands must have the ranks that the verifier allows.
#include <fmt/format.h>

#include "ir/ops/sparse/sparse_ops.hpp"

namespace kernelc::ir {
namespace {

using Size = SparseSizes::Size;
using SizeList = std::vector<Size>;
using enum SparseSizes::Axis;

struct Operand {
  const char* role;
  mlir::Value value;

  int rank() const { return static_cast<int>(dense_type(value).getRank()); }
  Size operator[](int axis) const { return {role, value, axis}; }

  // The sizes given, then this operand's from `first` up to `last`.
  SizeList after(SizeList sizes, int first, int last) const {
    for (int axis = first; axis < last; ++axis) sizes.push_back((*this)[axis]);
    return sizes;
  }
  SizeList after(SizeList sizes, int first) const { return after(std::move(sizes), first, rank()); }
  // The sizes given, then the heads of a q, k or v that has them.
  SizeList with_heads(SizeList sizes) const { return after(std::move(sizes), 1, rank() - 1); }
};

class Writer {
 public:
  Writer(mlir::Operation* op, SparseSizes& sizes)
      : op_(op), sizes_(sizes), matrix_{"the sparse matrix", op->getOperand(0)} {}

  void write() {
    if (mlir::isa<SddmmOp, ScoresShapeOp>(op_)) return gives(q_and_k().with_heads(rows_and_columns()));
    if (mlir::isa<SpmmOp, SpmvOp>(op_)) return product();
    if (mlir::isa<ValuesOp>(op_)) return gives(matrix_.after({matrix_[kEntries]}, kHeads));
    if (mlir::isa<WithValuesOp>(op_)) return with_values();
    if (mlir::isa<SparseAttentionOp, FusedSparseOp>(op_)) return attention();
    if (mlir::isa<SparseAttentionGradOp>(op_)) return gradients();
    gives(matrix_.after({}, 0));
  }

 private:
  Operand operand(const char* role, unsigned index) const { return {role, op_->getOperand(index)}; }
  SizeList rows_and_columns() const { return {matrix_[kRows], matrix_[kColumns]}; }
  void gives(SizeList shape) { sizes_.results.push_back(std::move(shape)); }

  void one_for_each(const Operand& tensor, int axis) {
    const char* unit = axis == kRows ? "row" : axis == kColumns ? "column" : "entry";
    sizes_.rules.push_back({tensor[0], matrix_[axis],
                            fmt::format("{} must have a row for each {} of the sparse matrix", tensor.role, unit)});
  }

  void same(const Size& left, const Size& right, const char* what) {
    sizes_.rules.push_back({left, right, fmt::format("{} and {} differ in their {}", left.role, right.role, what)});
  }

  void same_heads(const Operand& left, const Operand& right) {
    if (left.rank() == 3 && right.rank() == 3) same(left[1], right[1], "number of heads");
  }

  void same_features(const Operand& left, const Operand& right) {
    same_heads(left, right);
    same(left[left.rank() - 1], right[right.rank() - 1], "feature size");
  }

  // Of a tensor with one value for each head of q.
  void for_each_head(const Operand& tensor, int axis, const Operand& q) {
    one_for_each(tensor, axis);
    if (q.rank() == 3) same(tensor[1], q[1], "number of heads");
  }

  // Returns q.
  Operand q_and_k() {
    const Operand q = operand("q", 1);
    const Operand k = operand("k", 2);
    one_for_each(q, kRows);
    one_for_each(k, kColumns);
    same_features(q, k);
    return q;
  }

  // Requires q, k and v, and the operands from `first_bias` on. Returns q and v.
  std::pair<Operand, Operand> scores_and_v(unsigned first_bias) {
    const Operand q = q_and_k();
    const Operand v = operand("v", 3);
    one_for_each(v, kColumns);
    same_heads(q, v);
    for (const mlir::Value bias : op_->getOperands().drop_front(first_bias)) {
      if (tensor_type(bias).getRank() > 0)
        for_each_head({mlir::isa<FusedSparseOp>(op_) ? "an operand of the scores" : "bias", bias}, kEntries, q);
    }
    return {q, v};
  }

  void product() {
    const Operand x = operand("x", 1);
    one_for_each(x, kColumns);
    if (matrix_.rank() == 3) same(x[1], matrix_[kHeads], "number of heads");
    // An epilogue may store several results.
    for (unsigned i = 0; i < op_->getNumResults(); ++i) gives(x.after({matrix_[kRows]}, 1));
  }

  void with_values() {
    const Operand values = operand("values", 1);
    one_for_each(values, kEntries);
    gives(values.after(rows_and_columns(), 1));
  }

  void attention() {
    const auto [q, v] = scores_and_v(4);
    gives(v.after({matrix_[kRows]}, 1));
    gives(q.with_heads({matrix_[kRows]}));
  }

  void gradients() {
    const auto [q, v] = scores_and_v(7);
    for (const Operand& like_out : {operand("out", 4), operand("out's gradient", 6)}) {
      one_for_each(like_out, kRows);
      same_features(like_out, v);
    }
    for_each_head(operand("lse", 5), kRows, q);
    for (const Operand& input : {q, operand("k", 2), v}) gives(input.after({}, 0));
    gives(q.with_heads({matrix_[kEntries]}));
  }

  mlir::Operation* op_;
  SparseSizes& sizes_;
  Operand matrix_;
};

}  // namespace

SparseSizes::SparseSizes(mlir::Operation* op) {
  Writer(op, *this).write();
  results.resize(op->getNumResults());
}

}  // namespace kernelc::ir
