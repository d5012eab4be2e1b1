// The barrier of a cluster, and the addresses of its other blocks.
#include "tools/ptxsim/execute/cluster.hpp"

#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/ordering.hpp"

namespace kernelc::ptxsim {
namespace {

LaneMask run_arrive(Warp& warp, const Instruction&, LaneMask lanes) {
  if (lanes != warp.live()) return lanes;
  ClusterBarrier& barrier = warp.block().cluster().barrier;
  if (warp.cluster_arrivals++ != barrier.phase)
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, first_lane(lanes), "a warp arrives twice at the cluster's barrier");
  warp.release_into(barrier.arriving);
  warp.block().note_progress();
  return 0;
}

LaneMask run_cluster_wait(Warp& warp, const Instruction&, LaneMask lanes) {
  Cluster& cluster = warp.block().cluster();
  ClusterBarrier& barrier = cluster.barrier;
  if (barrier.phase != warp.cluster_arrivals) {
    const auto is_missing = [&](const Warp& other) {
      return other.live() != 0 && other.cluster_arrivals == barrier.phase;
    };
    for (Block& block : cluster.blocks()) {
      if (std::ranges::any_of(block.warps(), is_missing)) return lanes;
    }
    ++barrier.phase;
    barrier.completed = barrier.arriving;
    cluster.note_progress();
  }
  warp.clock.join(barrier.completed);
  return 0;
}

void map_address(Decoder& d) {
  d.require_sm(90);
  d.expect("shared::cluster");
  d.expect("u32");
  const auto in_block = [](uint32_t address, uint32_t rank) {
    return address % (1U << kRankShift) | rank << kRankShift;
  };
  d.write(apply(d, in_block, d.source(1, Type::kU32), d.source(2, Type::kU32)), Type::kU32);
}

}  // namespace

void decode_cluster_barrier(Decoder& d) {
  d.require_sm(90);
  take_ordering(d);
  d.take("aligned");
  d.emit(d.choose({"arrive", "wait"}) == 0 ? run_arrive : run_cluster_wait);
}

Opcodes cluster_opcodes() { return {{"mapa", map_address}}; }

}  // namespace kernelc::ptxsim
