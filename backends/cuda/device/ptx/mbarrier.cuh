// Barriers in shared memory, and a ring of buffers that one role fills and another empties.
#pragma once

#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

// True in one lane. The whole warp must call it. Unlike a test of the lane's index, it lets ptxas keep what follows
// in uniform registers, which TMA and tcgen05 take their operands from.
KC_HD bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

// 1, unless the kernel was launched in clusters.
KC_HD uint32_t cluster_blocks() {
  uint32_t blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  return blocks;
}

// After it, each block of the cluster may use the barriers that any has initialised. All threads must call it.
KC_HD void synchronize_cluster() {
  if (cluster_blocks() == 1) return __syncthreads();
  __syncwarp();
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Until the cluster's other blocks have started. It orders no memory. All threads must call it.
KC_HD void await_cluster_start() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

struct Mbarrier {
  static constexpr uint32_t kBytes = 8;

  uint32_t address;

  KC_HD void init(uint32_t arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  KC_HD void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

  // The cluster's address of the barrier that lies at this place in that block.
  KC_HD uint32_t address_in(uint32_t rank) const {
    uint32_t mapped;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
    return mapped;
  }

  KC_HD void arrive_in(uint32_t rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in(rank)) : "memory");
  }

  // The phase then also waits for copies of that many bytes.
  KC_HD void arrive_expecting(uint32_t bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  // Until the phase of that parity is complete. A new barrier is in phase 0, and counts parity 1 as complete.
  KC_HD void wait(uint32_t parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// One thread's place in a ring of `Size` buffers, each with a barrier for "full" and one for "empty". Every role
// has its own copy, and must pass through every buffer in turn.
template <int Size>
class Ring {
 public:
  static constexpr uint32_t kBytes = 2 * Size * Mbarrier::kBytes;

  KC_HD explicit Ring(uint32_t barriers) : barriers_(barriers) {}

  // For one thread. The block must synchronise before the ring is used.
  KC_HD void init(uint32_t fillers, uint32_t emptiers) const {
#pragma unroll
    for (int i = 0; i < Size; ++i) {
      barrier(i).init(fillers);
      barrier(Size + i).init(emptiers);
    }
    // TMA and the tensor cores reach the barriers through the async proxy.
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  KC_HD uint32_t index() const { return index_; }
  KC_HD uint32_t parity() const { return lap_; }
  KC_HD Mbarrier full() const { return barrier(index_); }
  KC_HD Mbarrier empty() const { return barrier(Size + index_); }

  KC_HD void await_full() const { full().wait(lap_); }
  // On the first lap it returns at once.
  KC_HD void await_empty() const { empty().wait(lap_ ^ 1); }

  KC_HD void advance() {
    if (++index_ < Size) return;
    index_ = 0;
    lap_ ^= 1;
  }

 private:
  KC_HD Mbarrier barrier(uint32_t place) const { return {barriers_ + place * Mbarrier::kBytes}; }

  uint32_t barriers_;
  uint32_t index_ = 0;
  uint32_t lap_ = 0;
};

}  // namespace kernelc::cuda
