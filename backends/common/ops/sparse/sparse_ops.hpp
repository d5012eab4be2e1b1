// The ops on sparse matrices. Each reads itself from a plugin::Op.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"

namespace kernelc::backends {

// The type that sums of such elements are kept in.
inline kc_element sum_type_of(kc_element element) { return element == KC_ELEMENT_F64 ? element : KC_ELEMENT_F32; }

struct SparseFormatOp {
  explicit SparseFormatOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);

  bool blocks;
  bool transposed;
};

struct SddmmOp {
  explicit SddmmOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);

  kc_element element;  // of q and k
  kc_element out;
  double scale;
};

struct SparseSoftmaxOp {
  explicit SparseSoftmaxOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);

  kc_element element;
  kc_element out;
};

struct SpmmOp {
  explicit SpmmOp(const plugin::Op& op);
  static void check_shapes(const kc_launch& launch);

  kc_element values;  // f64 if x is, and only then
  kc_element element;
  kc_element out;
};

struct SparseAttentionOp {
  explicit SparseAttentionOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  kc_element element;  // of q, k and v
  kc_element out;
  double scale;
  bool softmax;
  bool has_lse;
  int64_t head_size;  // 0 if it is known only at run time
  int64_t value_size;
  FusedExpr scores;
};

struct SparseAttentionGradOp {
  explicit SparseAttentionGradOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  kc_element element;  // of q, k, v, out and their gradients
  double scale;
  bool has_bias;
};

}  // namespace kernelc::backends
