// Barriers of a warp and of a block, and fences.
#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"
#include "tools/ptxsim/isa/ordering.hpp"

namespace kernelc::ptxsim {
namespace {

// Lets go those of the lanes that are released, and returns the rest.
LaneMask depart(Rendezvous& rendezvous, LaneMask lanes) {
  const LaneMask leaving = lanes & rendezvous.released;
  rendezvous.released &= ~leaving;
  return lanes & ~leaving;
}

// Lanes may meet at different instructions.
LaneMask run_warp_barrier(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Rendezvous& rendezvous = warp.warp_barrier;
  rendezvous.arrived |= lanes & ~rendezvous.released;
  for (LaneMask left = lanes & rendezvous.arrived; left != 0;) {
    const LaneMask group =
        (warp.row(instruction.inputs[0])[first_lane(left)] & warp.live()) | lane_bit(first_lane(left));
    if ((group & ~rendezvous.arrived) == 0) {
      rendezvous.arrived &= ~group;
      rendezvous.released |= group;
      warp.tick();
      if ((group & ~lanes) != 0) warp.block().note_progress();
    }
    left &= ~group;
  }
  return depart(rendezvous, lanes);
}

enum Action : uint8_t { kSync, kArrive, kCount, kAll, kAny };

struct BarrierUse {
  Action action;
  bool aligned;
};

void release_lanes(Warp& warp) {
  warp.block_barrier.released |= std::exchange(warp.block_barrier.arrived, 0);
  warp.counted_at_barrier = false;
}

void complete_if_full(Block& block, NamedBarrier& barrier) {
  uint32_t needed = barrier.expected_threads / kLanes;
  if (needed == 0) needed = std::ranges::count_if(block.warps(), [](const Warp& warp) { return warp.live() != 0; });
  if (barrier.arrived_warps < needed) return;
  if (barrier.expected_threads == 0) barrier.clock.join(block.exited);
  for_lanes(barrier.waiting_warps, [&](int index) {
    Warp& warp = block.warps()[index];
    warp.clock.join(barrier.clock);
    warp.barrier_votes = barrier.votes;
    warp.barrier_voters = barrier.voters;
    release_lanes(warp);
  });
  barrier = {};
  block.note_progress();
}

void count_arrival(Warp& warp, NamedBarrier& barrier, uint32_t threads, Action action) {
  const int lane = first_lane(warp.live());
  if (threads % kLanes != 0)
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "a barrier's thread count must be a multiple of 32");
  if (barrier.arrived_warps != 0 && barrier.expected_threads != threads) {
    warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "warps meet at a barrier with different thread counts");
  }
  barrier.expected_threads = threads;
  ++barrier.arrived_warps;
  warp.release_into(barrier.clock);
  warp.block().note_progress();
  if (action == kArrive) {
    release_lanes(warp);
  } else {
    barrier.waiting_warps |= 1U << warp.index();
    warp.counted_at_barrier = true;
  }
}

// Inputs: the barrier's number, its thread count, and the predicate of a reduction.
LaneMask run_block_barrier(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto [action, aligned] = instruction.detail<BarrierUse>();
  Rendezvous& rendezvous = warp.block_barrier;
  if (const LaneMask present = lanes & ~rendezvous.released; present != 0) {
    if (aligned && lanes != warp.live()) return lanes;
    const uint64_t number = warp.get(instruction.inputs[0], first_lane(present));
    if (number >= Block::kNamedBarriers)
      warp.fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, first_lane(present), "there are only 16 barriers");
    NamedBarrier& barrier = warp.block().barriers[number];
    const LaneMask fresh = present & ~rendezvous.arrived;
    barrier.votes += std::popcount(warp.lanes_where(instruction.inputs[2]) & fresh);
    barrier.voters += std::popcount(fresh);
    rendezvous.arrived |= fresh;
    if (rendezvous.arrived == warp.live() && !warp.counted_at_barrier) {
      count_arrival(warp, barrier, warp.get(instruction.inputs[1], first_lane(present)), action);
    }
    complete_if_full(warp.block(), barrier);
  }
  if (action >= kCount) {
    const uint32_t votes = warp.barrier_votes;
    const uint32_t outcome = action == kCount ? votes : action == kAll ? votes == warp.barrier_voters : votes != 0;
    for_lanes(lanes & rendezvous.released, [&](int lane) { warp.set(instruction.result, lane, outcome); });
  }
  return depart(rendezvous, lanes);
}

