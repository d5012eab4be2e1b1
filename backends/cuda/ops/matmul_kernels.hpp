// Which main loop multiplies a `matmul`'s factors on a target, with which tiles, and the source of its recipe.
#pragma once

#include "backends/common/matmul.hpp"
#include "backends/cuda/ops/operation.hpp"

namespace kernelc::cuda {

struct MatmulKernels {
  enum class Loop { kFma, kMmaSync, kTma };

  struct Tiled {
    int rows;  // of all the blocks of a cluster
    int columns;
    Kernel kernel;
  };

  MatmulKernels(const Target& target, const backends::MatmulOp& op);

  // The kernel that packs factors follows the tiles in the unit.
  size_t pack_kernel() const { return tiles.size(); }
  // Blocks of the smallest tile that a multiprocessor should get.
  int blocks_each() const { return loop == Loop::kTma ? 1 : 2; }

  Loop loop;
  std::string recipe_source;  // of the type that the kernels take; it follows EpilogueFormula
  std::string_view file;
  std::vector<Tiled> tiles;  // the smallest first
};

}  // namespace kernelc::cuda
