// The attribute `triangle` and the parameter `diagonal`, which the ops of f64 products share.
#pragma once

#include <algorithm>

#include "numerics/functions/triangle.hpp"
#include "plan/ops/fp64.gen.hpp"

namespace kernelc::backends {

template <class Op>
numerics::Triangle triangle_of(const Op& op, const typename Op::Launch& launch) {
  using numerics::Triangle;
  if (op.triangle == plan::ops::Triangle::kFull) return {};
  const int64_t diagonal = std::clamp(launch.diagonal, -Triangle::kOpen, Triangle::kOpen);
  return op.triangle == plan::ops::Triangle::kLower ? Triangle::lower(diagonal) : Triangle::upper(diagonal);
}

}  // namespace kernelc::backends
