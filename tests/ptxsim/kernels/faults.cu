// Kernels with a planted fault. Each is right when `planted` is 0.

static __device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

extern "C" __global__ void read_past_end(int* data, int planted) {
  if (data[blockIdx.x * 64 + threadIdx.x + planted] != 0) data[0] = 0;  // Line 6, which a test names.
}

extern "C" __global__ void misaligned(int* data, int planted) {
  *reinterpret_cast<int4*>(data + planted) = {1, 2, 3, 4};
}

extern "C" __global__ void shared_overrun(int* data, int planted) {
  __shared__ int tile[64];
  tile[threadIdx.x + planted] = 1;
  __syncthreads();
  data[0] = tile[data[1] & 1];
}

extern "C" __global__ void poisoned_pointer(int* data, int planted) {
  __shared__ int* pointers[2];
  if (threadIdx.x == 0) pointers[planted] = data;
  __syncthreads();
  *pointers[0] = 1;
}

extern "C" __global__ void no_barrier_before_read(int* data, int planted) {
  __shared__ unsigned char tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (!planted) __syncthreads();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}

extern "C" __global__ void no_barrier_before_reuse(int* data, int planted) {
  __shared__ int tile[64];
  for (int round = 0; round < 2 + data[100] % 1; ++round) {
    tile[threadIdx.x] = threadIdx.x + round;
    __syncthreads();
    data[threadIdx.x] += tile[63 - threadIdx.x];
    if (!planted) __syncthreads();
  }
}

extern "C" __global__ void no_warp_barrier(int* data, int planted) {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  if (!planted) __syncwarp();
  data[threadIdx.x] = tile[threadIdx.x ^ 1];
}

// Copies two groups, then reads what another warp copied in the first.
static __device__ void copy_and_read(int* data, bool waits_enough, bool has_barrier) {
  __shared__ int tile[2][64];
  for (int* stage : tile) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(stage + threadIdx.x)),
                 "l"(data + 64));
    asm volatile("cp.async.commit_group;");
  }
  if (waits_enough) asm volatile("cp.async.wait_group 1;" ::: "memory");
  asm volatile("cp.async.wait_group 2;" ::: "memory");
  if (has_barrier) __syncthreads();
  data[threadIdx.x] = tile[0][63 - threadIdx.x];
}

extern "C" __global__ void short_copy_wait(int* data, int planted) { copy_and_read(data, !planted, true); }
extern "C" __global__ void no_barrier_after_copy(int* data, int planted) { copy_and_read(data, true, !planted); }

extern "C" __global__ void wrong_barrier(int*, int planted) {
  asm volatile("bar.sync %0, 64;" ::"r"(1 + planted * (threadIdx.x / 32)));
}

extern "C" __global__ void divergent_barrier(int* data, int planted) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the lint does not look inside asm.
  if (planted && threadIdx.x % 2)
    asm volatile("bar.sync 0; // odd");
  else
    asm volatile("bar.sync 0; // even");
  data[threadIdx.x] = 0;
}

extern "C" __global__ void trapping(int*, int planted) {
  if (planted && threadIdx.x == 37) __trap();
}
