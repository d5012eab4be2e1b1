// residue.reconstruct.
#include <algorithm>

#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Reconstruct : public SchemeOperation<backends::ResidueReconstructOp> {
 public:
  using SchemeOperation::SchemeOperation;

  TranslationUnit unit() const override {
    return {unit_name("reconstruct"), "ozaki/reconstruct.cuh", {{"reconstruct_entries", kernel_form()}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return size_product({operand.shape[0], divide_up(operand.shape[1], RejectedTile::kSide),
                         divide_up(operand.shape[2], RejectedTile::kSide), sizeof(RejectedTile)});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const ReconstructArguments job{
        .tables = tables(queue),
        .choice = data_of<numerics::Choice>(launch.choice),
        .scales_a = data_of<numerics::RowScale>(launch.a_scales),
        .scales_b = data_of<numerics::RowScale>(launch.b_scales),
        .size_k = numerics::real_terms(scheme(), launch.sizes.k),
        .residues = residue_slots(launch.residues),
        .results = results_of(launch, op().epilogue, backends::triangle_of(op(), launch)),
        .rejected = data_of<RejectedTile>(launch.rejected),
        .entries_seen = counter_of(launch, KC_COUNTER_ENTRIES),
        .entries_rejected = counter_of(launch, KC_COUNTER_REJECTED),
        .entries_skipped = counter_of(launch, KC_COUNTER_SKIPPED),
        .is_normwise = op().scheme.contract == numerics::Contract::kNormwise,
        .has_epilogue = op().epilogue.has_c || op().epilogue.alpha != 1};
    const Extent& extent = job.results.extent;
    const int64_t tiles = extent.tiles(RejectedTile::kSide, RejectedTile::kSide);
    if (job.results.triangle.covers(extent.m, extent.n)) return queue.start_persistent(0, tiles, job);
    // The blocks' shares of a triangle differ, so there are several waves for the device to even out.
    constexpr int64_t kBlocksEach = 16;
    queue.start(0, std::min(tiles, kBlocksEach * queue.multiprocessors()), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_residue_reconstruct(const Target& target, const plugin::Op& op) {
  return std::make_unique<Reconstruct>(target, op);
}

}  // namespace kernelc::cuda
