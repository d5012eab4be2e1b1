#include "backends/common/ops/convolution/convolution.hpp"

namespace kernelc::backends {

std::array<WindowForm::Axis, 3> WindowForm::window_of(std::string_view op, Shape taps, Shape strides,
                                                      Shape dilations, Shape padding) {
  std::array<Axis, 3> axes{};
  for (const Shape list : {taps, strides, dilations, padding})
    require(list.size() == axes.size(), op, "its window must have three axes");
  int64_t count = 1;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = {taps[axis], strides[axis], dilations[axis], padding[axis], 0, 0};
    count *= taps[axis];
    require(count <= INT32_MAX && taps[axis] * dilations[axis] <= INT32_MAX, op, "its window is too large");
  }
  return axes;
}

ConvOp::ConvOp(const plugin::Op& op) : Conv(op), WindowForm(static_cast<const Conv&>(*this), op) {
  require_types(types.w.element == element, kName);
}

void ConvOp::check_shapes(const Launch& launch) const {
  require_shapes(launch.sizes.channels == groups * group_channels &&
                     has_shape(launch.w, {groups * group_filters, taps[0], taps[1], taps[2], group_channels}) &&
                     epilogue.fits(launch, result_shape(launch)),
                 kName);
}

PoolOp::PoolOp(const plugin::Op& op) : Pool(op), WindowForm(static_cast<const Pool&>(*this), op) {
  if (!counted_padding) return;
  require(counted_padding->size() == window.size(), kName, "its window must have three axes");
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].counted_before = window[axis].padding;
    window[axis].counted_after = (*counted_padding)[axis];
  }
}

void PoolOp::check_shapes(const Launch& launch) const {
  require_shapes(epilogue.fits(launch, result_shape(launch)), kName);
}

}  // namespace kernelc::backends
