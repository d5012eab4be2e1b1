// Reads the op `sort`. The order of elements, and the way to number rows, serve `scatter_into` too.
#pragma once

#include <array>

#include "backends/common/axes.hpp"
#include "backends/common/ops/core/sort_arguments.hpp"
#include "plan/ops/core/sort.gen.hpp"

namespace kernelc::backends {

numerics::SortOrder sort_order(kc_element element, bool descending);

// The axes of that shape, merged where all the tensors allow it, and ordered along the first one's memory.
template <int Count>
SharedAxes<Count> share_axes(Shape shape, std::array<Strided, Count> tensors) {
  Axes axes(shape);
  for (Strided& tensor : tensors) axes.add_minor(tensor);
  axes.simplify();
  SharedAxes<Count> shared{.count = axes.planes() * axes.rows() * axes.columns()};
  for (int axis = 0; axis < kAxes; ++axis) {
    shared.sizes[axis] = axes.sizes()[axis];
    for (int i = 0; i < Count; ++i) shared.strides[axis][i] = tensors[i].strides[axis];
  }
  return shared;
}

// The product of the sizes along all other axes.
int64_t rows_along(const kc_operand& tensor, int64_t axis);
// Whether two tensors of one rank have the same size along all other axes.
bool have_same_rows(const kc_operand& one, const kc_operand& other, int64_t axis);

struct SortOp : plan::ops::Sort {
  explicit SortOp(const plugin::Op& op);

  void check_shapes(const Launch& launch) const;
  // The length of the outputs along the axis.
  int64_t kept(const Launch& launch) const {
    return (launch.values != nullptr ? launch.values : launch.indices)->shape[axis];
  }
  SortTensors bind(const Launch& launch) const;
};

}  // namespace kernelc::backends
