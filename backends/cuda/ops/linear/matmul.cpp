// matmul: chooses the tile and the parts of k, shares out the scratch, and starts a product for each pair of
// panels.
#include "backends/cuda/ops/linear/matmul.hpp"

#include <algorithm>
#include <limits>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/linear/matmul_split.hpp"

namespace kernelc::cuda {
namespace {

using backends::MatmulOp;

Extent product_extent_of(const MatmulOp::Launch& launch) {
  return {launch.sizes.batch, launch.sizes.m, launch.sizes.n};
}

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
  return MatmulSplit(product_extent_of(launch)).room(launch.sizes.k);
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
  const MatmulKernels::Tiled& tile = kernels_.tile_to_split();
  return MatmulSplit(product_extent_of(launch))
      .terms(launch.sizes.k, tile.rows, tile.columns, multiprocessors * kernels_.blocks_each());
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
  const Extent tiles = tile.tiles_of(work.extent);
  const int64_t passes = tiles.tiles(1, 1) * work.split.parts;
  if (passes > std::numeric_limits<int32_t>::max()) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "matmul: a launch has at most 2^31 - 1 tiles");
  }
  work.order = TileOrder::of(tiles);
  work.operands.tile_columns = tile.columns;
  if (work.split.parts > 1) MatmulSplit(work.extent).attach(work.split, static_cast<uint8_t*>(launch.scratch));
  if (!kernels_.is_fed_by_tma()) return passes;
  job.maps = {a.tensor_map(work.operands.a, tile.rows / blocks, queue, target().loop),
              b.tensor_map(work.operands.b, kernels_.box_rows(tile), queue, target().loop)};
  return passes;
}

std::unique_ptr<Operation> make_matmul(const Target& target, const plugin::Op& op) {
  return std::make_unique<Matmul>(target, op, "linear/", "matmul", 0);
}

}  // namespace kernelc::cuda
