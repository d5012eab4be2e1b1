// residue.fallback: long accumulators under the contracts that round once. Under the others it is native FP64
// where that is fast, and else the integer units.
#include <algorithm>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/common/triangle.hpp"
#include "backends/cuda/ops/linear/gemm_launch.hpp"
#include "backends/cuda/ops/ozaki/linear/arguments.hpp"

namespace kernelc::cuda {
namespace {

class Fallback : public OperationOf<backends::ResidueFallbackOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    if (has_whole_kernel()) {
      return {"fallback_whole",
              "ozaki/linear/fallback_whole.cuh",
              {Kernel::tiled<SmallF64Tile>("fallback_native", "1"), Kernel::tiled<LargeF64Tile>("fallback_whole")}};
    }
    const std::string name = is_exact() ? "fallback_exact" : is_native() ? "fallback_native" : "fallback_integer";
    const std::string parts = std::to_string(numerics::parts_of(op().scheme));
    return {op().scheme.is_complex ? name + "_complex" : name,
            "ozaki/linear/" + name + ".cuh",
            {is_native() ? Kernel::tiled<SmallF64Tile>(name, parts)
                         : Kernel(name, parts, is_exact() ? kWarpThreads : kBlockThreads)}};
  }

  void launch(const Launch& launch, Queue& queue) const override {
    FallbackArguments job{gemm_of(launch, op().epilogue, backends::triangle_of(op(), launch)),
                          data_of<RejectedTile>(launch.rejected)};
    if (op().scheme.contract == numerics::Contract::kBits) {
      job.scales_a = data_of<numerics::RowScale>(launch.a_scales);
      job.scales_b = data_of<numerics::RowScale>(launch.b_scales);
    }
    // Exact entries gain nothing from their neighbours.
    job.most_one_by_one = is_exact() ? UINT32_MAX : RejectedTile::most_one_by_one(is_native());
    job.conjugation = {op().conj_a, op().conj_b};
    job.entries_redone = counter_of(launch, KC_COUNTER_REDONE);

    // Few tiles are shared among several blocks each, down to a row a warp.
    constexpr int64_t kWantedBlocksEach = 8;
    const Extent& extent = job.gemm.results.extent;
    const int64_t tiles = extent.tiles(RejectedTile::kSide, RejectedTile::kSide);
    const int warps = is_exact() ? 1 : (is_native() ? SmallF64Tile::kThreads : kBlockThreads) / kWarpThreads;
    const int64_t most_parts = divide_up(std::min<int64_t>(extent.m, RejectedTile::kSide), warps);
    job.parts = std::min(divide_up(kWantedBlocksEach * queue.multiprocessors(), tiles), most_parts);
    // Where large tiles would not fill the device, the native product takes small ones too.
    const int64_t large_tiles = extent.tiles(LargeF64Tile::kRows, LargeF64Tile::kColumns);
    if (has_whole_kernel() && large_tiles >= queue.multiprocessors() &&
        std::min(extent.m, extent.n) > SmallF64Tile::kRows)
      job.choice = data_of<numerics::Choice>(*launch.choice);
    queue.start(0, tiles * job.parts, job);
    if (job.choice != nullptr) queue.start(1, large_tiles, job);
  }

 private:
  bool is_exact() const { return numerics::rounds_once(op().scheme.contract); }
  bool is_native() const { return !is_exact() && target().fast_fp64; }
  // The native complex product has only small tiles.
  bool has_whole_kernel() const { return op().sampled && is_native() && !op().scheme.is_complex; }
};

}  // namespace

std::unique_ptr<Operation> make_residue_fallback(const Target& target, const plugin::Op& op) {
  return std::make_unique<Fallback>(target, op);
}

}  // namespace kernelc::cuda
