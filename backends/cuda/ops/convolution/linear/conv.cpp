// conv, as an implicit product: chooses the tile and the parts of k, and starts a product for each panel of images.
#include <algorithm>
#include <utility>

#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/convolution/direct.hpp"
#include "backends/cuda/ops/convolution/linear/conv_operands.hpp"
#include "backends/cuda/ops/linear/matmul_split.hpp"

namespace kernelc::cuda {
namespace {

using backends::ConvOp;
using backends::kAxes;
using backends::Strided;
using Loop = ConvKernels::Loop;

class Conv : public OperationOf<ConvOp> {
 public:
  Conv(const Target& target, const plugin::Op& source)
      : OperationOf(target, source), kernels_(target, op()), slots_(op().epilogue) {}

  TranslationUnit unit() const override { return kernels_.unit; }

  void check_limits(const Launch& launch) const override {
    require_short_axes(ConvOp::kName, op().window, launch.x, ConvOp::result_shape(launch));
    const auto require = [](bool holds, std::string_view limit) { backends::require(holds, ConvOp::kName, limit); };
    // A tile's rows may run on past the last position.
    require(product_extent(launch).m <= INT32_MAX - 2 * TmaShape::kRows,
            "on a GPU, its result must have fewer than 2^31 - 256 positions");
    require(product_extent(launch).tiles(kernels_.tiles[0].rows, kernels_.tiles[0].columns) <= INT32_MAX / 2,
            "on a GPU, it must have fewer than 2^30 tiles");
    require(kernels_.terms() <= 1 << 29, "on a GPU, a sum has at most 2^29 terms");
    require(ConvOperands(op(), kernels_, launch).can_pack(), "its filters, or one image, are too large for a GPU");
  }

  size_t scratch_size(const Launch& launch) const override {
    return split_room(launch) + ConvOperands(op(), kernels_, launch).room();
  }

  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    return MatmulKernels::ranked(kernels_.tiles, product_extent(launch), split_for(launch, multiprocessors).parts,
                                 multiprocessors);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    if (product_extent(launch).tiles(1, 1) == 0) return;
    const ConvKernels::Tiled& tile = kernels_.tiles.at(launch.variant);
    const ConvOperands operands(op(), kernels_, launch);
    const TensorMaps maps(queue.driver(), target().loop);
    const bool is_fed_by_tma = kernels_.loop == Loop::kTma;
    auto* const scratch = static_cast<uint8_t*>(launch.scratch);
    uint8_t* const room = scratch + split_room(launch);

    ConvArguments job = arguments_of(launch, tile, queue.multiprocessors());
    const bool has_rows = bind_epilogue(job, launch);
    operands.place_filters(job, room, queue, tile, maps);
    MatmulWork& work = job.work;
    const int64_t positions = launch.depth * launch.height * launch.width;
    for (int64_t first = 0; first < launch.sizes.batch; first += operands.panel_images()) {
      const int64_t count = std::min(operands.panel_images(), launch.sizes.batch - first);
      operands.place_images(job, first, count, room, queue, maps);
      work.first_row = first * positions;
      work.extent = {op().groups, count * positions, op().group_filters};
      // The results' tensor maps end where the panel does, since its last subtile may be cut short.
      const Extent written{work.extent.batch, work.first_row + work.extent.m, work.extent.n};
      if (has_rows && kernels_.element_bytes == 2)
        job.subtiles = kernels_.subtiles.arguments(job, written, is_fed_by_tma ? &maps : nullptr);
      if (work.split.parts > 1) MatmulSplit(work.extent).attach(work.split, scratch);
      const Extent tiles = tile.tiles_of(work.extent);
      work.order = TileOrder::of(tiles);
      if (is_fed_by_tma) {
        queue.start_persistent(launch.variant, tiles.tiles(1, 1) * work.split.parts, job);
      } else {
        queue.start_whole(launch.variant, tiles.tiles(1, 1) * work.split.parts, job);
      }
    }
  }

 private:
  Extent product_extent(const Launch& launch) const {
    const size_t rows = size_product({launch.sizes.batch, launch.depth, launch.height, launch.width});
    return {op().groups, static_cast<int64_t>(rows), op().group_filters};
  }

  // Partial sums are f32.
  bool may_split() const { return kernels_.loop != Loop::kF64; }

  int64_t split_room(const Launch& launch) const {
    return may_split() ? MatmulSplit(product_extent(launch)).room(kernels_.terms()) : 0;
  }

  // It is the same for every tile, so that all give the same bits.
  SplitTerms split_for(const Launch& launch, int64_t multiprocessors) const {
    const ConvKernels::Tiled& tile = kernels_.tiles.front();
    const int blocks_each = !may_split() ? 0 : kernels_.loop == Loop::kTma ? 1 : 2;
    return MatmulSplit(product_extent(launch))
        .terms(kernels_.terms(), tile.rows, tile.columns, blocks_each * multiprocessors);
  }

  ConvArguments arguments_of(const Launch& launch, const ConvKernels::Tiled& tile, int64_t multiprocessors) const {
    const Window& window = kernels_.window;
    ConvArguments job{};
    job.work.operands.size_k = static_cast<int32_t>(kernels_.terms());
    job.work.operands.tile_columns = tile.columns;
    job.work.split = split_for(launch, multiprocessors);
    job.tap_bytes = static_cast<int32_t>(kernels_.tap_channels * 2);
    std::ranges::transform(window, job.window, narrowed);
    job.taps = raster_of({window[0].taps, window[1].taps, window[2].taps});
    job.tap_pieces = Divider::by(std::max<int64_t>(kernels_.tap_pieces(), 1));
    return job;
  }

  // Returns whether the positions are evenly spaced in every tensor, as the rows of a `matmul`'s are.
  bool bind_epilogue(ConvArguments& job, const Launch& launch) const {
    job.epilogue = slots_.bind(launch);
    const int64_t sizes[] = {launch.sizes.batch, launch.depth, launch.height, launch.width};
    const auto row_stride = [&](const Strided& x) {
      return merged_stride(sizes, {x.strides + kAxes - ConvOp::kRank, std::size(sizes)});
    };
    const bool has_rows =
        std::ranges::all_of(job.epilogue.tensors, [&](const Strided& x) { return row_stride(x).has_value(); });
    for (Strided& x : job.epilogue.tensors) {
      const int64_t* const of = x.strides + kAxes - ConvOp::kRank;
      const int64_t width = has_rows ? row_stride(x).value_or(0) : of[3];
      x = Strided{x.data, {0, 0, of[0], of[1], of[2], op().group_filters * of[4], width, of[4]}};
    }
    job.result = raster_of(has_rows ? SpatialSizes{1, 1, product_extent(launch).m}
                                    : SpatialSizes{launch.depth, launch.height, launch.width});
    return has_rows;
  }

  ConvKernels kernels_;
  backends::ExprSlots slots_;
};

}  // namespace

std::unique_ptr<Operation> make_conv(const Target& target, const plugin::Op& op) {
  if (ConvOp(op).is_depthwise()) return make_depthwise(target, op);
  return std::make_unique<Conv>(target, op);
}

}  // namespace kernelc::cuda
