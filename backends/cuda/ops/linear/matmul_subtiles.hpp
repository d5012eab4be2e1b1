// Whether a product's epilogue has a path for aligned tiles, and whether a launch's tensors suit it.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/common/ops/linear/matmul.hpp"
#include "backends/cuda/host/tensor_map.hpp"
#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

class MatmulSubtiles {
 public:
  MatmulSubtiles(const backends::FusedExpr& epilogue, const backends::ScaledOutput& scaled_output);

  // A SubtileSchedule, for the kernels' traits.
  std::string schedule_type() const;

  // For a job whose tensors are bound, and a result of that extent. `maps` is null for a loop without TMA.
  SubtileArguments arguments(const MatmulArguments& job, const Extent& extent, const TensorMaps* maps) const;

 private:
  struct Tensor {
    int slot;  // or kData
    int element_bytes;
    int box_columns = Subtile::kColumns;
  };
  static constexpr int kData = -1;

  std::vector<Tensor> loads_;
  std::vector<Tensor> results_;
  int depth_ = 0;
  bool is_unrolled_ = false;
  bool divides_;
  int row_bytes_ = 0;
  int load_registers_ = 0;
};

}  // namespace kernelc::cuda
