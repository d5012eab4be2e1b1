// Kernels that pass data through global memory. Each is right when `planted` is 0.

#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

static __device__ unsigned at(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Neighbouring bytes belong to different blocks.
extern "C" __global__ void overlapping_blocks(unsigned char* data, int planted) {
  if (threadIdx.x < 3 + planted) data[3 * blockIdx.x + threadIdx.x] = blockIdx.x + 1;
  data[100] = 7;
}

extern "C" __global__ void between_warps(int* data, int planted) {
  int* own = data + size_t{128} * blockIdx.x;
  own[threadIdx.x] = threadIdx.x + 1;
  if (!planted) __syncthreads();
  own[64 + threadIdx.x] = own[63 - threadIdx.x];
}

extern "C" __global__ void read_only_cache(int* data, int planted) {
  int* own = data + size_t{128} * blockIdx.x;
  own[threadIdx.x] = 1;
  __syncthreads();
  own[64 + threadIdx.x] = planted ? __ldg(own) : __ldcg(own);
}

// The last block to arrive adds what each has stored, and resets the counter.
extern "C" __global__ void last_block_adds(int* data, int planted) {
  enum { kNoRelease = 1, kNoAcquire, kNarrowFence, kNoBarrierBefore, kNoBarrierAfter };
  __shared__ unsigned before;
  if (threadIdx.x == 63) data[8 + blockIdx.x] = blockIdx.x + 1;
  if (planted != kNoBarrierBefore) __syncthreads();
  if (threadIdx.x == 0) {
    if (planted == kNarrowFence) __threadfence_block();
    if (planted != kNoRelease && planted != kNarrowFence) __threadfence();
    before = atomicAdd(data, 1);
    if (planted != kNoAcquire && planted != kNoBarrierAfter) __threadfence();
  }
  __syncthreads();
  if (threadIdx.x == 0 && planted == kNoBarrierAfter) __threadfence();
  if (before != gridDim.x - 1 || threadIdx.x != 32) return;
  for (unsigned block = 0; block < gridDim.x; ++block) data[1] += data[8 + block];
  data[0] = 0;
}

// Each block waits for the one before it, and reads what the first has stored.
extern "C" __global__ void chain_of_flags(int* data, int planted) {
  if (threadIdx.x != 0) return;
  int* flag = data + 8 + blockIdx.x;
  // NOLINTNEXTLINE(bugprone-infinite-loop): the check does not see what inline assembly writes.
  for (int ready = blockIdx.x == 0; !ready;) PTX("ld.acquire.gpu.b32 %0, [%1];" : "=r"(ready) : "l"(flag - 1));
  if (blockIdx.x == 0) data[0] = 5;
  if (blockIdx.x == gridDim.x - 1) data[1] = data[0];
  if (!planted || blockIdx.x != 1) PTX("fence.acq_rel.gpu;" ::);
  PTX("st.relaxed.gpu.b32 [%0], 1;" ::"l"(flag));
}

extern "C" __global__ void read_after_bulk_store(int* data, int planted) {
  __shared__ alignas(16) int tile[4];
  if (threadIdx.x != 0) return;
  int* own = data + size_t{8} * blockIdx.x;
  for (int& value : tile) value = 3;
  PTX("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;" ::"l"(own), "r"(at(tile)));
  PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::);
  if (!planted) PTX("cp.async.bulk.wait_group 0;" ::);
  own[4] = own[3];
}

extern "C" __global__ void copies_what_another_stores(int* data, int planted) {
  __shared__ alignas(16) int tile[8];
  __shared__ unsigned long long barrier;
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 1) data[planted ? 4 : 0] = 1;
  PTX("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(at(tile)), "l"(data + 4));
  PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;" ::"r"(at(&barrier)));
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"r"(at(tile + 4)),
      "l"(data + 8), "r"(at(&barrier)));
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(
      at(&barrier)));
}

// Takes its steps in order: 'w' waits, 't' triggers the dependents, 'm' moves a value and adds 1. With 'o' only the
// first warp waits, and 'b' is a barrier. The steps are the bytes of a word, the lowest first.
extern "C" __global__ void dependent(int* data, int from, int to, unsigned steps) {
  for (; steps != 0; steps >>= 8) {
    const auto step = static_cast<char>(steps);
    if (step == 'w' || (step == 'o' && threadIdx.x < 32)) PTX("griddepcontrol.wait;" ::);
    if (step == 't') PTX("griddepcontrol.launch_dependents;" ::);
    if (step == 'b') __syncthreads();
    if (step == 'm' && threadIdx.x == 63) data[to] = data[from] + 1;
  }
}
