#include "backends/cuda/ops/convolution/linear/conv_kernels.hpp"

#include <fmt/format.h>

#include <numeric>

#include "backends/cuda/host/expr_source.hpp"

namespace kernelc::cuda {
namespace {

using Tiled = ConvKernels::Tiled;

constexpr int kChunkChannels = kChannelChunkBytes / 2;
constexpr int kStepChannels = TmaShape::kStepBytes / 2;

template <int Columns>
Tiled mma_tile(const std::string& traits) {
  using Shape = ConvMmaTile<Columns>;
  return {Shape::kRows, Columns, Kernel::tiled<Shape>("conv_mma", fmt::format("{}, {}", traits, Columns))};
}

Tiled fma_tile(const std::string& traits, int rows) {
  return {rows,
          FmaShape::kColumns,
          {"conv_fma", fmt::format("{}, {}", traits, rows), kBlockThreads, FmaShape{rows}.shared_bytes()}};
}

std::vector<Tiled> tma_tiles(const std::string& traits, bool is_wgmma) {
  std::vector<Tiled> tiles;
  for (const int blocks : {1, 2}) {
    for (const int columns : {64, 128, TmaShape::kNarrowest, TmaShape::kNarrowed, TmaShape::kWidest}) {
      const int compiled = columns <= 128 ? columns : TmaShape::kWidest;
      // On tcgen05 a pair is a kernel of its own, so only the widest has one.
      if (!is_wgmma && blocks == 2 && compiled != TmaShape::kWidest) continue;
      tiles.push_back(MatmulKernels::tma_tile("conv", traits, is_wgmma, compiled, blocks));
      tiles.back().columns = columns;
    }
  }
  return tiles;
}

}  // namespace

ConvKernels::ConvKernels(const Target& target, const backends::ConvOp& op)
    : element_bytes(backends::bytes_of(op.element)),
      window(op.window),
      group_elements(round_up(op.group_channels, piece_bytes(element_bytes) / element_bytes)),
      tap_channels(op.group_channels),
      subtiles(op.epilogue, {}) {
  const std::string_view type = op.element == KC_ELEMENT_F16 ? "F16" : element_bytes == 2 ? "Bf16" : "F32";
  const std::string traits = fmt::format("Conv{}", type);
  std::string_view file;
  if (element_bytes == 2) fold_narrow_pixels(op);
  if (op.element == KC_ELEMENT_F64) {
    loop = Loop::kF64;
    file = "convolution/linear/conv_f64.cuh";
    tiles = {{ConvF64Tile::kRows, ConvF64Tile::kColumns, Kernel::tiled<ConvF64Tile>("conv_f64", "EpilogueExpr")}};
  } else if (op.element == KC_ELEMENT_F32) {
    loop = Loop::kFma;
    file = "convolution/linear/conv_fma.cuh";
    tiles = {fma_tile(traits, 32), fma_tile(traits, 128)};
  } else if (target.loop != MainLoop::kMmaSync && suits_tma(op.groups)) {
    loop = Loop::kTma;
    file = "convolution/linear/conv_tma.cuh";
    tiles = tma_tiles(traits, target.loop == MainLoop::kWgmma);
  } else {
    loop = Loop::kMmaSync;
    file = "convolution/linear/conv_mma.cuh";
    tiles = {mma_tile<64>(traits), mma_tile<128>(traits), mma_tile<256>(traits)};
  }

  std::string source = expr_source("EpilogueExpr", op.epilogue);
  if (loop != Loop::kF64) {
    source += fmt::format(
        "struct {} : ConvTraits<Element::k{}> {{\n  using Epilogue = EpilogueExpr;\n  using Tail = NoBlocks;\n"
        "  using Subtiles = {};\n}};\n",
        traits, type, subtiles.schedule_type());
  }
  std::vector<Kernel> kernels;
  kernels.reserve(tiles.size() + 1);
  for (const Tiled& tile : tiles) kernels.push_back(tile.kernel);
  kernels.push_back(PackedImages::kernel(element_bytes));
  unit = generated_unit("conv", file, std::move(kernels), std::move(source));
}

// Only the pixels at which windows start need be aligned then.
void ConvKernels::fold_narrow_pixels(const backends::ConvOp& op) {
  auto& width = window[2];
  const int64_t elements = round_up(op.group_channels, kChunkChannels / std::gcd(width.stride, kChunkChannels));
  folds = op.groups == 1 && width.dilation == 1 && op.group_channels < kChunkChannels &&
          divide_up(width.taps * elements, kChunkChannels) < width.taps * divide_up(tap_channels, kChunkChannels);
  if (!folds) return;
  group_elements = elements;
  tap_channels = width.taps * elements;
  width = {.taps = 1, .stride = 1, .dilation = 1};
}

int ConvKernels::first_im2col_axis() const {
  int axis = 0;
  while (axis < kSpatialAxes - 1 && window[axis].taps == 1 && window[axis].stride == 1 && window[axis].padding == 0)
    ++axis;
  return axis;
}

bool ConvKernels::suits_tma(int64_t groups) const {
  // Folded pixels may overlap, which the driver's documents don't allow. With under half a step of channels,
  // mma.sync does less work.
  if (folds || tap_channels < kStepChannels / 2 || groups * tap_channels > INT32_MAX / 2) return false;
  // A step that reached into the next group would multiply its channels by 0, and so pass on their NaNs.
  if (groups > 1 && tap_channels % kStepChannels != 0) return false;
  const int limit = Im2colImages::corner_limit(kSpatialAxes - first_im2col_axis());
  return std::ranges::all_of(window, [&](const auto& axis) {
    return axis.stride <= Im2colImages::kMostStep && axis.padding <= limit &&
           (axis.taps - 1) * axis.dilation <= limit;
  });
}

}  // namespace kernelc::cuda
