// The classes of sparse_ops.td, and the sizes that they require.
#pragma once

#include "ir/dialect/dialect.hpp"

#define GET_OP_CLASSES
#include "ir/sparse_ops_decls.inc"

namespace kernelc::ir {

inline bool is_sparse(mlir::Value value) { return mlir::isa<SparseType>(value.getType()); }

// A tensor's type, or that of the tensor which a sparse matrix stands for.
mlir::RankedTensorType dense_type(mlir::Value value);

// The argument whose pattern a sparse value has. Calls must have been inlined.
mlir::BlockArgument pattern_of(mlir::Value sparse);

// The type that sums of the value's elements are kept in.
mlir::FloatType sum_type_of(mlir::Value value);

// Whether the op walks its first operand's pattern, and so needs the plugin's format of it.
inline bool reads_format(mlir::Operation* op) {
  return mlir::isa<SddmmOp, SparseSoftmaxOp, SpmmOp, SpmvOp, SparseAttentionOp, SparseAttentionGradOp,
                   FusedSparseOp>(op);
}

// For messages: the op's name, or those of the ops that a pass made it of.
std::string written_name(mlir::Operation* op);

// Verifies a kc.softmax whose operand is sparse.
mlir::LogicalResult verify_sparse_softmax(mlir::Operation* op);

// What the operands of a sparse op must agree on, and the shapes of its results. The verifier checks the sizes that
// are static, and the plan the rest.
struct SparseSizes {
  // A sparse matrix's axes.
  enum Axis { kEntries = -1, kRows, kColumns, kHeads };

  struct Size {
    const char* role;
    mlir::Value value;
    int axis;
  };
  struct Rule {
    Size left;
    Size right;
    std::string fault;
  };

  explicit SparseSizes(mlir::Operation* op);

  std::vector<Rule> rules;
  std::vector<std::vector<Size>> results;
};

}  // namespace kernelc::ir
