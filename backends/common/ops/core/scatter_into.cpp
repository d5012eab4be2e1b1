#include "backends/common/ops/core/scatter_into.hpp"

#include <algorithm>

namespace kernelc::backends {

ScatterIntoOp::ScatterIntoOp(const plugin::Op& op) : ScatterInto(op) {
  const int rank = types.out.rank;
  require(axis < rank, kName, "the output has no such axis");
  require_types(
      types.indices.rank == rank && types.updates.rank == rank && types.updates.element == types.out.element,
      kName);
  if (kind == plan::ops::ScatterKind::kSet) fold = numerics::ScatterFold::kSet;
  // The `or` of predicates is their maximum.
  if (kind == plan::ops::ScatterKind::kAdd && types.out.element != KC_ELEMENT_I1)
    fold = numerics::ScatterFold::kAdd;
}

void ScatterIntoOp::check_shapes(const Launch& launch) const {
  require(launch.indices.shape[axis] <= numerics::kLongestSortedRow, kName,
          "there are 2^31 indices or more along the axis");
  require_shapes(have_same_rows(launch.updates, launch.out, axis), kName);
  for (int each = 0; each < launch.out.rank; ++each) {
    const int64_t size = launch.indices.shape[each];
    require_shapes(size == launch.updates.shape[each] || (size == 1 && each != axis), kName);
  }
}

ScatterTensors ScatterIntoOp::bind(const Launch& launch) const {
  const kc_operand& indices = launch.indices;
  const int first_axis = kAxes - indices.rank;
  std::array all{strided_of(launch.out), strided_of(launch.updates), strided_of(indices), Strided{}};
  Axes::Sizes rows{};
  Axes::Sizes columns{};
  rows.fill(1);
  columns.fill(1);
  int64_t later = 1;
  for (int each = indices.rank - 1; each >= 0; later *= indices.shape[each--]) {
    all[ScatterTensors::kPosition].strides[first_axis + each] = later;
    const bool repeats = indices.shape[each] == 1 || indices.strides[each] == 0;
    if (each != axis) (repeats ? columns : rows)[first_axis + each] = launch.out.shape[each];
  }
  // A negative i32, taken as unsigned, must stay out of range however long the axis is.
  const int64_t most = types.indices.element == KC_ELEMENT_I32 ? int64_t{INT32_MAX} + 1 : INT64_MAX;
  ScatterTensors tensors{
      .rows = share_axes<ScatterTensors::kTensors>(rows, all),
      .columns = share_axes<2>(columns, {all[ScatterTensors::kOut], all[ScatterTensors::kUpdates]}),
      .out = launch.out.data,
      .updates = launch.updates.data,
      .indices = indices.data,
      .length = indices.shape[axis],
      .limit = static_cast<uint64_t>(std::min(launch.out.shape[axis], most)),
      .order = sort_order(types.out.element, kind == plan::ops::ScatterKind::kMin)};
  for (size_t i = 0; i < all.size(); ++i) tensors.steps[i] = all[i].strides[first_axis + axis];
  return tensors;
}

}  // namespace kernelc::backends
