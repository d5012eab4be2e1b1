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
// Of an aligned kernel, once they are merged. Each further axis would cost every thread a division.
constexpr int kMostAlignedAxes = 3;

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
  if (patching.count > 0 && patching.count <= INT32_MAX) {
    patching.by_down = Divider::by(patching.down);
    patching.by_across = Divider::by(patching.across);
  }
  return patching;
}

}  // namespace

TileConfig TileConfig::of(std::initializer_list<const backends::FusedExpr*> exprs) {
  int widest = 1;
  int bytes = 0;
  int code = 0;
  bool has_aligned_kernel = true;
  for (const backends::FusedExpr* expr : exprs) {
    code += code_size(*expr);
    bytes += bytes_moved(*expr);
    has_aligned_kernel = has_aligned_kernel && suits_aligned_kernel(*expr);
    const backends::ExprSlots slots(*expr);
    for (const backends::ExprSlots::Slot& slot : slots.tensors()) {
      if (slot.opcode != backends::Opcode::kIndex) widest = std::max(widest, backends::bytes_of(slot.type));
    }
  }
  // A run of the widest tensor is one 16-byte access. A second layer keeps more loads in flight, which is worth its
  // registers and its code only while memory is the limit.
  constexpr int kMostUnrolledCode = 800;
  constexpr int kMostHeldBytes = 160;
  const int run = widest >= 4 || 8 * code > 2 * kMostUnrolledCode ? 4 : 8;
  const bool is_light = 2 * run * code <= kMostUnrolledCode && 2 * run * bytes <= kMostHeldBytes;
  // An aligned layer takes so little code that the lightest work can have four.
  const bool is_lightest = 8 * run * code <= kMostUnrolledCode && 4 * run * bytes <= kMostHeldBytes;
  const int layers = is_light ? 2 : 1;
  return {(*exprs.begin())->rank, run, layers, !has_aligned_kernel ? 0 : is_lightest ? 4 : layers};
}

AlignedCheck TileConfig::aligned_check(const backends::Axes& axes) const {
  return {axes.sizes(), aligned_layers > 0 ? std::min(rank, kMostAlignedAxes) : 0, run};
}

Patching TileConfig::patching(const backends::Axes& axes, bool is_aligned, int least_columns) const {
  const int count = is_aligned ? aligned_layers : layers;
  const int64_t runs = divide_up(axes.columns(), run);
  int64_t threads = std::min<int64_t>(power_of_two_above(runs), kBlockThreads);
  if (axes.is_crossed() && axes.rows() >= kLeastTransposedRows) threads = std::min(threads, kTransposedRowThreads);
  while (threads > kTransposedRowThreads && !wastes_little(runs, threads) &&
         wastes_little(axes.rows(), int64_t{2} * kBlockThreads / threads)) {
    threads /= 2;
  }
  Patching patching = layered(axes, run, static_cast<int>(std::max<int64_t>(threads, least_columns / run)));
  const bool stacks = axes.rows() > patching.rows &&
                      (patching.transposes || !wastes_little(axes.columns(), int64_t{count} * patching.columns));
  (stacks ? patching.layer_rows : patching.layer_columns) = stacks ? patching.rows : patching.columns;
  (stacks ? patching.rows : patching.columns) *= count;
  return counted(patching, axes);
}

Patching TileConfig::squares(const backends::Axes& axes, int side) const {
  Patching patching = layered(axes, run, side / run);
  patching.layer_rows = std::exchange(patching.rows, side);
  return counted(patching, axes);
}

TranslationUnit TileConfig::unit(std::initializer_list<std::string_view> functions, std::string_view file,
                                 std::string_view members, const std::string& declarations) const {
  std::vector<Kernel> kernels;
  for (const std::string_view function : functions) kernels.emplace_back(function, "Traits");
  std::optional<std::string> aligned;
  if (aligned_layers > 0) {
    for (const std::string_view function : functions) kernels.emplace_back(function, "AlignedTraits");
    aligned = fmt::format("static constexpr int kRank = {}, kLayers = {};", std::min(rank, kMostAlignedAxes),
                          aligned_layers);
  }
  const std::string general =
      fmt::format("static constexpr int kRank = {}, kRun = {}, kLayers = {};\n  {}", rank, run, layers, members);
  return generated_unit(*functions.begin(), file, std::move(kernels),
                        declarations + traits_source(general, aligned));
}

int bytes_moved(const backends::FusedExpr& expr) {
  int bytes = 0;
  const backends::ExprSlots slots(expr);
  for (const backends::ExprSlots::Slot& slot : slots.tensors()) {
    if (slot.opcode != backends::Opcode::kIndex) bytes += backends::bytes_of(slot.type);
  }
  return bytes;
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
