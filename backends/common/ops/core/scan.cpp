#include "backends/common/ops/core/scan.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace kernelc::backends {

ScanOp::ScanOp(const plugin::Op& op) : Scan(op) {
  require_types(!op.outputs().empty(), kName);
  const int rank = op.outputs()[0]->rank;
  require(axis < rank && rank <= kAxes, kName, "its axis is out of range");
  prologue = FusedExpr(op, "prologue", {.rank = rank, .yields = true, .takes_integers = true});
  working = working_type(prologue.yielded);
  epilogue = FusedExpr(op, "epilogue", {.rank = rank, .in = working});
}

void ScanOp::check_shapes(const Launch& launch) const {
  require_shapes(prologue.fits(launch, range(launch)) && epilogue.fits(launch, range(launch)), kName);
}

ScanOp::Layout ScanOp::bind(const kc_launch& launch, const ExprSlots& before, const ExprSlots& after) const {
  const Shape shape = range(launch);
  std::array<int, kAxes> all{};
  const std::span sources = std::span(all).first(shape.size());
  std::iota(sources.begin(), sources.end(), 0);
  std::rotate(sources.begin() + axis, sources.begin() + axis + 1, sources.end());
  Axes::Sizes sizes{};
  std::ranges::transform(sources, sizes.begin(), [&](int source) { return shape[source]; });

  Layout layout{.prologue = before.bind(launch), .epilogue = after.bind(launch)};
  const AxisOrder order{prologue.rank, sources};
  order.apply(layout.prologue);
  order.apply(layout.epilogue);
  Axes axes(Shape(sizes.data(), shape.size()));
  axes.add(layout.epilogue, after);
  axes.add(layout.prologue, before);
  axes.simplify(1);
  layout.sizes = axes.sizes();
  layout.lines = axes.planes() * axes.rows();
  layout.is_across = axes.closest_step(kRowAxis) < axes.closest_step(kColumnAxis);
  return layout;
}

void ScanOp::Layout::swap_strides(int a, int b) {
  std::array<int, kAxes> sources{};
  std::iota(sources.begin(), sources.end(), 0);
  std::swap(sources.at(a), sources.at(b));
  const AxisOrder order{kAxes, sources};
  order.apply(prologue);
  order.apply(epilogue);
}

}  // namespace kernelc::backends
