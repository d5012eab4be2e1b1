#include "backends/common/ops/experts/expert_ops.hpp"

#include <fmt/format.h>

#include <cmath>

namespace kernelc::backends {
namespace {

int read_count(const plugin::Op& op, std::string_view attribute, int least, int most) {
  const int64_t count = op.integer(attribute);
  require(count >= least && count <= most, op.name(),
          fmt::format("its {} must be from {} to {}", attribute, least, most));
  return static_cast<int>(count);
}

}  // namespace

RouteOp::RouteOp(const plugin::Op& op) : most_experts(read_count(op, "experts", 0, numerics::kMostExperts)) {
  if (most_experts == 0) most_experts = numerics::kMostExperts;
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  logits = inputs.tensor(2);
  router.has_bias = inputs.has_more();
  if (router.has_bias) bias = inputs.tensor(1);
  require_types(is_f32_or_16_bit(logits) && is_f32_or_16_bit(bias) && outputs.tensor(2) == KC_ELEMENT_F32 &&
                    outputs.tensor(2) == KC_ELEMENT_I32,
                op.name());
  router.is_sigmoid = read_word(op, "score", {"softmax", "sigmoid"}) == 1;
  router.top_k = read_count(op, "top_k", 1, numerics::kMostPicks);
  router.groups = read_count(op, "groups", 1, numerics::kMostRouterGroups);
  router.top_groups = read_count(op, "top_groups", 1, router.groups);
  router.scale = static_cast<float>(op.real("scale"));
  require(std::isfinite(router.scale), op.name(), "its scale is too large for f32");
}

void RouteOp::check_shapes(const kc_launch& launch) const {
  const int64_t tokens = launch.inputs[0]->shape[0];
  const int64_t experts = launch.inputs[0]->shape[1];
  require_shapes(experts <= most_experts && experts % router.groups == 0 &&
                     router.top_k <= experts / router.groups * router.top_groups &&
                     (!router.has_bias || has_shape(*launch.inputs[1], {experts})) &&
                     has_shape(*launch.outputs[0], {tokens, router.top_k}) &&
                     has_shape(*launch.outputs[1], {tokens, router.top_k}),
                 "route");
}

SortPicksOp::SortPicksOp(const plugin::Op& op)
    : experts(read_count(op, "num_experts", 1, numerics::kMostExperts)), skips(op.has("skips")) {
  OperandReader outputs(op, op.outputs());
  require_types(OperandReader(op, op.inputs()).tensor(2) == KC_ELEMENT_I32 && outputs.tensor(1) == KC_ELEMENT_I32 &&
                    outputs.tensor(2) == KC_ELEMENT_I32,
                op.name());
}

void SortPicksOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& picks = *launch.inputs[0];
  require_shapes(picks.shape[0] * picks.shape[1] <= INT32_MAX && has_shape(*launch.outputs[0], {experts + 1}) &&
                     has_shape(*launch.outputs[1], shape_of(picks)),
                 "sort_picks");
}

ScatterOp::ScatterOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  element = inputs.tensor(2);
  require_types(inputs.tensor(2) == KC_ELEMENT_I32 && outputs.next_rank() == 2, op.name());
  quantized = Quantized::tail_of(op, outputs);
  require_types(quantized ? is_f32_or_16_bit(element) : outputs.tensor(2) == element, op.name());
}

void ScatterOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& x = *launch.inputs[0];
  const kc_operand& slots = *launch.inputs[1];
  const int64_t shape[] = {slots.shape[0] * slots.shape[1], x.shape[1]};
  require_shapes(
      slots.shape[0] == x.shape[0] && has_shape(*launch.outputs[0], shape) && quantized.fits(launch, shape),
      "scatter");
}

CombineOp::CombineOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  rows = inputs.tensor(2);
  require_types(inputs.tensor(2) == KC_ELEMENT_I32, op.name());
  weights = inputs.tensor(2);
  require_types(is_f32_or_16_bit(rows) && is_f32_or_16_bit(weights), op.name());
  epilogue = FusedExpr(op, "epilogue", {2, inputs.count_read(), 0, KC_ELEMENT_F32});
}

void CombineOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& slots = *launch.inputs[1];
  const int64_t shape[] = {slots.shape[0], launch.inputs[0]->shape[1]};
  require_shapes(has_shape(*launch.inputs[2], shape_of(slots)) && epilogue.fits(launch, shape), "combine");
}

}  // namespace kernelc::backends
