#include "backends/cuda/host/patching.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace kernelc::cuda {
namespace {

// With fewer rows than this, a tensor that lies across them is read well enough along them.
constexpr int64_t kLeastTransposedRows = 4;
// This makes a transposed layer as near to a square as it can be.
constexpr int64_t kTransposedRowThreads = 8;

int64_t power_of_two_above(int64_t x) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x))); }

bool wastes_little(int64_t size, int64_t unit) { return (round_up(size, unit) - size) * 8 <= size; }

Patching layered(const backends::Axes& axes, int run, int row_threads) {
  Patching patching{.rows = kBlockThreads / row_threads,
                    .columns = row_threads * run,
                    .row_shift = std::countr_zero(static_cast<unsigned>(row_threads)),
                    .transposes = axes.is_crossed() && axes.rows() >= kLeastTransposedRows};
  std::ranges::copy(axes.sizes(), patching.sizes);
  return patching;
}

Patching counted(Patching patching, const backends::Axes& axes) {
  patching.down = divide_up(axes.rows(), patching.rows);
  patching.across = divide_up(axes.columns(), patching.columns);
  patching.count = axes.planes() * patching.down * patching.across;
  return patching;
}

}  // namespace

TileConfig TileConfig::of(std::initializer_list<const backends::FusedExpr*> exprs) {
  int widest = 1;
  int bytes = 0;
  int code = 0;
  for (const backends::FusedExpr* expr : exprs) {
    code += code_size(*expr);
    const backends::ExprSlots slots(*expr);
    for (const backends::ExprSlots::Slot& slot : slots.tensors()) {
      if (slot.opcode == backends::Opcode::kIndex) continue;
      widest = std::max(widest, backends::bytes_of(slot.type));
      bytes += backends::bytes_of(slot.type);
    }
  }
  // A run of the widest tensor is one 16-byte access. A second layer keeps more loads in flight, which is worth its
  // registers and its code only while memory is the limit.
  constexpr int kMostUnrolledCode = 800;
  constexpr int kMostHeldBytes = 160;
  const int run = widest >= 4 || 8 * code > 2 * kMostUnrolledCode ? 4 : 8;
  const bool is_light = 2 * run * code <= kMostUnrolledCode && 2 * run * bytes <= kMostHeldBytes;
  return {(*exprs.begin())->rank, run, is_light ? 2 : 1};
}

Patching TileConfig::patching(const backends::Axes& axes, int least_columns) const {
  const int64_t runs = divide_up(axes.columns(), run);
  int64_t threads = std::min<int64_t>(power_of_two_above(runs), kBlockThreads);
  if (axes.is_crossed() && axes.rows() >= kLeastTransposedRows) threads = std::min(threads, kTransposedRowThreads);
  while (threads > kTransposedRowThreads && !wastes_little(runs, threads) &&
         wastes_little(axes.rows(), int64_t{2} * kBlockThreads / threads)) {
    threads /= 2;
  }
  Patching patching = layered(axes, run, static_cast<int>(std::max<int64_t>(threads, least_columns / run)));
  const bool stacks = axes.rows() > patching.rows &&
                      (patching.transposes || !wastes_little(axes.columns(), int64_t{layers} * patching.columns));
  (stacks ? patching.layer_rows : patching.layer_columns) = stacks ? patching.rows : patching.columns;
  (stacks ? patching.rows : patching.columns) *= layers;
  return counted(patching, axes);
}

Patching TileConfig::squares(const backends::Axes& axes, int side) const {
  Patching patching = layered(axes, run, side / run);
  patching.layer_rows = std::exchange(patching.rows, side);
  return counted(patching, axes);
}

TranslationUnit TileConfig::unit(std::string_view function, std::string_view file, std::string_view members,
                                 const std::string& declarations) const {
  return generated_unit(
      function, file, {{function, "Traits"}},
      fmt::format("{}struct Traits {{\n  static constexpr int kRank = {}, kRun = {}, kLayers = {};\n"
                  "  {}\n}};\n",
                  declarations, rank, run, layers, members));
}

std::string row_blocks_type(const backends::ScaledOutput& how) {
  if (!how) return "NoBlocks";
  return fmt::format("RowBlocks<{}, {}, numerics::MxRounding::{}>", device_type(how.element), how.block.back(),
                     how.rounding == numerics::MxRounding::kUp ? "kUp" : "kFloor");
}

void bind_scaled_output(const kc_operand& data, const kc_operand& scales, const backends::ScaledOutput& how,
                        ScaledTensors& tensors, backends::Axes& axes) {
  tensors = {backends::strided_of(data), backends::strided_of(scales)};
  axes.add(tensors.data);
  axes.add_blocked(tensors.scales, how.block);
}

}  // namespace kernelc::cuda
