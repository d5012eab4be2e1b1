// The ops `sparse.sddmm`, `sparse.softmax` and `sparse.spmm`.
#pragma once

#include "backends/common/method.hpp"
#include "plan/ops/sparse/unfused.gen.hpp"

namespace kernelc::backends {

struct SddmmOp : ops::SparseSddmm {
  explicit SddmmOp(const plugin::Op& op) : SparseSddmm(op) { require_types(types.k.element == element, kName); }

  kc_element element = types.q.element;
};

struct SparseSoftmaxOp : ops::SparseSoftmax {
  explicit SparseSoftmaxOp(const plugin::Op& op) : SparseSoftmax(op) {}

  kc_element element = types.values.element;
};

struct SpmmOp : ops::SparseSpmm {
  explicit SpmmOp(const plugin::Op& op) : SparseSpmm(op) {
    require_types(sum_type_of(types.values.element) == sum_type_of(element), kName);
  }

  kc_element element = types.x.element;
};

}  // namespace kernelc::backends
