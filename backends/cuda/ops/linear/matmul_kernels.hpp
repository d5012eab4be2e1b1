// Which main loop multiplies a `matmul`'s operands on a target, with which tiles, and the source of its recipe.
#pragma once

#include "backends/common/ops/linear/matmul.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

struct MatmulKernels {
  enum class Loop { kFma, kMmaSync, kTma };

  struct Tiled {
    int rows;  // of all the blocks of a cluster
    int columns;
    Kernel kernel;
  };

  // The kernels lie in `folder`, and `stem` starts their names and their files'. `members` are added to the traits.
  MatmulKernels(const Target& target, const backends::MatmulForm& op, const std::string& folder,
                const std::string& stem, std::string_view members = {});

  // The tiles, and then the kernel that packs operands, if the loop needs one.
  std::vector<Kernel> all() const;
  // The best first.
  std::vector<plugin::Variant> variants(const Extent& extent, int parts, int multiprocessors) const;
  static void require_short_k(int64_t size_k);

  size_t pack_kernel() const { return tiles.size(); }
  // Blocks of the smallest tile that a multiprocessor should get.
  int blocks_each() const { return loop == Loop::kTma ? 1 : 2; }

  Loop loop;
  bool reads_either_axis;
  std::string traits_source;  // of the type that the kernels take; it follows EpilogueExpr
  std::string file;
  std::vector<Tiled> tiles;  // the smallest first
};

}  // namespace kernelc::cuda
