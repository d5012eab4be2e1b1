#include "backends/cuda/ops/linear/matmul_kernels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/patching.hpp"
#include "backends/cuda/host/tiling.hpp"
#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {
namespace {

using backends::MatmulForm;
using Kind = MatmulForm::Kind;
using Tiled = MatmulKernels::Tiled;

std::string_view type_name(kc_element element) {
  switch (element) {
    case KC_ELEMENT_F32:
      return "F32";
    case KC_ELEMENT_F16:
      return "F16";
    case KC_ELEMENT_BF16:
      return "Bf16";
    case KC_ELEMENT_F8E4M3FN:
      return "E4m3";
    case KC_ELEMENT_F8E5M2:
      return "E5m2";
    case KC_ELEMENT_F8E8M0FNU:
      return "E8m0";
    case KC_ELEMENT_UI8:
      return "E2m1";
    default:
      return "None";
  }
}

std::string form_of(const MatmulForm::GemmOperand& x) {
  return fmt::format("OperandForm<Element::k{}, ScaleType::k{}, {}, {}{}>", type_name(x.element),
                     type_name(x.scales), x.block_rows, x.block_k, x.is_tensor_scaled ? ", true" : "");
}

std::string traits_name(const MatmulForm& op) {
  if (op.kind == Kind::kPlain) return fmt::format("Plain{}", type_name(op.a.element));
  const std::string_view kind = op.kind == Kind::kPerTensor  ? "PerTensor"
                                : op.kind == Kind::kPerBlock ? "PerBlock"
                                : op.kind == Kind::kMxfp8    ? "Mx"
                                                             : "Weights";
  return fmt::format("{}{}By{}", kind, type_name(op.a.element), type_name(op.b.element));
}

MatmulKernels::Loop loop_for(const Target& target, const MatmulForm& op) {
  using enum MatmulKernels::Loop;
  if (op.a.element == KC_ELEMENT_F32) return kFma;
  if (target.loop == MainLoop::kMmaSync) return kMmaSync;
  return op.kind == Kind::kWeightsOnly ? kWeights : kTma;
}

Tiled fma_tile(const std::string& stem, const std::string& traits, int rows) {
  return {rows,
          FmaShape::kColumns,
          {stem + "_fma", fmt::format("{}, {}", traits, rows), kBlockThreads, FmaShape{rows}.shared_bytes()}};
}

std::vector<Tiled> mma_tiles(const std::string& stem, const std::string& traits, const MatmulForm& op) {
  const bool weights_only = op.kind == Kind::kWeightsOnly;
  const auto tile = [&](int rows, int columns, int warp_rows, int warp_columns) -> Tiled {
    const int stages = weights_only && rows == 128 ? 3 : 4;
    const int stage_bytes = ((weights_only ? 2 : 1) * rows + columns) * kStepBytes;
    const int scale_bytes = op.b.block_k > 0 ? (stages + 1) * mma_scale_bytes(rows, columns) : 0;
    return {rows,
            columns,
            {stem + "_mma",
             fmt::format("{}, {}, {}, {}, {}, {}", traits, rows, columns, warp_rows, warp_columns, stages),
             kBlockThreads, stages * stage_bytes + scale_bytes}};
  };
  // A warp must have all 128 columns that share a scale of the result.
  if (op.scaled_output.scaling == backends::Scaling::kBlock) return {tile(128, 128, 16, 128)};
  if (op.kind == Kind::kPlain) return {tile(64, 128, 32, 32), tile(128, 256, 64, 64)};
  // Fresh sums, scales and widened fragments leave fewer registers for the running sums.
  return {tile(32, 128, 16, 32), tile(128, 128, 64, 32)};
}

std::vector<Tiled> tma_tiles(const std::string& stem, const std::string& traits, const MatmulForm& op,
                             bool is_wgmma, bool is_gated) {
  const auto tile = [&](int columns, int blocks) {
    return MatmulKernels::tma_tile(stem, traits, is_wgmma, columns, blocks);
  };
  // A warp must have all the columns that share a scale of the result, and a gate takes half of its columns.
  const bool has_wide_blocks = op.scaled_output.scaling == backends::Scaling::kBlock;
  const bool has_narrow = !is_gated || !has_wide_blocks;
  // Scaling on the FP32 units bounds MXFP8 on wgmma, and a wider tile doesn't lessen that.
  const bool is_bound_by_scaling = is_wgmma && op.kind == Kind::kMxfp8;
  // Beside 256 columns of block-scaled sums there are no registers for scaling the result, nor on wgmma for a scale
  // of each column.
  const bool lacks_registers =
      op.kind == Kind::kPerBlock && (has_wide_blocks || (is_wgmma && op.b.block_rows == 1));
  const bool has_widest = !has_narrow || !(is_bound_by_scaling || lacks_registers);
  const bool narrows = op.a.block_k == 0 && !is_gated && !has_wide_blocks;
  std::vector<Tiled> tiles;
  for (const int blocks : {1, 2}) {
    // On tcgen05 a pair is a kernel of its own, so only the widest tile has one.
    if (has_narrow && (is_wgmma || blocks == 1)) tiles.push_back(tile(128, blocks));
    if (has_widest) tiles.push_back(tile(TmaShape::kWidest, blocks));
    if (!narrows) continue;
    for (const int columns : {TmaShape::kNarrowed, TmaShape::kNarrowest})
      tiles.emplace_back(tile(TmaShape::kWidest, blocks)).columns = columns;
  }
  return tiles;
}

Tiled weights_tile(const std::string& stem, const std::string& traits, bool is_wgmma, int rows) {
  return {rows,
          TmaShape::kRows,
          {stem + (is_wgmma ? "_weights_wgmma" : "_weights_tcgen05"), fmt::format("{}, {}", traits, rows),
           is_wgmma ? kWgmmaThreads : kTcgen05Threads, TmaShape::kMostSharedBytes}};
}

}  // namespace

