// Launches `conv` and `pool` on views that have three spatial axes and the channels last, and prices them.
#include <numeric>

#include "ir/cost/amounts.hpp"
#include "ir/cost/methods.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/lowering/bound_arguments.hpp"
#include "ir/lowering/layout_rule.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/convolution/convolution.td.hpp"
#include "ir/ops/convolution/window.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;
using plan::Expression;
using plan::ValueId;

// The plan's axes.
constexpr int kRank = 5;
constexpr int kChannelAxis = kRank - 1;
constexpr size_t kSpatialAxes = 3;
using Axes = std::array<WindowAxis, kSpatialAxes>;

// ---- Costs ----

double tap_count(const LaunchView& launch) {
  const auto& taps = std::get<std::vector<int64_t>>(launch.op.attributes.at("taps"));
  return static_cast<double>(taps[0] * taps[1] * taps[2]);
}

// An instruction for each tap of each result, outside the matrix units.
LaunchCost channelwise_cost(const LaunchView& launch) {
  const double taps = tap_count(launch);
  const bool is_f64 = launch.op.inputs[0].element == KC_ELEMENT_F64;
  return memory_and_epilogue(launch).with({taps, is_f64 ? taps : 0}, launch.outputs.at(0).shape);
}

LaunchCost conv_cost(const LaunchView& launch) {
  const auto channels = static_cast<double>(launch.integer("group_channels"));
  if (channels == 1 && launch.integer("groups") > 1) return channelwise_cost(launch);
  const Expression terms = per_element(tap_count(launch) * channels, launch.outputs.at(0).shape);
  LaunchCost cost = memory_and_epilogue(launch);
  if (launch.op.inputs[0].element != KC_ELEMENT_F64) {
    cost.compute_seconds = launch.multiply_add_seconds(terms);
  } else if (const plan::Target::Unit* unit = unit_named(launch.target, "fp64")) {
    cost.compute_seconds = over(times(2 / unit->efficiency, terms), plan::spec(unit->rate));
  }
  return cost;
}

const PlanOp kConv("conv", conv_cost);
const PlanOp kPool("pool", channelwise_cost);
const Registration<LayoutRule> kConvLayout({"conv"});
const Registration<LayoutRule> kPoolLayout({"pool"});

// ---- Views ----

Axes on_three_axes(const Window& window) {
  Axes axes{};
  std::ranges::copy(window.axes, axes.end() - window.axes.size());
  return axes;
}

std::vector<int64_t> each(const Axes& axes, int64_t WindowAxis::* member) {
  return {axes[0].*member, axes[1].*member, axes[2].*member};
}

ValueId with_channels_last(Lowerer& lowerer, Value tensor) {
  const std::vector<int64_t> order = channels_last(tensor_type(tensor).getRank());
  std::vector<int32_t> axes(order.begin(), order.end());
  axes.insert(axes.begin() + 1, kRank - axes.size(), plan::kNoAxis);
  return lowerer.builder.view(lowerer.id(tensor), std::move(axes));
}

// The layout of an argument is the caller's, and kernels would gather its channels again for every tap. Merging
// them with the last spatial axis copies it once, in those calls where they are not contiguous.
ValueId image_of(Lowerer& lowerer, mlir::Operation* op) {
  const ValueId image = with_channels_last(lowerer, op->getOperand(0));
  Value memory = op->getOperand(0);
  while (const Value source = memory_source(memory)) memory = source;
  const Shape shape = lowerer.builder.shape(image);
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(memory);
  if (!argument || !mlir::isa<mlir::func::FuncOp>(argument.getOwner()->getParentOp()) ||
      !LayoutRule::is_worth_a_copy(shape.back()))
    return image;
  Shape merged(shape.begin(), shape.end() - 1);
  merged.back() = product(std::span(shape).last(2));
  const ValueId rows = lowerer.builder.reshape(image, std::move(merged), short_place_of(op));
  return lowerer.builder.reshape(rows, shape, short_place_of(op));
}

// A reshape into a vector makes the filters dense. It settles the layout of an intermediate. An argument is copied
// if its strides need that, and only once while it is bound.
ValueId filters_of(Lowerer& lowerer, FusedConvOp op, const Axes& axes) {
  FunctionBuilder& builder = lowerer.builder;
  const Value given = op.getInputs()[1];
  ValueId w = with_channels_last(lowerer, given);
  // Its type is static, even if the op that made it knows it by other sizes.
  const int64_t channels = tensor_type(given).getDimSize(1);
  builder.set_shape(w, {whole(tensor_type(given).getDimSize(0)), whole(axes[0].taps), whole(axes[1].taps),
                        whole(axes[2].taps), whole(channels)});
  if (!op.getLaysOutFilters()) return w;

  // A depthwise kernel's vectors run along the filters.
  const bool is_depthwise = channels == 1 && op.getGroups() > 1;
  if (is_depthwise) w = builder.view(w, {1, 2, 3, 4, 0});
  const Shape shape = builder.shape(w);
  const Shape flat{product(shape)};
  const auto flatten = [&] { w = builder.reshape(w, flat, short_place_of(op)); };
  const Value argument = merges_axes(shape, flat) ? argument_behind(given) : nullptr;
  argument ? builder.once(lowerer.id(argument), flatten) : flatten();
  w = builder.reshape(w, shape, short_place_of(op));
  return is_depthwise ? builder.view(w, {4, 0, 1, 2, 3}) : w;
}

