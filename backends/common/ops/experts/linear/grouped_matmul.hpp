// The op `grouped_matmul`.
#pragma once

#include "backends/common/ops/linear/matmul.hpp"
#include "plan/ops/experts/linear/grouped_matmul.gen.hpp"

namespace kernelc::backends {

// The gate has b's form.
struct GroupedMatmulOp : ops::GroupedMatmul, MatmulForm {
  explicit GroupedMatmulOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
};

}  // namespace kernelc::backends
