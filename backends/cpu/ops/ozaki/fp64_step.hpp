// What the native FP64 product and the steps of one by residues are built on.
#pragma once

#include "backends/common/ops/ozaki/fp64_ops.hpp"
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

class Fp64Operation : public OperationOf<backends::Fp64Op> {
 public:
  using OperationOf::OperationOf;

 protected:
  // Of an op whose last input is c, if it has one, and whose first output is the result.
  Destination destination(const kc_launch& launch, int64_t batch) const {
    const kc_operand& out = *launch.outputs[0];
    const kc_operand& c = op_.epilogue.has_c ? *launch.inputs[launch.input_count - 1] : out;
    return {op_.epilogue, matrix_of(c, batch), matrix_of(out, batch)};
  }
};

using MakeFp64Operation = std::unique_ptr<Operation>(const Machine& machine, const backends::Fp64Op& op);
MakeFp64Operation make_gemm, make_summarize, make_scale, make_split, make_product, make_reconstruct, make_fallback;

}  // namespace kernelc::cpu
