// The memory-ordering modifiers, and what they mean for happens-before.
#pragma once

#include <atomic>

#include "tools/ptxsim/execute/access.hpp"
#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {

struct Ordering {
  bool strong = false;
  bool acquires = false;
  bool releases = false;
  bool within_block = false;  // Its scope is .cta.

  uint8_t flags() const { return strong ? Access::kStrong : 0; }
};

inline Ordering take_ordering(Decoder& d) {
  enum { kWeak, kVolatile, kRelaxed, kAcquire, kRelease, kBoth };
  const int kind = d.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  return {kind > kWeak, kind == kAcquire || kind >= kBoth, kind >= kRelease,
          d.take_any({"cta", "cluster", "gpu", "sys"}) == 0};
}

// All of a block's fences pair with each other, whichever flag they guard. Between blocks, the flag counts.
inline void release_fence(Warp& warp, const Ordering& ordering) {
  warp.release_into(warp.block().fences);
  if (!ordering.within_block) warp.block().cluster().global_races.release(warp);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

inline void acquire_fence(Warp& warp, const Ordering& ordering) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (!ordering.within_block) warp.block().cluster().global_races.acquire(warp);
  warp.clock.join(warp.block().fences);
}

inline void before_strong_write(Warp& warp, const Targets& targets) {
  GlobalRaces& races = warp.block().cluster().global_races;
  for_lanes(targets.global, [&](int lane) { races.offer(warp, targets.address[lane]); });
}

inline void after_strong_read(Warp& warp, const Targets& targets) {
  GlobalRaces& races = warp.block().cluster().global_races;
  for_lanes(targets.global, [&](int lane) { races.observe(warp, targets.address[lane]); });
  // It may be polling for another block, which runs on this host thread.
  if (targets.global != 0 && warp.block().launch().cooperative) warp.yield();
}

// Checks the lanes that are in global memory for races, and remembers them.
inline void record_global(Warp& warp, const Targets& targets, uint32_t size, uint8_t flags) {
  if (targets.global == 0) return;
  GlobalAccess access(warp, warp.access(flags, targets.global));
  for_lanes(targets.global, [&](int lane) { access.add(lane, targets.address[lane], size); });
  access.finish();
}

}  // namespace kernelc::ptxsim
