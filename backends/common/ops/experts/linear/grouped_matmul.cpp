#include "backends/common/ops/experts/linear/grouped_matmul.hpp"

#include <algorithm>

namespace kernelc::backends {

GroupedMatmulOp::GroupedMatmulOp(const plugin::Op& op)
    : GroupedMatmul(op), MatmulForm(static_cast<const GroupedMatmul&>(*this), op, gated ? 2 : 1) {
  require(a.block_rows <= 1, kName, "a block of a can't span rows, since a group may start at any");
  require_types(
      !gated || (types.gate.element == types.b.element && types.gate_scales.element == types.b_scales.element &&
                 types.gate_bias.element == types.bias.element),
      kName);
}

void GroupedMatmulOp::check_shapes(const Launch& launch) const {
  const int64_t groups = launch.sizes.groups;
  require_shapes(groups > 0 && has_shape(launch.offsets, {groups + 1}) && fits(launch) &&
                     (!gated || b.fits(*launch.gate, launch.gate_scales, launch.sizes.k)),
                 kName);
  require(std::max(groups, launch.sizes.m) < INT32_MAX, kName, "it must have fewer than 2^31 - 1 rows and groups");
}

}  // namespace kernelc::backends
