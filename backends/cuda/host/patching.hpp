// What the ops for element-wise work, rows and scales share: how threads cover a range, and their kernels' recipes.
#pragma once

#include "backends/common/axes.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "backends/cuda/device/row_arguments.hpp"
#include "backends/cuda/host/addressing.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {

// The TileConfig of device/patch.cuh. It depends on types alone, so the same kernels serve all shapes and strides.
struct TileConfig {
  TileConfig(int tensor_rank, int run_length, int layer_count, int aligned_layer_count = 0)
      : rank(std::max(tensor_rank, 2)), run(run_length), layers(layer_count), aligned_layers(aligned_layer_count) {}
  // For a kernel that evaluates these.
  static TileConfig of(std::initializer_list<const backends::FusedExpr*> exprs);

  AlignedCheck aligned_check(const backends::Axes& axes) const;

  // The threads that share a row cover a multiple of `least_columns`.
  Patching patching(const backends::Axes& axes, bool is_aligned = false, int least_columns = 1) const;
  // Each patch is a square of that side.
  Patching squares(const backends::Axes& axes, int side) const;

  // Each function's kernel `function<Traits>`, and then, if there are aligned kernels, each one's
  // `function<AlignedTraits>`. `members` are those of Traits, and may use what `declarations` declares.
  TranslationUnit unit(std::initializer_list<std::string_view> functions, std::string_view file,
                       std::string_view members, const std::string& declarations = {}) const;

  int rank;
  int run;
  int layers;
  int aligned_layers;  // 0 if there is no aligned kernel
};

// Of the tensors that it loads and stores, for one place.
int bytes_moved(const backends::FusedExpr& expr);

// A RowBlocks of device/epilogue/scaling.cuh, or NoBlocks if there is no scaled output.
std::string row_blocks_type(const backends::ScaledOutput& how);

// Fills `tensors`, and adds both to the axes.
void bind_scaled_output(const kc_operand& data, const kc_operand& scales, const backends::ScaledOutput& how,
                        ScaledTensors& tensors, backends::Axes& axes);

}  // namespace kernelc::cuda
