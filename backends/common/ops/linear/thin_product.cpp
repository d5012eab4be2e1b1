#include "backends/common/ops/linear/thin_product.hpp"

#include <algorithm>

namespace kernelc::backends {

ThinProductOp::ThinProductOp(const plugin::Op& op)
    : ThinProduct(op), epilogue(op, "epilogue", {3, own_inputs, 0, KC_ELEMENT_F64}) {}

void ThinProductOp::check_shapes(const Launch& launch) const {
  const int64_t range[] = {launch.sizes.batch, launch.sizes.m, launch.sizes.n};
  require_shapes(std::min(launch.sizes.m, launch.sizes.n) <= kMostVectors && epilogue.fits(launch, range), kName);
}

ThinProductOp::GemmOperands ThinProductOp::bind(const Launch& launch, const ExprSlots& slots) const {
  const bool is_swapped = launch.sizes.m < launch.sizes.n;
  const kc_operand& a = is_swapped ? launch.b : launch.a;
  const kc_operand& b = is_swapped ? launch.a : launch.b;
  GemmOperands operands{a.shape[0],
                        a.shape[1],
                        b.shape[1],
                        a.shape[2],
                        strided_of(a),
                        strided_of(b),
                        has_c ? strided_of(*launch.c) : Strided{},
                        slots.bind(launch)};
  if (is_swapped) {
    constexpr std::array kTransposed{0, 2, 1};
    const AxisOrder order{3, kTransposed};
    order.apply(operands.c);
    order.apply(operands.epilogue);
  }
  return operands;
}

}  // namespace kernelc::backends
