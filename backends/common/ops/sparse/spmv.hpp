// The op `sparse.spmv`.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/common/method.hpp"
#include "plan/ops/sparse/spmv.gen.hpp"

namespace kernelc::backends {

struct SpmvOp : ops::SparseSpmv {
  // A launch's tensors. Each head and feature of x is one vector.
  struct Vectors {
    int64_t heads;
    int64_t features;
    Strided values;          // [entries, heads]
    Strided x;               // [heads, features, columns]
    ExprArguments epilogue;  // [heads, features, rows]
  };

  explicit SpmvOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  static Vectors bind(const Launch& launch, const ExprSlots& slots);

  kc_element element = types.x.element;
  bool is_exact = accuracy == ops::Accuracy::kExact;
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
