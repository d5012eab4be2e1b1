// Two blocks each load half of a buffer for both, round after round, and write out what they received.
#include "tests/ptxsim/kernels/planted.hpp"

using kernelc::ptxsim::Planted;
using enum Planted;

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

static __device__ unsigned at(const void* pointer) { return __cvta_generic_to_shared(pointer); }

static __device__ void wait(void* barrier, int phase) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(at(barrier)),
      "r"(phase & 1));
}

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    share(const uint4* in, uint4* out, int rounds, Planted planted) {
  __shared__ uint4 tile[32];
  __shared__ unsigned long long full, empty;
  unsigned rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  const unsigned lane = threadIdx.x;
  const unsigned readers = planted == kEarlyRelease ? 1 : 2;
  if (lane == 0) {
    PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.init.shared.b64 [%1], %2;" ::"r"(at(&full)), "r"(at(&empty)),
        "r"(readers));
  }
  __syncwarp();
  if (planted != kNoBarrierAfterInit) PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::);
  for (int round = 0; round < rounds; ++round) {
    wait(&empty, round + 1);
    if (lane == 0) {
      PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::"r"(at(&full)));
      PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
          " [%0], [%1], 256, [%2], %3;" ::"r"(at(&tile[16L * rank])),
          "l"(&in[32L * round + 16L * rank]), "r"(at(&full)), "h"(static_cast<unsigned short>(3)));
    }
    wait(&full, round);
    out[(blockIdx.x * rounds + round) * 32 + lane] = tile[lane];
    __syncwarp();
    if (lane < readers) {
      PTX("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(
              at(&empty)),
          "r"(rank ^ lane));
    }
  }
  if (planted != kNoWaitForEmpty) wait(&empty, rounds + 1);
}
