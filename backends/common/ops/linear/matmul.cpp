#include "backends/common/ops/linear/matmul.hpp"

#include "numerics/narrow/fp4.hpp"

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
                                     const std::optional<std::vector<int64_t>>& block, bool has_tensor_scales)
    : element(is_float(values) ? values : KC_ELEMENT_UI8), scales(scale_type), is_tensor_scaled(has_tensor_scales) {
  require((is_fp8(element) || is_fp4()) == block.has_value(), op,
          "an operand has a block if it is FP8 or FP4, and only then");
  if (block) {
    require(block->size() == 2, op, "a block must have two sizes");
    block_rows = block->front();
    block_k = block->back();
  }
  const bool is_nvfp4 = is_fp4() && block_k == numerics::kNvBlock;
  require(is_nvfp4 || !is_tensor_scaled, op, "only NVFP4 has tensor scales");
  if (is_fp4()) {
    require(block_rows == 1 && (is_nvfp4 || block_k == kMxBlock), op, "FP4 has blocks of [1, 32] or [1, 16]");
    scales = is_nvfp4 ? KC_ELEMENT_F8E4M3FN : KC_ELEMENT_F8E8M0FNU;
    require_types(scale_type == scales || !is_float(scale_type), op);
  } else if (block) {
    require_types(scales == KC_ELEMENT_F32 || scales == KC_ELEMENT_F8E8M0FNU, op);
  }
}

bool MatmulForm::GemmOperand::fits(const kc_operand& values, const kc_operand* given_scales, int64_t size_k) const {
  const int64_t shape[] = {values.shape[0], values.shape[1], size_k};
  const int64_t block[] = {1, block_rows, block_k};
  return values.shape[2] == count_blocks(size_k, is_fp4() ? 2 : 1) &&
         (!is_scaled() || has_blocks_of(*given_scales, shape, block));
}

MatmulForm::Kind MatmulForm::kind_of(std::string_view op, const GemmOperand& a, const GemmOperand& b) {
  if (!a.is_scaled() && b.is_scaled() && (b.is_fp4() || b.block_k % kMxBlock == 0)) return Kind::kWeightsOnly;
  const std::optional<Kind> kind = scaling_of(a);
  require(!b.is_fp4() && kind && kind == scaling_of(b) && (a.is_scaled() || a.element == b.element), op,
          "its operands are not scaled alike");
  return kind.value_or(Kind::kPlain);
}

}  // namespace kernelc::backends
