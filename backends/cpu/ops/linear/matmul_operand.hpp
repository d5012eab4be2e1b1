// From the tensors of a `matmul` to the main loop's operands.
#pragma once

#include "backends/common/ops/linear/matmul.hpp"
#include "backends/cpu/mainloop/gemm_operand.hpp"

namespace kernelc::cpu {

// One matrix of a batch. `scales` is null for a plain operand.
inline GemmOperand operand_of(const backends::MatmulForm::GemmOperand& form, const kc_operand& x,
                              const kc_operand* scales, int64_t batch) {
  GemmOperand operand{Plane(x, batch * x.strides[0]), x.shape[1], x.shape[2]};
  if (!form.is_scaled()) return operand;
  operand.scales = Plane(*scales, batch * scales->strides[0]);
  operand.block_rows = form.block_rows;
  operand.block_k = form.block_k;
  return operand;
}

// The same for b, which may be FP4.
inline GemmOperand weights_of(const backends::MatmulForm::GemmOperand& form, const kc_operand& x,
                              const kc_operand* scales, const kc_operand* tensor_scales, int64_t batch,
                              int64_t size_k) {
  GemmOperand operand = operand_of(form, x, scales, batch);
  operand.values.element = form.element;
  operand.scales.element = form.scales;
  operand.size_k = size_k;
  if (tensor_scales != nullptr)
    operand.tensor_scale = static_cast<const float*>(tensor_scales->data)[batch * tensor_scales->strides[0]];
  return operand;
}

}  // namespace kernelc::cpu
