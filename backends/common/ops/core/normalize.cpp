#include "backends/common/ops/core/normalize.hpp"

namespace kernelc::backends {

NormalizeOp::NormalizeOp(const plugin::Op& op) : Normalize(op) {
  const int rank = result_rank(op);
  require(rank > 0, kName, "it needs one axis at least");
  prologue = FusedExpr(op, "prologue", {.rank = rank, .own_outputs = own_outputs, .yields = true});
  if (prologue.yielded == KC_ELEMENT_F64) working = KC_ELEMENT_F64;
  epilogue = FusedExpr(op, "epilogue", {rank, 0, own_outputs, working, has_data});
}

Shape NormalizeOp::range(const Launch& launch) const {
  return has_data ? shape_of(*launch.data) : epilogue.range(launch).value_or(Shape());
}

void NormalizeOp::check_shapes(const Launch& launch) const {
  const Shape shape = range(launch);
  require_shapes(scaled_output.fits(launch.data, launch.scales, shape) && prologue.fits(launch, shape) &&
                     epilogue.fits(launch, shape),
                 kName);
}

}  // namespace kernelc::backends
