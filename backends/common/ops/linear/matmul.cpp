#include "backends/common/ops/linear/matmul.hpp"

namespace kernelc::backends {
namespace {

using numerics::kMxBlock;
using numerics::kScaleBlock;

std::optional<MatmulForm::Kind> scaling_of(const MatmulForm::GemmOperand& operand) {
  using enum MatmulForm::Kind;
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

}  // namespace

MatmulForm::GemmOperand::GemmOperand(std::string_view op, kc_element values, kc_element scale_type,
                                     const std::optional<std::vector<int64_t>>& block)
    : element(values), scales(scale_type) {
  require(is_fp8(element) == block.has_value(), op, "an operand has a block if it is FP8, and only then");
  if (!block) return;
  require(block->size() == 2, op, "a block must have two sizes");
  block_rows = block->front();
  block_k = block->back();
}

bool MatmulForm::GemmOperand::fits(const kc_operand& values, const kc_operand* given_scales) const {
  const int64_t block[] = {1, block_rows, block_k};
  return !is_scaled() || has_blocks_of(*given_scales, shape_of(values), block);
}

MatmulForm::Kind MatmulForm::kind_of(std::string_view op, const GemmOperand& a, const GemmOperand& b) {
  if (!a.is_scaled() && b.is_scaled() && b.block_k % kMxBlock == 0) return Kind::kWeightsOnly;
  const std::optional<Kind> kind = scaling_of(a);
  require(kind && kind == scaling_of(b) && (a.is_scaled() || a.element == b.element), op,
          "its operands are not scaled alike");
  return kind.value_or(Kind::kPlain);
}

}  // namespace kernelc::backends
