// Reads the op `scatter_into`.
#pragma once

#include "backends/common/ops/core/sort.hpp"
#include "plan/ops/core/scatter_into.gen.hpp"

namespace kernelc::backends {

struct ScatterIntoOp : plan::ops::ScatterInto {
  explicit ScatterIntoOp(const plugin::Op& op);

  void check_shapes(const Launch& launch) const;
  // An axis along which the indices have a stride of 0 numbers columns, so there may be fewer rows than their shape
  // suggests.
  ScatterTensors bind(const Launch& launch) const;

  // Every other fold works on bits, and gives one result however the updates are grouped.
  bool sums_floats() const { return fold == numerics::ScatterFold::kAdd && is_float(types.out.element); }

  numerics::ScatterFold fold = numerics::ScatterFold::kLast;
};

// The order in which equal indices come together. Every bad index has the key `limit`.
inline numerics::SortOrder order_of_indices(const ScatterTensors& tensors) {
  return {.largest = tensors.limit, .limit = tensors.limit};
}

}  // namespace kernelc::backends
