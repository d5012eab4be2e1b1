// A complex `gemm` with few rows or columns, as one pass over its larger operand, where that lies.
#pragma once

#include "backends/common/ops/linear/gemm.hpp"
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

class ThinComplexProduct {
 public:
  ThinComplexProduct(const Machine& machine, const backends::GemmOp& op, const backends::GemmOp::Launch& launch);

  // It depends on the shapes alone.
  size_t scratch_bytes() const { return team_.scratch_bytes(); }
  // The larger operand must be contiguous along one axis.
  bool suits() const;
  void run() const;

 private:
  void multiply(const Matrix& large, const Matrix& vectors, const Destination& to, double* scratch) const;

  const Machine& machine_;
  const backends::GemmOp& op_;
  const backends::GemmOp::Launch& launch_;
  bool is_swapped_;  // whether b is the larger operand
  const kc_operand& large_;
  const kc_operand& vectors_;
  Team team_;
};

}  // namespace kernelc::cpu
