#include "backends/common/ops/stencil/stencil.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

constexpr int kNoAxis = AxisOrder::kNoAxis;
constexpr size_t kMostTaps = 1024;

// By rank.
constexpr std::array<std::array<int, 3>, 3> kGridAxes{{{kNoAxis, kNoAxis, 0}, {0, kNoAxis, 1}, {0, 1, 2}}};

StencilOp::Offset on_three_axes(const std::array<int, 3>& axes, const int64_t* given, int64_t otherwise) {
  StencilOp::Offset placed{};
  std::ranges::transform(axes, placed.begin(), [&](int axis) { return axis == kNoAxis ? otherwise : given[axis]; });
  return placed;
}

}  // namespace

StencilOp::StencilOp(const plugin::Op& op) : Stencil(op) {
  const int rank = types.u.rank;
  require(rank >= 1 && rank <= 3, kName, "u must have rank 1 to 3");
  require_method_for(element, method, kName);
  epilogue = FusedExpr(op, "epilogue", {rank, own_inputs, 0, element});
  require(!weights.empty() && weights.size() <= kMostTaps && offsets.size() == weights.size() * rank, kName,
          "its offsets don't suit its weights");
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tap& tap = taps.emplace_back(
        Tap{on_three_axes(kGridAxes.at(rank - 1), &offsets[i * rank], 0), numerics::double_from(weights[i])});
    for (size_t axis = 0; axis < tap.offset.size(); ++axis) {
      before[axis] = std::max(before[axis], -tap.offset[axis]);
      after[axis] = std::max(after[axis], tap.offset[axis]);
    }
  }
}

void StencilOp::check_shapes(const Launch& launch) const {
  require_shapes(epilogue.fits(launch, launch.sizes.shape), kName);
}

StencilOp::Grid StencilOp::bind(const Launch& launch, const ExprSlots& slots) const {
  const AxisOrder order{epilogue.rank, kGridAxes.at(epilogue.rank - 1)};
  Grid grid{on_three_axes(kGridAxes.at(epilogue.rank - 1), launch.u.shape, 1), strided_of(launch.u),
            slots.bind(launch)};
  order.apply(grid.u);
  order.apply(grid.epilogue);
  return grid;
}

}  // namespace kernelc::backends
