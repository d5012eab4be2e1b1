// A pair of blocks multiplies int8 tiles of 256 by 32 with cta_group::2, one after another, with faults to plant.
// Four warps of each block read the sums, the fifth loads, and the even block's sixth multiplies.
#include "tests/ptxsim/kernels/planted.hpp"

using kernelc::ptxsim::Planted;
using enum Planted;

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

namespace pair {

constexpr int kRows = 128, kColumns = 32, kDepth = 128, kStages = 2;
constexpr int kLoadingThread = 128, kMultiplyingThread = 160;

struct alignas(64) TensorMap {
  char opaque[128];
};

struct Shared {
  struct alignas(1024) {
    char a[kRows * kDepth], b[kColumns / 2 * kDepth];
  } stages[kStages];
  unsigned long long full[kStages], empty[kStages], done, spare, drained;
  unsigned tensor_memory;
};

struct Work {
  Shared& shared;
  int rank, tiles, steps;
  Planted planted;
};

static __device__ unsigned at(const void* pointer) { return __cvta_generic_to_shared(pointer); }
static __device__ void sync_cluster() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }

static __device__ unsigned in_even_block(const void* pointer) {
  unsigned mapped = 0;
  asm("mapa.shared::cluster.u32 %0, %1, 0;" : "=r"(mapped) : "r"(at(pointer)));
  return mapped;
}

static __device__ void wait(void* barrier, int phase) {
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" ::"r"(at(barrier)),
      "r"(phase & 1));
}

static __device__ void load_box(void* to, const TensorMap& map, int k, int row, unsigned barrier, Planted planted) {
  if (planted == kLoadForOneBlock) {  // NOLINT(bugprone-branch-clone): the lint does not look inside asm.
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::
            "r"(at(to)),
        "l"(&map), "r"(k), "r"(row), "r"(barrier));
  } else {
    PTX("cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(at(to)),
        "l"(&map), "r"(k), "r"(row), "r"(barrier));
  }
}

// Both blocks' loads count on the even block's mbarrier.
static __device__ void produce(const Work& work, const TensorMap& a, const TensorMap& b) {
  const auto& [shared, rank, tiles, steps, planted] = work;
  const int bytes = int{sizeof shared.stages[0]} * (planted == kTooFewBytes ? 1 : 2);
  for (int step = 0; step < tiles * steps; ++step) {
    const int stage = step % kStages, k = step % steps * kDepth;
    wait(&shared.empty[stage], step / kStages + 1);
    if (rank == 0)
      PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at(&shared.full[stage])), "r"(bytes));
    const unsigned full = in_even_block(&shared.full[stage]);
    load_box(shared.stages[stage].a, a, k, (step / steps * 2 + rank) * kRows, full, planted);
    load_box(shared.stages[stage].b, b, k, rank * kColumns / 2, full, planted);
  }
}

// K-major with the 128-byte swizzle.
static __device__ unsigned long long descriptor(const char* tile) {
  return (at(tile) & 0x3ffff) >> 4 | 64ULL << 32 | 1ULL << 46 | 1ULL << 62;
}

static __device__ void commit(void* barrier, unsigned short ranks) {
  PTX("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::"r"(
          at(barrier)),
      "h"(ranks));
}

static __device__ void release(void* barrier, Planted planted) {
  commit(barrier, planted == kEarlyRelease || planted == kNoMulticast ? 1 : 3);
  if (planted != kEarlyRelease) return;
  PTX("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, 1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(
      at(barrier)));
}

static __device__ void multiply(const Work& work) {
  const auto& [shared, rank, tiles, steps, planted] = work;
  const unsigned columns = planted == kNarrowProduct ? kColumns / 2 : kColumns;
  const unsigned form = 2 << 4 | 1 << 7 | 1 << 10 | columns / 8 << 17 | 2 * kRows / 16 << 24;
  for (int step = 0; step < tiles * steps; ++step) {
    const auto& stage = shared.stages[step % kStages];
    if (step % steps == 0) wait(&shared.drained, step / steps + 1);
    wait(&shared.full[step % kStages], step / kStages);
    for (int k = 0; k < kDepth; k += 32) {
      PTX("{ .reg .pred p; setp.ne.s32 p, %4, 0; tcgen05.mma.cta_group::2.kind::i8 [%0], %1, %2, %3, p; }" ::"r"(
              shared.tensor_memory),
          "l"(descriptor(stage.a + k)), "l"(descriptor(stage.b + k)), "r"(form), "r"(step % steps + k));
    }
    release(&shared.empty[step % kStages], planted);
    if (step % steps == steps - 1) commit(&shared.done, 3);
  }
  if (planted == kNoWaitForCommit) commit(&shared.spare, 3);
}

static __device__ void drain(const Work& work, int* c) {
  const auto& [shared, rank, tiles, steps, planted] = work;
  const auto arrive = [&] {
    PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_even_block(&work.shared.drained)));
  };
  const bool arrives_early = planted == kNoWaitForLoad && rank == 1;
  for (int tile = 0; tile < tiles; ++tile) {
    wait(&shared.done, tile);
    int* row = c + static_cast<size_t>((tile * 2 + rank) * kRows + threadIdx.x) * kColumns;
    for (int column = 0; column < kColumns; ++column) {
      PTX("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(row[column]) : "r"(
          shared.tensor_memory + (threadIdx.x / 32 * 32 << 16) + column));
    }
    if (arrives_early) arrive();
    PTX("tcgen05.wait::ld.sync.aligned;" ::);
    if (!arrives_early) arrive();
  }
}

static __device__ void finish(const Work& work) {
  const auto& [shared, rank, tiles, steps, planted] = work;
  const bool frees_first = planted == kFreeBeforeBarrier && rank == 1;
  __syncthreads();
  if (!frees_first) sync_cluster();
  const unsigned warp = planted == kOtherWarpFrees ? rank : 0;
  if (threadIdx.x / 32 == warp && (planted != kNoDealloc || rank == 0))
    PTX("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 32;" ::"r"(shared.tensor_memory));
  if (frees_first) sync_cluster();
}

}  // namespace pair

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    pair_product(const __grid_constant__ pair::TensorMap a, const __grid_constant__ pair::TensorMap b, int* c,
                 int tiles, int steps, Planted planted) {
  using namespace pair;
  __shared__ pair::Shared shared;
  const Work work{shared, static_cast<int>(blockIdx.x), tiles, steps, planted};
  if (threadIdx.x == 0) {
    for (auto* barrier = shared.full; barrier <= &shared.drained; ++barrier)
      PTX("mbarrier.init.shared.b64 [%0], %1;" ::"r"(pair::at(barrier)), "r"(barrier == &shared.drained ? 256 : 1));
  }
  if (planted != kNoBarrierAfterInit) sync_cluster();
  if (threadIdx.x < 32) {
    PTX("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(pair::at(&shared.tensor_memory)));
    PTX("tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;" ::);
  }
  __syncthreads();
  if (threadIdx.x < 128) drain(work, c);
  if (threadIdx.x == kLoadingThread) pair::produce(work, a, b);
  if (threadIdx.x == kMultiplyingThread && work.rank == 0) pair::multiply(work);
  __syncwarp();
  finish(work);
}

extern "C" __global__ void pair_without_cluster() {
  PTX("tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;" ::);
}

extern "C" __global__ void __cluster_dims__(2, 1, 1) both_groups() {
  PTX("tcgen05.relinquish_alloc_permit.cta_group::2.sync.aligned;" ::);
  PTX("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::);
}
