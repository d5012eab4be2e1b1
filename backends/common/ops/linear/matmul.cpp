#include "backends/common/ops/linear/matmul.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

using GemmOperand = MatmulOp::GemmOperand;
using numerics::kMxBlock;
using numerics::kScaleBlock;

void read_scales(const plugin::Op& op, std::string_view attribute, OperandReader& inputs, GemmOperand& operand) {
  if (!op.has(attribute)) return require_types(is_f32_or_16_bit(operand.element), op.name());
  const Shape block = op.integers(attribute);
  operand.scales_input = inputs.count_read();
  operand.scales = inputs.tensor(3);
  require_types(block.size() == 2 && std::ranges::min(block) >= 0 && std::ranges::max(block) <= INT32_MAX &&
                    is_fp8(operand.element) &&
                    (operand.scales == KC_ELEMENT_F32 || operand.scales == KC_ELEMENT_F8E8M0FNU),
                op.name());
  operand.block_rows = block[0];
  operand.block_k = block[1];
}

std::optional<MatmulOp::Kind> kind_of(const GemmOperand& operand) {
  using enum MatmulOp::Kind;
  const int64_t rows = operand.block_rows;
  if (!operand.is_scaled()) return kPlain;
  if (operand.scales == KC_ELEMENT_F8E8M0FNU) {
    if (rows == 1 && operand.block_k == kMxBlock) return kMxfp8;
    return std::nullopt;
  }
  if (operand.block_k == 0 && rows <= 1) return kPerTensor;
  if (operand.block_k == kScaleBlock && (rows == 1 || rows == kScaleBlock)) return kPerBlock;
  return std::nullopt;
}

MatmulOp::Kind kind_of(const plugin::Op& op, const GemmOperand& a, const GemmOperand& b) {
  if (!a.is_scaled() && b.is_scaled() && b.block_k % kMxBlock == 0) return MatmulOp::Kind::kWeightsOnly;
  const std::optional<MatmulOp::Kind> kind = kind_of(a);
  require(kind && kind == kind_of(b) && (a.is_scaled() || a.element == b.element), op.name(),
          "its factors are not scaled alike");
  return kind.value_or(MatmulOp::Kind::kPlain);
}

bool has_its_scales(const kc_launch& launch, const GemmOperand& operand) {
  const int64_t block[] = {1, operand.block_rows, operand.block_k};
  return !operand.is_scaled() ||
         has_blocks_of(*launch.inputs[operand.scales_input], shape_of(*launch.inputs[operand.input]), block);
}

bool has_matrices(const kc_launch& launch, const GemmOperand& right, int64_t count) {
  return has_shape(*launch.inputs[right.input], {count, launch.inputs[1]->shape[1], launch.inputs[0]->shape[2]}) &&
         has_its_scales(launch, right);
}

}  // namespace

MatmulOp::MatmulOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  read_gemm_operands(op, inputs);
  read_epilogue(op, inputs, 1);
}

void MatmulOp::read_gemm_operands(const plugin::Op& op, OperandReader& inputs) {
  a.element = inputs.tensor(3);
  b.input = inputs.count_read();
  b.element = inputs.tensor(3);
  read_scales(op, "a_block", inputs, a);
  read_scales(op, "b_block", inputs, b);
  kind = kind_of(op, a, b);
}

void MatmulOp::read_epilogue(const plugin::Op& op, const OperandReader& inputs, int handed) {
  OperandReader outputs(op, op.outputs());
  require_types(outputs.next_rank() == 3, op.name());
  quantized = Quantized::tail_of(op, outputs);
  epilogue = FusedExpr(
      op, "epilogue",
      {3, inputs.count_read(), outputs.count_read(), KC_ELEMENT_F32, static_cast<bool>(quantized), handed});
}

bool MatmulOp::fits(const kc_launch& launch) const {
  const int64_t shape[] = {launch.inputs[0]->shape[0], launch.inputs[0]->shape[1], launch.inputs[1]->shape[1]};
  return has_its_scales(launch, a) && quantized.fits(launch, shape) && epilogue.fits(launch, shape);
}

void MatmulOp::check_shapes(const kc_launch& launch) const {
  require_shapes(has_matrices(launch, b, launch.inputs[0]->shape[0]) && fits(launch), "matmul");
}

GroupedMatmulOp::GroupedMatmulOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  read_gemm_operands(op, inputs);
  offsets_input = inputs.count_read();
  require_types(inputs.tensor(1) == KC_ELEMENT_I32 && a.block_rows <= 1, op.name());
  weights.push_back({b, inputs.count_read()});
  if (op.integer("bias") != 0) bias = inputs.tensor(2);
  require_types(!has_bias() || is_f32_or_16_bit(bias), op.name());
  if (op.integer("gated") != 0) {
    Weights gate{b};
    gate.operand.input = inputs.count_read();
    require_types(inputs.tensor(3) == b.element, op.name());
    gate.operand.scales_input = inputs.count_read();
    require_types(!b.is_scaled() || inputs.tensor(3) == b.scales, op.name());
    gate.bias_input = inputs.count_read();
    require_types(!has_bias() || inputs.tensor(2) == bias, op.name());
    weights.push_back(gate);
  }
  read_epilogue(op, inputs, static_cast<int>(weights.size()));
}

void GroupedMatmulOp::check_shapes(const kc_launch& launch) const {
  const int64_t groups = launch.inputs[1]->shape[0];
  const auto is_whole = [&](const Weights& each) {
    return has_matrices(launch, each.operand, groups) &&
           (!has_bias() || has_shape(*launch.inputs[each.bias_input], {groups, launch.inputs[1]->shape[1]}));
  };
  require_shapes(launch.inputs[0]->shape[0] == 1 && groups > 0 &&
                     has_shape(*launch.inputs[offsets_input], {groups + 1}) &&
                     std::ranges::all_of(weights, is_whole) && fits(launch),
                 "grouped_matmul");
  require(std::max(groups, launch.inputs[0]->shape[1]) < INT32_MAX, "grouped_matmul",
          "it must have fewer than 2^31 - 1 rows and groups");
}

}  // namespace kernelc::backends