// Every `step`-th place from `first` on, along each axis. There may be none.
struct Stepped {
  std::array<int64_t, kRank> first{};
  std::array<int64_t, kRank> step{1, 1, 1, 1, 1};
  bool has_channels = true;

  ValueId of(FunctionBuilder& builder, ValueId tensor) const {
    Shape sizes = builder.shape(tensor);
    Shape offsets;
    Shape steps;
    for (int axis = 0; axis < kRank; ++axis) {
      offsets.push_back(first[axis] == 0 ? whole(0) : min(whole(first[axis]), sizes[axis]));
      steps.push_back(whole(step[axis]));
      sizes[axis] = sizes[axis] - offsets.back();
      if (step[axis] > 1) sizes[axis] = divide_up(sizes[axis], steps.back());
    }
    if (!has_channels) sizes[kChannelAxis] = whole(0);
    return sizes == builder.shape(tensor) ? tensor : builder.part(tensor, offsets, sizes, steps);
  }
};

// Launches the op for some places of its results.
void launch_window(Lowerer& lowerer, mlir::Operation* op, const PlanOp& launched, const Axes& axes,
                   plan::Attributes attributes, std::vector<ValueId> inputs, const Stepped& places = {}) {
  attributes.insert({{"taps", each(axes, &WindowAxis::taps)},
                     {"strides", each(axes, &WindowAxis::stride)},
                     {"dilations", each(axes, &WindowAxis::dilation)},
                     {"padding", each(axes, &WindowAxis::before)}});
  // While the launch is written, each tensor of the epilogue stands for its view.
  const FusedValues values(op);
  llvm::SmallDenseMap<Value, ValueId> wholes;
  for (const mlir::ValueRange range : {values.loaded, values.stored}) {
    for (const Value tensor : llvm::make_filter_range(range, is_tensor)) {
      if (wholes.try_emplace(tensor, lowerer.id(tensor)).second)
        lowerer.bind(tensor, places.of(lowerer.builder, with_channels_last(lowerer, tensor)));
    }
  }
  const Shape range = lowerer.shape(op->getResult(0));
  launch_fused(lowerer, op, launched, std::move(attributes),
               {.inputs = std::move(inputs), .parameters = {range[1], range[2], range[3]}});
  for (const auto& [tensor, id] : wholes) lowerer.bind(tensor, id);
}

// ---- Transposed convolutions ----

// A transposed convolution is a plain one over an x with stride - 1 zeros between its elements. The results whose
// positions are equal modulo the stride form a phase. They all meet x with the same taps, and zeros with the
// others, so a phase is a convolution of x itself with just those taps.
struct Phase {
  Phase(const Axes& transposed, int64_t number) {
    for (size_t i = kSpatialAxes; i-- > 0; number /= transposed[i].stride) {
      const WindowAxis& given = transposed[i];
      const int64_t common = std::gcd(given.stride, given.dilation);
      results.first[i + 1] = number % given.stride;
      results.step[i + 1] = given.stride;
      const int64_t start = results.first[i + 1] + given.before - (given.extent() - 1);
      const int64_t period = given.stride / common;
      int64_t tap = 0;
      while (tap < period && (start + tap * given.dilation) % given.stride != 0) ++tap;
      if (tap >= std::min(period, given.taps)) {
        x.has_channels = w.has_channels = false;
        w.step[i + 1] = given.taps;
        continue;
      }
      const int64_t source = (start + tap * given.dilation) / given.stride;
      w.first[i + 1] = tap;
      w.step[i + 1] = period;
      x.first[i + 1] = std::max<int64_t>(source, 0);
      axes[i] = {llvm::divideCeilSigned(given.taps - tap, period), 1, given.dilation / common,
                 std::max<int64_t>(-source, 0)};
    }
  }

  Axes axes{};
  Stepped x;  // it has no channels if no tap meets it, and the sums are then 0
  Stepped w;
  Stepped results;
};

}  // namespace

void FusedConvOp::lower(Lowerer& lowerer) {
  const Axes axes = on_three_axes(Window(*this));
  const ValueId x = image_of(lowerer, *this);
  const ValueId w = filters_of(lowerer, *this, axes);
  const auto launch = [&](const Axes& window, ValueId image, ValueId filters, const Stepped& places) {
    const Shape shape = lowerer.builder.shape(filters);
    launch_window(lowerer, *this, kConv, window,
                  {{"groups", getGroups()},
                   {"group_channels", shape[kChannelAxis].integer},
                   {"group_filters", shape[0].integer / getGroups()}},
                  {image, filters}, places);
  };
  if (!getTransposed()) return launch(axes, x, w, {});
  for (int64_t number = 0; number < axes[0].stride * axes[1].stride * axes[2].stride; ++number) {
    const Phase phase(axes, number);
    const ValueId image = phase.x.of(lowerer.builder, x);
    launch(phase.axes, image, phase.w.of(lowerer.builder, w), phase.results);
  }
}

void FusedPoolOp::lower(Lowerer& lowerer) {
  const Axes axes = on_three_axes(Window(*this));
  plan::Attributes attributes{{"kind", std::string(spelling(getKind()))}};
  if (getKind() == PoolKind::kAverage && getCountPadding())
    attributes["counted_padding"] = each(axes, &WindowAxis::after);
  launch_window(lowerer, *this, kPool, axes, std::move(attributes), {image_of(lowerer, *this)});
}

}  // namespace kernelc::ir
