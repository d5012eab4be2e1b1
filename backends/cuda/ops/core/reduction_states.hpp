// Picks the reduction state of a reduction's or a scan's kernels.
#pragma once

#include <fmt/format.h>

#include "backends/common/ops/core/reduce.hpp"
#include "backends/cuda/host/expr_source.hpp"

namespace kernelc::cuda {

// No state of numerics/functions/reduction_states.hpp is larger.
inline constexpr int64_t kLargestReductionState = 24;

// As a kernel spells it. An exact sum has none.
inline std::string reduction_state_type(backends::ops::ReduceKind kind, kc_element working) {
  using enum backends::ops::ReduceKind;
  const std::string_view term = device_type(working);
  switch (kind) {
    case kProd:
      return fmt::format("numerics::ProductState<{}>", term);
    case kMax:
    case kMin:
      return fmt::format("numerics::ExtremumState<{}, {}>", term, kind == kMax);
    case kArgmax:
    case kArgmin:
      return fmt::format("numerics::PositionState<{}, {}>", term, kind == kArgmax);
    case kNorm2:
      return fmt::format("numerics::NormState<{}>", term);
    default:
      return fmt::format("numerics::SumState<{}>", term);
  }
}

}  // namespace kernelc::cuda
