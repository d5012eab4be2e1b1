#include "backends/common/ops/core/reduce.hpp"

#include <algorithm>
#include <utility>

namespace kernelc::backends {
namespace {

// The least stride along the last axis that is not a broadcast's.
int64_t closest_step(const ExprArguments& arguments, const ExprSlots& slots, int64_t size) {
  int64_t least = INT64_MAX;
  for (size_t i = 0; i < slots.tensors().size() && size > 1; ++i) {
    const int64_t stride = std::abs(arguments.tensors[i].strides[kColumnAxis]);
    if (stride != 0 && slots.tensors()[i].opcode != Opcode::kIndex) least = std::min(least, stride);
  }
  return least;
}

}  // namespace

ReduceOp::ReduceOp(const plugin::Op& op) : Reduce(op) {
  for (const int64_t axis : axes) {
    require(axis < rank && !reduces(static_cast<int>(axis)), kName, "its axes are out of range");
    reduced_axes |= 1U << axis;
  }
  require_types(!has_factor || types.factor.rank == rank, kName);
  prologue = FusedExpr(
      op, "prologue",
      {.rank = static_cast<int>(rank), .own_inputs = own_inputs, .yields = true, .takes_integers = integer_terms});
  working = working_type(prologue.yielded);
  epilogue = FusedExpr(
      op, "epilogue",
      {static_cast<int>(rank - std::ssize(axes)), own_inputs, 0, finds_position ? KC_ELEMENT_I64 : working});
  const bool sums_squares = kind == Kind::kNorm2 || kind == Kind::kSquares;
  require_types(integer_terms ? !is_float(working) && !sums_squares : is_float(working), kName);
  const bool suits_exact = working == KC_ELEMENT_F64 && (kind == Kind::kSum || sums_squares);
  require_types(
      is_exact ? suits_exact && (!has_factor || kind == Kind::kSum) : !has_factor && kind != Kind::kSquares, kName);
}

std::pair<int64_t, int64_t> ReduceOp::counts(const Launch& launch) const {
  std::pair<int64_t, int64_t> both{1, 1};
  for (int axis = 0; const int64_t size : range(launch)) {
    int64_t& count = reduces(axis++) ? both.second : both.first;
    require_shapes(size >= 0 && !__builtin_mul_overflow(count, size, &count), kName);
  }
  return both;
}

void ReduceOp::check_shapes(const Launch& launch) const {
  require_shapes(std::cmp_greater_equal(launch.parameter_count, prologue.rank), kName);
  Axes::Sizes kept{};
  for (int axis = 0, next = 0; axis < prologue.rank; ++axis) {
    if (!reduces(axis)) kept.at(next++) = launch.parameters[axis];
  }
  require_shapes(prologue.fits(launch, range(launch)) &&
                     epilogue.fits(launch, std::span(kept).first(epilogue.rank)) &&
                     (!has_factor || has_shape(*launch.factor, range(launch))),
                 kName);
  require(counts(launch).second <= INT32_MAX || !is_exact, kName, "an exact sum takes at most 2^31 - 1 terms");
}

Strided ReduceOp::companion(const Launch& launch) const {
  if (has_factor) return strided_of(*launch.factor);
  Strided positions{};
  uint64_t stride = 1;  // unsigned, since the sizes after a 0 may have any product
  for (int axis = prologue.rank - 1; axis >= 0 && finds_position; --axis) {
    if (!reduces(axis)) continue;
    positions.strides[kAxes - prologue.rank + axis] = static_cast<int64_t>(stride);
    stride *= launch.parameters[axis];
  }
  return positions;
}

ReduceOp::Layout ReduceOp::bind(const Launch& launch, const ExprSlots& before, const ExprSlots& after) const {
  Layout layout{.epilogue = after.bind(launch)};
  std::tie(layout.results, layout.terms) = counts(launch);
  for (const bool is_reduced : {false, true}) {
    std::array<int, kAxes> sources{};
    Axes::Sizes sizes{};
    size_t count = 0;
    for (int axis = 0; axis < prologue.rank; ++axis) {
      if (reduces(axis) != is_reduced) continue;
      sizes.at(count) = launch.parameters[axis];
      sources.at(count++) = axis;
    }
    ExprArguments& arguments = layout.prologues.at(is_reduced ? 1 : 0) = before.bind(launch);
    Strided& beside = layout.companions.at(is_reduced ? 1 : 0) = companion(launch);
    const AxisOrder order{prologue.rank, std::span(sources).first(count)};
    order.apply(arguments);
    order.apply(beside);
    Axes axes(Shape(sizes.data(), count));
    axes.add(arguments, before);
    axes.add_minor(beside);
    if (!is_reduced) axes.add(layout.epilogue, after);
    axes.simplify();
    (is_reduced ? layout.reduced : layout.kept) = axes.sizes();
  }
  layout.is_across = closest_step(layout.prologues[0], before, layout.kept.back()) <
                     closest_step(layout.prologues[1], before, layout.reduced.back());
  // Strides don't show where computed coordinates lead, so take the tensor to be row-major.
  if (before.has_computed_axes() && prologue.rank > 0)
    layout.is_across = layout.kept.back() > 1 && !reduces(prologue.rank - 1);
  return layout;
}

void ReduceOp::Layout::arrange(std::span<const int> axes, ExprArguments& arguments, Strided& companion) const {
  const auto join = [&](const Strided& over_kept, const Strided& over_reduced) {
    Strided joined{over_kept.data};
    for (size_t place = kAxes - axes.size(); const int axis : axes)
      joined.strides[place++] =
          axis >= 0 ? over_kept.strides[kColumnAxis - axis] : over_reduced.strides[kColumnAxis - ~axis];
    return joined;
  };
  arguments = prologues[0];
  for (int i = 0; i < ExprArguments::kMostTensors; ++i)
    arguments.tensors[i] = join(prologues[0].tensors[i], prologues[1].tensors[i]);
  companion = join(companions[0], companions[1]);
}

}  // namespace kernelc::backends
