#include "backends/common/ops/core/row_ops.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

std::vector<int64_t> blocks_along_rows(Scaling scaling, int rank) {
  const bool whole = scaling == Scaling::kTensor || scaling == Scaling::kDelayed;
  std::vector<int64_t> block(rank, whole ? 0 : 1);
  if (!whole) block.back() = scaling == Scaling::kBlock ? numerics::kScaleBlock : numerics::kMxBlock;
  return block;
}

}  // namespace

Scaling read_scaling(const plugin::Op& op, std::string_view attribute) {
  return static_cast<Scaling>(read_word(op, attribute, {"none", "tensor", "delayed", "block", "mxfp8"}));
}

Quantized::Quantized(const plugin::Op& op, Scaling recipe, OperandReader& outputs, Shape blocks)
    : scaling(recipe), rounding(static_cast<numerics::MxRounding>(read_word(op, "rounding", {"up", "floor"}))) {
  const int rank = outputs.next_rank();
  element = outputs.tensor(rank);
  const kc_element scales = scaling == Scaling::kMxfp8 ? KC_ELEMENT_F8E8M0FNU : KC_ELEMENT_F32;
  require_types(scaling != Scaling::kNone && rank > 0 && is_fp8(element) && outputs.tensor(rank) == scales,
                op.name());
  block = blocks_along_rows(scaling, rank);
  if (blocks.empty() || std::ranges::equal(blocks, block)) return;
  if (scaling == Scaling::kBlock && rank > 1) block[rank - 2] = numerics::kScaleBlock;
  require(std::ranges::equal(blocks, block), op.name(), "its block does not suit its scaling");
}

Quantized Quantized::tail_of(const plugin::Op& op, OperandReader& outputs) {
  if (!op.has("quantize")) return {};
  const Scaling scaling = read_scaling(op, "quantize");
  require(scaling == Scaling::kBlock || scaling == Scaling::kMxfp8, op.name(), "it can quantise only by blocks");
  return {op, scaling, outputs};
}

bool Quantized::fits(const kc_launch& launch, Shape shape) const {
  return !*this || (has_shape(*launch.outputs[0], shape) && has_blocks_of(*launch.outputs[1], shape, block));
}

CopyOp::CopyOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  const int rank = inputs.next_rank();
  const kc_element element = inputs.tensor(rank);
  require_types(outputs.tensor(rank) == element && !inputs.has_more() && !outputs.has_more(), op.name());
  element_bytes = bytes_of(element);
}

void CopyOp::check_shapes(const kc_launch& launch) {
  require_shapes(has_shape(*launch.inputs[0], shape_of(*launch.outputs[0])), "copy");
}

ElementwiseOp::ElementwiseOp(const plugin::Op& op)
    : expr(op, "formula", {.rank = OperandReader(op, op.outputs()).next_rank()}) {}

void ElementwiseOp::check_shapes(const kc_launch& launch) const {
  require_shapes(expr.fits(launch, shape_of(*launch.outputs[0])), "elementwise");
}

NormalizeOp::NormalizeOp(const plugin::Op& op)
    : kind(static_cast<Kind>(read_word(op, "kind", {"softmax", "layer", "rms"}))), eps(op.real("eps")) {
  OperandReader outputs(op, op.outputs());
  const int rank = outputs.next_rank();
  require_types(rank > 0, op.name());
  quantized = Quantized::tail_of(op, outputs);
  prologue = FusedExpr(op, "prologue", {.rank = rank, .own_outputs = outputs.count_read(), .yields = true});
  if (prologue.yielded == KC_ELEMENT_F64) working = KC_ELEMENT_F64;
  epilogue = FusedExpr(op, "epilogue", {rank, 0, outputs.count_read(), working, static_cast<bool>(quantized)});
}

void NormalizeOp::check_shapes(const kc_launch& launch) const {
  const Shape shape = range(launch);
  require_shapes(quantized.fits(launch, shape) && prologue.fits(launch, shape) && epilogue.fits(launch, shape),
                 "normalize");
}

