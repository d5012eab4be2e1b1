// The op `copy`.
#pragma once

#include "backends/common/checks.hpp"
#include "plan/ops/core/copy.gen.hpp"

namespace kernelc::backends {

struct CopyOp : ops::Copy {
  explicit CopyOp(const plugin::Op& op) : Copy(op) { require_types(types.out.element == types.x.element, kName); }

  int element_bytes = bytes_of(types.x.element);
};

}  // namespace kernelc::backends