void barrier(Decoder& d) {
  d.count_as(PTXSIM_CONTROL);
  if (d.take("warp")) {
    d.expect("sync");
    d.emit(run_warp_barrier, {}, {d.source(0, Type::kB32)});
    return;
  }
  if (d.take("cluster")) return decode_cluster_barrier(d);
  d.take("cta");
  const int kind = d.choose({"sync", "arrive", "red"});
  const bool reduces = kind == kCount;
  const BarrierUse use{static_cast<Action>(reduces ? kCount + d.choose({"popc", "and", "or"}) : kind),
                       d.take("aligned") || d.opcode() == "bar"};
  const size_t first = reduces ? 1 : 0;
  const bool counted = d.operand_count() == 2 + 2 * first || use.action == kArrive;
  const Slot result = reduces ? d.destination(0, d.take_type({Type::kU32, Type::kPred})) : Slot{};
  d.emit(run_block_barrier, result,
         {d.source(first, Type::kU32), counted ? d.source(first + 1, Type::kU32) : d.constant(0),
          reduces ? d.source(d.operand_count() - 1, Type::kPred) : d.constant(0)})
      .details = use;
}

LaneMask run_fence(Warp& warp, const Instruction& instruction, LaneMask) {
  const auto& ordering = instruction.detail<Ordering>();
  if (ordering.acquires) acquire_fence(warp, ordering);
  if (ordering.releases) release_fence(warp, ordering);
  return 0;
}

// Makes every ordinary write that the warp knows of visible to the asynchronous units: those of its own block's
// warps, or of the whole cluster's.
template <bool OwnBlock>
LaneMask run_proxy_fence(Warp& warp, const Instruction&, LaneMask) {
  warp.tick();
  const int first = OwnBlock ? warp.agent() - warp.index() : 0;
  std::copy_n(warp.clock.begin() + first, OwnBlock ? warp.block().warps().size() : kMaxWarps,
              warp.clock.begin() + kFenced + first);
  return 0;
}

void proxy_fence(Decoder& d) {
  d.require_sm(90);
  if (d.take("async")) {
    const bool own_block = d.take("shared::cta");
    if (d.take_space() != Space::kGlobal) d.emit(own_block ? run_proxy_fence<true> : run_proxy_fence<false>);
    return;
  }
  // A tensor map is read afresh at each use, so its fence has nothing to do.
  d.expect("tensormap::generic");
  if (take_ordering(d).acquires) {
    d.address(0, Space::kGeneric);
    d.literal(1);
  }
}

void fence(Decoder& d) {
  d.count_as(PTXSIM_CONTROL);
  if (d.take("proxy")) return proxy_fence(d);
  d.take("gl");
  Ordering ordering = take_ordering(d);
  if (!ordering.strong) ordering.acquires = ordering.releases = true;
  if (!d.take("mbarrier_init")) d.emit(run_fence).details = ordering;
}

void sleep(Decoder& d) { d.source(0, d.take_type({Type::kU32})); }

// A launch ends before the next begins, so nothing is ever waited for. These two only tell the race check.
LaneMask run_launch_dependents(Warp& warp, const Instruction&, LaneMask) {
  warp.block().cluster().global_races.launch_dependents(warp);
  return 0;
}

LaneMask run_wait_for_grids(Warp& warp, const Instruction&, LaneMask) {
  warp.block().cluster().global_races.wait(warp);
  return 0;
}

void grid_dependency(Decoder& d) {
  d.require_sm(90);
  d.count_as(PTXSIM_CONTROL);
  d.emit(d.choose({"launch_dependents", "wait"}) == 0 ? run_launch_dependents : run_wait_for_grids);
}

}  // namespace

Opcodes barrier_opcodes() {
  return {{"bar", barrier},  {"barrier", barrier}, {"fence", fence},
          {"membar", fence}, {"nanosleep", sleep}, {"griddepcontrol", grid_dependency}};
}

}  // namespace kernelc::ptxsim
