// What the ops for element-wise work, rows and scales share: how threads cover a range, and their kernels' recipes.
#pragma once

#include "backends/common/axes.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "backends/cuda/device/row_arguments.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {

// The TileConfig of device/patch.cuh. It depends on types alone, so one kernel serves all shapes and strides.
struct TileConfig {
  TileConfig(int tensor_rank, int run_length, int layer_count)
      : rank(std::max(tensor_rank, 2)), run(run_length), layers(layer_count) {}
  // For a kernel that evaluates these.
  static TileConfig of(std::initializer_list<const backends::FusedExpr*> exprs);

  // The threads that share a row cover a multiple of `least_columns`.
  Patching patching(const backends::Axes& axes, int least_columns = 1) const;
  // Each patch is a square of that side.
  Patching squares(const backends::Axes& axes, int side) const;

  // One kernel, `function<Traits>`. `members` are those of Traits, and may use what `declarations` declares.
  TranslationUnit unit(std::string_view function, std::string_view file, std::string_view members,
                       const std::string& declarations = {}) const;

  int rank;
  int run;
  int layers;
};

// A RowBlocks of device/epilogue/scaling.cuh, or NoBlocks if there is no scaled output.
std::string row_blocks_type(const backends::ScaledOutput& how);

// Fills `tensors`, and adds both to the axes.
void bind_scaled_output(const kc_operand& data, const kc_operand& scales, const backends::ScaledOutput& how,
                        ScaledTensors& tensors, backends::Axes& axes);

}  // namespace kernelc::cuda
