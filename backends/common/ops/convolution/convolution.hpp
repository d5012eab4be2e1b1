// The ops `conv` and `pool`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "numerics/convolution/window.hpp"
#include "plan/ops/convolution/convolution.gen.hpp"

namespace kernelc::backends {

// What the two ops share: a window that slides over depth, height and width, and an epilogue.
struct WindowForm {
  static constexpr int kRank = 5;
  using Axis = numerics::WindowAxis<int64_t>;
  using ResultShape = std::array<int64_t, kRank>;

  // `declared` is the generated struct of either op.
  template <class Declared>
  WindowForm(const Declared& declared, const plugin::Op& op)
      : window(window_of(Declared::kName, declared.taps, declared.strides, declared.dilations, declared.padding)),
        element(declared.types.x.element),
        sum_element(working_type(element)),
        epilogue(op, "epilogue", {kRank, declared.own_inputs, 0, sum_element}) {
    require_types(result_rank(op) == kRank, Declared::kName);
  }

  int64_t tap_count() const { return window[0].taps * window[1].taps * window[2].taps; }

  std::array<Axis, 3> window;
  kc_element element;
  kc_element sum_element;  // what the epilogue is handed
  FusedExpr epilogue;

 private:
  static std::array<Axis, 3> window_of(std::string_view op, Shape taps, Shape strides, Shape dilations,
                                       Shape padding);
};

struct ConvOp : ops::Conv, WindowForm {
  explicit ConvOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  static ResultShape result_shape(const Launch& launch) {
    return {launch.sizes.batch, launch.depth, launch.height, launch.width, launch.sizes.filters};
  }
  // Whether each filter reads one channel of several.
  bool is_depthwise() const { return group_channels == 1 && groups > 1; }
};

struct PoolOp : ops::Pool, WindowForm {
  explicit PoolOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  static ResultShape result_shape(const Launch& launch) {
    return {launch.sizes.batch, launch.depth, launch.height, launch.width, launch.sizes.channels};
  }
};

}  // namespace kernelc::backends
