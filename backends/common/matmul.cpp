#include "backends/common/matmul.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

using Factor = MatmulOp::Factor;
using numerics::kMxBlock;
using numerics::kScaleBlock;

void read_scales(const plugin::Op& op, std::string_view attribute, OperandReader& inputs, Factor& factor) {
  if (!op.has(attribute)) return require_types(is_f32_or_16_bit(factor.element), op.name());
  const Shape block = op.integers(attribute);
  factor.scales_input = inputs.count_read();
  factor.scales = inputs.tensor(3);
  require_types(block.size() == 2 && std::ranges::min(block) >= 0 && std::ranges::max(block) <= INT32_MAX &&
                    is_fp8(factor.element) &&
                    (factor.scales == KC_ELEMENT_F32 || factor.scales == KC_ELEMENT_F8E8M0FNU),
                op.name());
  factor.block_rows = block[0];
  factor.block_terms = block[1];
}

std::optional<MatmulOp::Kind> kind_of(const Factor& factor) {
  using enum MatmulOp::Kind;
  const int64_t rows = factor.block_rows;
  if (!factor.is_scaled()) return kPlain;
  if (factor.scales == KC_ELEMENT_F8E8M0FNU) {
    if (rows == 1 && factor.block_terms == kMxBlock) return kMxfp8;
    return std::nullopt;
  }
  if (factor.block_terms == 0 && rows <= 1) return kPerTensor;
  if (factor.block_terms == kScaleBlock && (rows == 1 || rows == kScaleBlock)) return kPerBlock;
  return std::nullopt;
}

MatmulOp::Kind kind_of(const plugin::Op& op, const Factor& a, const Factor& b) {
  if (!a.is_scaled() && b.is_scaled() && b.block_terms % kMxBlock == 0) return MatmulOp::Kind::kWeightsOnly;
  const std::optional<MatmulOp::Kind> kind = kind_of(a);
  require(kind && kind == kind_of(b) && (a.is_scaled() || a.element == b.element), op.name(),
          "its factors are not scaled alike");
  return kind.value_or(MatmulOp::Kind::kPlain);
}

bool has_its_scales(const kc_launch& launch, const kc_operand& data, const Factor& factor) {
  const int64_t block[] = {1, factor.block_rows, factor.block_terms};
  return !factor.is_scaled() || has_blocks_of(*launch.inputs[factor.scales_input], shape_of(data), block);
}

}  // namespace

MatmulOp::MatmulOp(const plugin::Op& op) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  a.element = inputs.tensor(3);
  b.element = inputs.tensor(3);
  read_scales(op, "a_block", inputs, a);
  read_scales(op, "b_block", inputs, b);
  kind = kind_of(op, a, b);
  require_types(outputs.next_rank() == 3, op.name());
  quantized = Quantized::tail_of(op, outputs);
  epilogue = Formula(op, "epilogue",
                     {3, inputs.count_read(), outputs.count_read(), KC_ELEMENT_F32, static_cast<bool>(quantized)});
}

void MatmulOp::check_shapes(const kc_launch& launch) const {
  const kc_operand& left = *launch.inputs[0];
  const kc_operand& right = *launch.inputs[1];
  const int64_t shape[] = {left.shape[0], left.shape[1], right.shape[1]};
  require_shapes(has_shape(right, {left.shape[0], right.shape[1], left.shape[2]}) &&
                     has_its_scales(launch, left, a) && has_its_scales(launch, right, b) &&
                     quantized.fits(launch, shape) && epilogue.fits(launch, shape),
                 "matmul");
}

}  // namespace kernelc::backends
