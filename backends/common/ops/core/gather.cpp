#include "backends/common/ops/core/gather.hpp"

#include <algorithm>

namespace kernelc::backends {

GatherOp::GatherOp(const plugin::Op& op) : Gather(op) {
  require_types(types.x.rank > 0 && types.out.rank == types.indices.rank + types.x.rank - 1 &&
                    types.out.element == types.x.element,
                kName);
}

void GatherOp::check_shapes(const Launch& launch) {
  const Shape out = shape_of(launch.out);
  const size_t index_rank = launch.indices.rank;
  require_shapes(has_shape(launch.indices, out.first(index_rank)) &&
                     std::ranges::equal(shape_of(launch.x).subspan(1), out.subspan(index_rank)),
                 kName);
}

Axes GatherOp::bind(const Launch& launch, Gathered& tensors) {
  const kc_operand& table = launch.x;
  const kc_operand& indices = launch.indices;
  const kc_operand& out = launch.out;
  tensors = {strided_of(out), strided_of(table), {indices.data}, {}, table.shape[0], table.strides[0]};
  tensors.table.strides[kAxes - table.rank] = 0;
  int64_t later = 1;
  for (int axis = indices.rank - 1; axis >= 0; later *= indices.shape[axis--]) {
    tensors.indices.strides[kAxes - out.rank + axis] = indices.strides[axis];
    tensors.position.strides[kAxes - out.rank + axis] = later;
  }
  Axes axes(shape_of(out));
  for (Strided* each : {&tensors.out, &tensors.table, &tensors.indices, &tensors.position}) axes.add_minor(*each);
  axes.simplify();
  return axes;
}

}  // namespace kernelc::backends
