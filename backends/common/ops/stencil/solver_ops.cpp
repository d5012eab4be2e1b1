#include "backends/common/ops/stencil/solver_ops.hpp"

#include <algorithm>
#include <utility>

#include "backends/common/ops/sparse/sparse_ops.hpp"

namespace kernelc::backends {
namespace {

constexpr int kNoAxis = AxisOrder::kNoAxis;
constexpr size_t kMostTaps = 1024;

// By rank.
constexpr std::array<std::array<int, 3>, 3> kGridAxes{{{kNoAxis, kNoAxis, 0}, {0, kNoAxis, 1}, {0, 1, 2}}};
constexpr std::array<std::array<int, 3>, 3> kVectorAxes{{{kNoAxis, kNoAxis, 0}, {kNoAxis, 1, 0}, {1, 2, 0}}};

Method read_method(const plugin::Op& op, kc_element element) {
  const auto method = static_cast<Method>(read_word(op, "method", {"native", "int8", "fp8", "int64"}));
  require_types(method == Method::kNative || element == KC_ELEMENT_F64, op.name());
  return method;
}

int read_rank(const plugin::Op& op, const OperandReader& inputs) {
  require_types(inputs.next_rank() >= 1 && inputs.next_rank() <= 3, op.name());
  return inputs.next_rank();
}

StencilOp::Offset on_three_axes(const std::array<int, 3>& axes, const int64_t* given, int64_t otherwise) {
  StencilOp::Offset placed{};
  std::ranges::transform(axes, placed.begin(), [&](int axis) { return axis == kNoAxis ? otherwise : given[axis]; });
  return placed;
}

}  // namespace

StencilOp::StencilOp(const plugin::Op& op)
    : boundary(static_cast<Boundary>(read_word(op, "boundary", {"zero", "periodic", "keep"}))) {
  OperandReader inputs(op, op.inputs());
  const int rank = read_rank(op, inputs);
  element = inputs.tensor(rank);
  require_types(element == KC_ELEMENT_F64 || element == KC_ELEMENT_F32, op.name());
  method = read_method(op, element);
  epilogue = FusedExpr(op, "epilogue", {rank, 1, 0, element});

  const Shape offsets = op.integers("offsets");
  const Shape weights = op.integers("weights");
  require(!weights.empty() && weights.size() <= kMostTaps && offsets.size() == weights.size() * rank &&
              std::ranges::min(offsets) >= -INT32_MAX && std::ranges::max(offsets) <= INT32_MAX,
          op.name(), "its offsets don't suit its weights");
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tap& tap = taps.emplace_back(
        Tap{on_three_axes(kGridAxes.at(rank - 1), &offsets[i * rank], 0), numerics::double_from(weights[i])});
    for (size_t axis = 0; axis < tap.offset.size(); ++axis) {
      before[axis] = std::max(before[axis], -tap.offset[axis]);
      after[axis] = std::max(after[axis], tap.offset[axis]);
    }
  }
}

void StencilOp::check_shapes(const kc_launch& launch) const {
  require_shapes(epilogue.fits(launch, shape_of(*launch.inputs[0])), "stencil");
}

StencilOp::Grid StencilOp::bind(const kc_launch& launch, const ExprSlots& slots) const {
  const AxisOrder order{epilogue.rank, kGridAxes.at(epilogue.rank - 1)};
  Grid grid{on_three_axes(kGridAxes.at(epilogue.rank - 1), launch.inputs[0]->shape, 1),
            strided_of(*launch.inputs[0]), slots.bind(launch)};
  order.apply(grid.u);
  order.apply(grid.epilogue);
  return grid;
}

SpmvOp::SpmvOp(const plugin::Op& op) : is_exact(read_word(op, "accuracy", {"standard", "exact"}) != 0) {
  OperandReader inputs(op, op.inputs());
  inputs.other(KC_OPERAND_OPAQUE, 3);
  values = inputs.tensor(2);
  const int rank = read_rank(op, inputs);
  element = inputs.tensor(rank);
  method = read_method(op, element);
  require_types(
      (element == KC_ELEMENT_F64 ? values == element : is_f32_or_16_bit(element) && is_f32_or_16_bit(values)) &&
          (!is_exact || method == Method::kInt64),
      op.name());
  epilogue = FusedExpr(op, "epilogue", {rank, inputs.count_read(), 0, sum_type_of(element)});
}

void SpmvOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& format = *launch.inputs[0];
  kc_operand range = *launch.inputs[2];
  const int64_t columns = std::exchange(range.shape[0], format.shape[0]);
  require_shapes(columns == format.shape[1] && epilogue.fits(launch, shape_of(range)) &&
                     has_shape(*launch.inputs[1], {format.shape[2], range.rank == 3 ? range.shape[1] : 1}),
                 "sparse.spmv");
}

SpmvOp::Vectors SpmvOp::bind(const kc_launch& launch, const ExprSlots& slots) {
  const kc_operand& x = *launch.inputs[2];
  const AxisOrder order{x.rank, kVectorAxes.at(x.rank - 1)};
  const auto sizes = on_three_axes(kVectorAxes.at(x.rank - 1), x.shape, 1);
  Vectors vectors{sizes[0], sizes[1], strided_of(*launch.inputs[1]), strided_of(x), slots.bind(launch)};
  order.apply(vectors.x);
  order.apply(vectors.epilogue);
  return vectors;
}

ThinProductOp::ThinProductOp(const plugin::Op& op)
    : method(read_method(op, KC_ELEMENT_F64)), update{op.real("alpha"), op.real("beta"), op.real("beta") != 0} {
  OperandReader inputs(op, op.inputs());
  for (int i = 0; i < (update.has_c ? 3 : 2); ++i) require_types(inputs.tensor(3) == KC_ELEMENT_F64, op.name());
  require(method != Method::kInt64, op.name(), "it has no such method");
  epilogue = FusedExpr(op, "epilogue", {3, inputs.count_read(), 0, KC_ELEMENT_F64});
}

void ThinProductOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& a = *launch.inputs[0];
  const kc_operand& b = *launch.inputs[1];
  const int64_t range[] = {a.shape[0], a.shape[1], b.shape[1]};
  require_shapes(has_shape(b, {a.shape[0], b.shape[1], a.shape[2]}) &&
                     std::min(range[1], range[2]) <= kMostVectors &&
                     (!update.has_c || has_shape(*launch.inputs[2], range)) && epilogue.fits(launch, range),
                 "thin_product");
}

ThinProductOp::GemmOperands ThinProductOp::bind(const kc_launch& launch, const ExprSlots& slots) const {
  const bool is_swapped = launch.inputs[0]->shape[1] < launch.inputs[1]->shape[1];
  const kc_operand& a = *launch.inputs[is_swapped ? 1 : 0];
  const kc_operand& b = *launch.inputs[is_swapped ? 0 : 1];
  GemmOperands operands{a.shape[0],
                        a.shape[1],
                        b.shape[1],
                        a.shape[2],
                        strided_of(a),
                        strided_of(b),
                        update.has_c ? strided_of(*launch.inputs[2]) : Strided{},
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
