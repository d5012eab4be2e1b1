// matmul: chooses the tile and the parts of k, shares out the scratch, and starts a product for each pair of
// panels.
#include "backends/cuda/ops/linear/matmul.hpp"

#include <algorithm>
#include <limits>

#include "backends/cuda/host/arrival_counter.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {
namespace {

using backends::MatmulOp;

// A shorter part would save less than it costs to add the parts.
constexpr int64_t kLeastPartTerms = 512;
constexpr int64_t kMostParts = 32;
static_assert(kMostParts <= ArrivalCounters::kMostArrivals);
constexpr int64_t kMostSplitBytes = 12 << 20;

Extent product_extent_of(const MatmulOp::Launch& launch) {
  return {launch.sizes.batch, launch.sizes.m, launch.sizes.n};
}

int64_t most_parts(int64_t size_k) { return std::clamp<int64_t>(size_k / kLeastPartTerms, 1, kMostParts); }

// The scratch of a product whose k is split: the counters, and then each part's sums.
class SplitMemory {
 public:
  explicit SplitMemory(const Extent& extent)
      : lines_(extent.batch * extent.m),
        row_cells_(divide_up(extent.n, SplitTerms::kCellColumns)),
        row_bytes_(round_up(extent.n, kRunColumns) * int64_t{sizeof(float)}) {}

  int64_t bytes(int64_t parts) const { return counter_bytes() + parts * lines_ * row_bytes_; }
  int64_t parts_within(int64_t room) const { return (room - counter_bytes()) / std::max(lines_ * row_bytes_, 1L); }

  void attach(SplitTerms& split, uint8_t* memory) const {
    split.arrivals = arrival_counters_at(memory);
    split.partials = memory + counter_bytes();
    split.row_cells = row_cells_;
    split.row_stride = row_bytes_ / SplitTerms::kStrideBytes;
    split.part_stride = lines_ * split.row_stride;
  }

 private:
  int64_t counter_bytes() const {
    return round_up(lines_ * row_cells_ * int64_t{sizeof(uint64_t)}, kScratchAlignment);
  }

  int64_t lines_;
  int64_t row_cells_;
  int64_t row_bytes_;
};

class DirectStarter : public MatmulStarter {
 public:
  DirectStarter(const MatmulKernels& kernels, int32_t variant, Queue& queue)
      : kernels_(kernels), variant_(variant), queue_(queue) {}

  void start(const MatmulArguments& job, int64_t passes) override { kernels_.start(queue_, variant_, passes, job); }

 private:
  const MatmulKernels& kernels_;
  int32_t variant_;
  Queue& queue_;
};

}  // namespace

Matmul::Matmul(const Target& target, const plugin::Op& source, const std::string& folder, const std::string& stem,
               int sibling_epilogues)
    : OperationOf(target, source),
      kernels_(target, op(), folder, stem, {false, KC_ELEMENT_NONE, sibling_epilogues}),
      slots_(op().epilogue) {}

int64_t Matmul::split_room(const Launch& launch) {
  const int64_t parts = most_parts(launch.sizes.k);
  if (parts == 1) return 0;
  return round_up(std::min(SplitMemory(product_extent_of(launch)).bytes(parts), kMostSplitBytes),
                  kScratchAlignment);
}

TranslationUnit Matmul::unit() const {
  return generated_unit("matmul", kernels_.file, kernels_.all(),
                        expr_source("EpilogueExpr", op().epilogue) + kernels_.traits_source);
}

size_t Matmul::scratch_size(const Launch& launch) const {
  return split_room(launch) + MatmulOperand(launch.a, launch.a_scales, kernels_).room() +
         MatmulOperand(launch.b, launch.b_scales, kernels_).room();
}

std::vector<plugin::Variant> Matmul::variants(const Launch& launch, int multiprocessors) const {
  return kernels_.variants(product_extent_of(launch), split_for(launch, multiprocessors).parts, multiprocessors);
}

bool Matmul::packs(const Launch& launch) const {
  return MatmulOperand(launch.a, launch.a_scales, kernels_).bytes() > 0 ||
         MatmulOperand(launch.b, launch.b_scales, kernels_).bytes() > 0;
}

void Matmul::launch(const Launch& launch, Queue& queue) const {
  DirectStarter starter(kernels_, launch.variant, queue);
  launch_through(starter, launch, queue);
}