QuantizeOp::QuantizeOp(const plugin::Op& op) {
  OperandReader outputs(op, op.outputs());
  quantized = Quantized(op, read_scaling(op, "scaling"), outputs, op.integers("block"));
  if (quantized.scaling == Scaling::kDelayed) require_types(outputs.tensor(1) == KC_ELEMENT_F32, op.name());
  prologue = FusedExpr(op, "prologue",
                       {.rank = op.outputs()[0]->rank, .own_outputs = outputs.count_read(), .yields = true});
}

void QuantizeOp::check_shapes(const kc_launch& launch) const {
  const Shape shape = shape_of(*launch.outputs[0]);
  require_shapes(quantized.fits(launch, shape) && prologue.fits(launch, shape) &&
                     (quantized.scaling != Scaling::kDelayed || launch.outputs[kHistoryOutput]->strides[0] == 1),
                 "quantize");
}

DequantizeOp::DequantizeOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  const int rank = inputs.next_rank();
  data = inputs.tensor(rank);
  scales = inputs.tensor(rank);
  out = outputs.tensor(rank);
  require_types(rank > 0 && is_fp8(data) && (scales == KC_ELEMENT_F32 || scales == KC_ELEMENT_F8E8M0FNU) &&
                    (out == KC_ELEMENT_F64 || is_f32_or_16_bit(out)) && !inputs.has_more() && !outputs.has_more(),
                op.name());
  block.assign(op.integers("block").begin(), op.integers("block").end());
  require(std::ssize(block) == rank && std::ranges::min(block) >= 0 && std::ranges::max(block) <= INT32_MAX,
          op.name(), "its block does not suit its data");
}

void DequantizeOp::check_shapes(const kc_launch& launch) const {
  const Shape shape = shape_of(*launch.outputs[0]);
  require_shapes(has_shape(*launch.inputs[0], shape) && has_blocks_of(*launch.inputs[1], shape, block),
                 "dequantize");
}

GatherOp::GatherOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  const int rank = inputs.next_rank();
  const kc_element element = inputs.tensor(rank);
  const int index_rank = inputs.next_rank();
  indices = inputs.tensor(index_rank);
  element_bytes = bytes_of(element);
  require_types(rank > 0 && (indices == KC_ELEMENT_I32 || indices == KC_ELEMENT_I64) &&
                    outputs.tensor(index_rank + rank - 1) == element && !inputs.has_more() && !outputs.has_more(),
                op.name());
}

void GatherOp::check_shapes(const kc_launch& launch) {
  const Shape out = shape_of(*launch.outputs[0]);
  const size_t index_rank = launch.inputs[1]->rank;
  require_shapes(has_shape(*launch.inputs[1], out.first(index_rank)) &&
                     std::ranges::equal(shape_of(*launch.inputs[0]).subspan(1), out.subspan(index_rank)),
                 "gather");
}

Axes GatherOp::bind(const kc_launch& launch, Gathered& tensors) {
  const kc_operand& table = *launch.inputs[0];
  const kc_operand& indices = *launch.inputs[1];
  const kc_operand& out = *launch.outputs[0];
  tensors = {strided_of(out), strided_of(table), {indices.data}, {}, table.shape[0], table.strides[0]};
  tensors.table.strides[kAxes - table.rank] = 0;
  int64_t later = 1;
  for (int axis = indices.rank - 1; axis >= 0; later *= indices.shape[axis--]) {
    tensors.indices.strides[kAxes - out.rank + axis] = indices.strides[axis];
    tensors.position.strides[kAxes - out.rank + axis] = later;
  }
  Axes axes(shape_of(out));
  for (Strided* each : {&tensors.out, &tensors.table, &tensors.indices, &tensors.position}) axes.add_minor(*each);
  axes.simplify();
  return axes;
}

}  // namespace kernelc::backends
