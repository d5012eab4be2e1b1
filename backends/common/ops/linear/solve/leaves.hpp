// Reads the leaves of the dense solves.
#pragma once

#include "backends/common/checks.hpp"
#include "plan/ops/linear/solve/leaves.gen.hpp"

namespace kernelc::backends {

struct LuPanelOp : ops::LuPanel {
  using LuPanel::LuPanel;

  static void check_shapes(const Launch& launch);
};

struct CholeskyBlockOp : ops::CholeskyBlock {
  using CholeskyBlock::CholeskyBlock;

  static void check_shapes(const Launch& launch);
};

struct TriangularBlockOp : ops::TriangularBlock {
  explicit TriangularBlockOp(const plugin::Op& op);
};

struct SwapRowsOp : ops::SwapRows {
  using SwapRows::SwapRows;

  static void check_shapes(const Launch& launch);
};

}  // namespace kernelc::backends