void Matmul::launch_through(MatmulStarter& starter, const Launch& launch, Queue& queue) const {
  const Extent whole = product_extent_of(launch);
  if (whole.tiles(1, 1) == 0) return;
  MatmulOperand a(launch.a, launch.a_scales, kernels_);
  MatmulOperand b(launch.b, launch.b_scales, kernels_);
  b.set_tensor_scales(launch.b_tensor_scales);
  uint8_t* const panels = static_cast<uint8_t*>(launch.scratch) + split_room(launch);
  a.set_room(panels);
  b.set_room(panels + a.room());

  MatmulArguments job = arguments_of(launch, queue.multiprocessors());
  kernels_.bind_subtiles(job, whole, queue, target().loop);
  MatmulWork& work = job.work;
  const Extent most{std::min(a.panel_matrices(), b.panel_matrices()), a.panel_rows(), b.panel_rows()};
  for (work.first_matrix = 0; work.first_matrix < whole.batch; work.first_matrix += most.batch) {
    work.extent.batch = std::min(most.batch, whole.batch - work.first_matrix);
    for (work.first_row = 0; work.first_row < whole.m; work.first_row += most.m) {
      work.extent.m = std::min(most.m, whole.m - work.first_row);
      work.operands.a = a.place({work.first_matrix, work.extent.batch, work.first_row, work.extent.m}, queue);
      for (work.first_column = 0; work.first_column < whole.n; work.first_column += most.n) {
        work.extent.n = std::min(most.n, whole.n - work.first_column);
        work.operands.b = b.place({work.first_matrix, work.extent.batch, work.first_column, work.extent.n}, queue);
        starter.start(job, complete(job, a, b, launch, queue));
      }
    }
  }
}

SplitTerms Matmul::split_for(const Launch& launch, int64_t multiprocessors) const {
  const Extent extent = product_extent_of(launch);
  const int64_t size_k = std::max<int64_t>(launch.sizes.k, 1);
  const MatmulKernels::Tiled& tile = kernels_.tile_to_split();
  const int64_t tiles = std::max<int64_t>(extent.tiles(tile.rows, tile.columns), 1);
  const int64_t parts = std::min({multiprocessors * kernels_.blocks_each() / tiles, most_parts(size_k),
                                  SplitMemory(extent).parts_within(kMostSplitBytes)});
  const int64_t part_terms = round_up(divide_up(size_k, std::max<int64_t>(parts, 1)), SplitTerms::kUnit);
  return {static_cast<int32_t>(divide_up(size_k, part_terms)), static_cast<int32_t>(part_terms)};
}

MatmulArguments Matmul::arguments_of(const Launch& launch, int64_t multiprocessors) const {
  MatmulArguments job{.epilogue = slots_.bind(launch)};
  job.work.operands.size_k = static_cast<int32_t>(launch.sizes.k);
  job.work.split = split_for(launch, multiprocessors);
  if (op().scaled_output) {
    job.data = backends::strided_of(*launch.data);
    job.scales = backends::strided_of(*launch.scales);
  }
  return job;
}

int64_t Matmul::complete(MatmulArguments& job, const MatmulOperand& a, const MatmulOperand& b, const Launch& launch,
                         Queue& queue) const {
  MatmulWork& work = job.work;
  const MatmulKernels::Tiled& tile = kernels_.tiles.at(launch.variant);
  const int blocks = tile.kernel.cluster_blocks;
  const Extent tiles{work.extent.batch, divide_up(work.extent.m, tile.rows) * blocks,
                     divide_up(work.extent.n, tile.columns)};
  const int64_t passes = tiles.tiles(1, 1) * work.split.parts;
  if (passes > std::numeric_limits<int32_t>::max()) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "matmul: a launch has at most 2^31 - 1 tiles");
  }
  work.order = TileOrder::of(tiles);
  work.operands.tile_columns = tile.columns;
  if (work.split.parts > 1) SplitMemory(work.extent).attach(work.split, static_cast<uint8_t*>(launch.scratch));
  if (!kernels_.is_fed_by_tma()) return passes;
  job.maps = {a.tensor_map(work.operands.a, tile.rows / blocks, queue, target().loop),
              b.tensor_map(work.operands.b, kernels_.box_rows(tile), queue, target().loop)};
  return passes;
}

std::unique_ptr<Operation> make_matmul(const Target& target, const plugin::Op& op) {
  return std::make_unique<Matmul>(target, op, "linear/", "matmul", 0);
}

}  // namespace kernelc::cuda
