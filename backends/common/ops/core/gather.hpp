// The op `gather`.
#pragma once

#include "backends/common/axes.hpp"
#include "plan/ops/core/gather.gen.hpp"

namespace kernelc::backends {

struct GatherOp : ops::Gather {
  explicit GatherOp(const plugin::Op& op);
  static void check_shapes(const Launch& launch);
  static Axes bind(const Launch& launch, Gathered& tensors);

  int element_bytes = bytes_of(types.x.element);
};

}  // namespace kernelc::backends