MatmulKernels::MatmulKernels(const Target& target, const MatmulForm& op, const std::string& folder,
                             const std::string& stem, Extras extras)
    : loop(loop_for(target, op)),
      reads_either_axis(op.kind == Kind::kPlain),
      has_gate_in_tile(extras.is_gated && loop == Loop::kTma),
      subtiles(op.epilogue, op.scaled_output) {
  const std::string traits = traits_name(op);
  std::string members;
  if (extras.is_gated)
    members += fmt::format("  static constexpr bool {} = true;\n", has_gate_in_tile ? "kGateInTile" : "kGatePass");
  if (extras.bias != KC_ELEMENT_NONE)
    members +=
        fmt::format("  static constexpr bool kHasBias = true;\n  using Bias = {};\n", device_type(extras.bias));
  if (extras.sibling_epilogues > 0) {
    members += "  using Epilogues = ExprList<" + expr_name(0);
    for (int place = 1; place < extras.sibling_epilogues; ++place) members += ", " + expr_name(place);
    members += ">;\n";
  }
  traits_source = fmt::format(
      "struct {} : MatmulTraits<{}, {}> {{\n  using Epilogue = EpilogueExpr;\n  using Tail = {};\n  using Subtiles "
      "= {};\n{}}};\n",
      traits, form_of(op.a), form_of(op.b), row_blocks_type(op.scaled_output), subtiles.schedule_type(), members);
  if (loop == Loop::kFma) {
    file = folder + stem + "_fma.cuh";
    tiles = {fma_tile(stem, traits, 32), fma_tile(stem, traits, 128)};
  } else if (loop == Loop::kMmaSync) {
    file = folder + stem + "_mma.cuh";
    tiles = mma_tiles(stem, traits, op);
  } else if (loop == Loop::kWeights) {
    file = folder + stem + "_weights.cuh";
    for (const int rows : {16, TmaShape::kRows})
      tiles.push_back(weights_tile(stem, traits, target.loop == MainLoop::kWgmma, rows));
  } else {
    file = folder + stem + "_tma.cuh";
    tiles = tma_tiles(stem, traits, op, target.loop == MainLoop::kWgmma, extras.is_gated);
  }
  // Siblings have few rows, for which larger tiles gain nothing.
  if (extras.sibling_epilogues > 0)
    std::erase_if(tiles, [](const Tiled& tile) { return std::max(tile.rows, tile.columns) > TmaShape::kRows; });
}

Tiled MatmulKernels::tma_tile(const std::string& stem, const std::string& traits, bool is_wgmma, int columns,
                              int blocks) {
  const std::string form = fmt::format("{}, {}", traits, columns);
  Kernel kernel = is_wgmma ? Kernel(stem + "_wgmma", form, kWgmmaThreads)
                           : Kernel(stem + "_tcgen05", fmt::format("{}, {}", form, blocks), kTcgen05Threads);
  kernel.shared_bytes = TmaShape::kMostSharedBytes;
  kernel.cluster_blocks = blocks;
  return Tiled{blocks * TmaShape::kRows, columns, kernel};
}

std::string MatmulKernels::expr_name(int place) {
  return place == 0 ? "EpilogueExpr" : fmt::format("EpilogueExpr{}", place);
}

std::vector<Kernel> MatmulKernels::all() const {
  std::vector<Kernel> kernels;
  kernels.reserve(tiles.size() + 1);
  for (const Tiled& tile : tiles) kernels.push_back(tile.kernel);
  if (loop != Loop::kFma) kernels.emplace_back("pack_operand").is_helper = true;
  return kernels;
}

std::vector<plugin::Variant> MatmulKernels::variants(const Extent& extent, int parts, int multiprocessors) const {
  return ranked(tiles, {extent.batch, extent.m, extent.n * (has_gate_in_tile ? 2 : 1)}, parts, multiprocessors);
}

std::vector<plugin::Variant> MatmulKernels::ranked(const std::vector<Tiled>& tiles, const Extent& sums, int parts,
                                                   int multiprocessors) {
  const auto tiling = [&](int32_t id) {
    const Tiled& tile = tiles[id];
    return Tiling(tile.rows, tile.columns, sums, parts, multiprocessors, tile.kernel.cluster_blocks);
  };
  std::vector<plugin::Variant> offered;
  for (int32_t id = 0; std::cmp_less(id, tiles.size()); ++id) {
    const int blocks = tiles[id].kernel.cluster_blocks;
    if (blocks > 1 && (sums.m <= TmaShape::kRows || multiprocessors < blocks)) continue;
    offered.push_back(tiling(id).variant(id));
    if (parts > 1) offered.back().reason += fmt::format("; k is in {} parts", parts);
  }
  std::ranges::stable_sort(offered, {}, [&](const plugin::Variant& x) { return tiling(x.id).busiest_work(); });
  return offered;
}

void MatmulKernels::bind_subtiles(MatmulArguments& job, const Extent& extent, const Queue& queue,
                                  MainLoop main_loop) const {
  const TensorMaps maps(queue.driver(), main_loop);
  job.subtiles = subtiles.arguments(job, extent, is_fed_by_tma() ? &maps : nullptr);
}

void MatmulKernels::require_short_k(int64_t size_k) {
  if (size_k > int64_t{1} << 30)
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED,
                          fmt::format("matmul: k is {}, and 2^30 is the most on a GPU", size_k));
}

}  // namespace kernelc::cuda
