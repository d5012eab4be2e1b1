// residue.fallback: native FP64 under the standard contract, and long accumulators under the others.
#include <algorithm>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cuda/ops/linear/gemm_launch.hpp"
#include "backends/cuda/ops/ozaki/linear/arguments.hpp"

namespace kernelc::cuda {
namespace {

class Fallback : public OperationOf<backends::ResidueFallbackOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    if (is_native())
      return {
          "fallback_native", "ozaki/linear/fallback_native.cuh", {Kernel::tiled<SmallF64Tile>("fallback_native")}};
    return {"fallback_exact", "ozaki/linear/fallback_exact.cuh", {{"fallback_exact", {}, kWarpThreads}}};
  }

  void launch(const Launch& launch, Queue& queue) const override {
    FallbackArguments job{gemm_of(launch, op().epilogue), data_of<RejectedTile>(launch.rejected)};
    if (op().scheme.contract == numerics::Contract::kBits) {
      job.scales_a = data_of<numerics::RowScale>(launch.a_scales);
      job.scales_b = data_of<numerics::RowScale>(launch.b_scales);
    }
    // A lone entry is bound by its loads, about a cycle a term. A whole tile is bound by the FP64 units: 64 cycles
    // a term where they are fast, and some 2000 elsewhere.
    job.most_one_by_one = target().fast_fp64 ? 64 : 1024;

    // Few tiles are shared among several blocks each, down to a row a warp.
    constexpr int64_t kWantedBlocksEach = 8;
    const Extent& extent = job.gemm.results.extent;
    const int64_t tiles = extent.tiles(RejectedTile::kSide, RejectedTile::kSide);
    const int warps = is_native() ? SmallF64Tile::kThreads / kWarpThreads : 1;
    const int64_t most_parts = divide_up(std::min<int64_t>(extent.m, RejectedTile::kSide), warps);
    job.parts = std::min(divide_up(kWantedBlocksEach * queue.multiprocessors(), tiles), most_parts);
    queue.start(0, tiles * job.parts, job);
  }

 private:
  bool is_native() const { return !numerics::rounds_once(op().scheme.contract); }
};

}  // namespace

std::unique_ptr<Operation> make_residue_fallback(const Target& target, const plugin::Op& op) {
  return std::make_unique<Fallback>(target, op);
}

}  // namespace kernelc::cuda
