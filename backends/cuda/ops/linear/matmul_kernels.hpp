// Which main loop multiplies a `matmul`'s operands on a target, with which tiles, and the source of its recipe.
#pragma once

#include "backends/common/ops/linear/matmul.hpp"
#include "backends/cuda/host/operation.hpp"
#include "backends/cuda/ops/linear/matmul_subtiles.hpp"

namespace kernelc::cuda {

struct MatmulKernels {
  enum class Loop { kFma, kMmaSync, kTma, kWeights };

  struct Tiled {
    int rows;     // of all the blocks of a cluster
    int columns;  // with those of a gate that is in the tile
    Kernel kernel;

    // What a launch's blocks take. The rows are for whole pairs.
    Extent tiles_of(const Extent& extent) const {
      return {extent.batch, divide_up(extent.m, rows) * kernel.cluster_blocks, divide_up(extent.n, columns)};
    }
  };

  // What a grouped product has beside a `matmul`'s operands, and what siblings have.
  struct Extras {
    bool is_gated;
    kc_element bias;
    int sibling_epilogues;  // that are distinct; 0 for any other op
  };

  // The kernels lie in `folder`, and `stem` starts their names and their files'.
  MatmulKernels(const Target& target, const backends::MatmulForm& op, const std::string& folder,
                const std::string& stem, Extras extras = {false, KC_ELEMENT_NONE, 0});

  // The tiles, and then the kernel that packs operands, if the loop needs one.
  std::vector<Kernel> all() const;
  // The best first.
  std::vector<plugin::Variant> variants(const Extent& extent, int parts, int multiprocessors) const;
  static std::vector<plugin::Variant> ranked(const std::vector<Tiled>& tiles, const Extent& sums, int parts,
                                             int multiprocessors);
  // A tile of the kernel `stem`_wgmma or `stem`_tcgen05.
  static Tiled tma_tile(const std::string& stem, const std::string& traits, bool is_wgmma, int columns, int blocks);
  static void require_short_k(int64_t size_k);
  // That the traits give that one of the fused expressions.
  static std::string expr_name(int place);

  template <class Arguments>
  void start(Queue& queue, int32_t tile, int64_t passes, const Arguments& arguments) const {
    if (is_fed_by_tma()) return queue.start_persistent(tile, passes, arguments);
    queue.start_whole(tile, passes, arguments);
  }

  // For a job whose tensors are bound, and whose whole result has that extent.
  void bind_subtiles(MatmulArguments& job, const Extent& extent, const Queue& queue, MainLoop main_loop) const;
  // The rows of b that TMA loads at a time.
  int box_rows(const Tiled& tile) const {
    return tile.columns / (has_gate_in_tile ? 2 : tile.kernel.cluster_blocks);
  }
  int result_columns(const Tiled& tile) const { return tile.columns / (has_gate_in_tile ? 2 : 1); }

  bool is_fed_by_tma() const { return loop == Loop::kTma || loop == Loop::kWeights; }
  size_t pack_kernel() const { return tiles.size(); }
  // The tile by which k is split. On the loops for weights, the small one is only for products of as few rows.
  const Tiled& tile_to_split() const { return loop == Loop::kWeights ? tiles.back() : tiles.front(); }
  // Blocks of that tile that a multiprocessor should get.
  int blocks_each() const { return is_fed_by_tma() ? 1 : 2; }

  Loop loop;
  bool reads_either_axis;
  bool has_gate_in_tile;
  MatmulSubtiles subtiles;
  std::string traits_source;  // of the type that the kernels take; it follows EpilogueExpr
  std::string file;
  std::vector<Tiled> tiles;  // the smallest first
};

}  // namespace kernelc::cuda
