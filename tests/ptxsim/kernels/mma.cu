// One mma.sync for each block: d = a b + c, for row-major a[16][k], b[8][k] and c[16][8].
// Operands pass through cp.async and ldmatrix. Their rows are 32 bytes, or 16 in the short forms.

using Words = unsigned[4];

static __device__ void load_operands(const uint4* a, const uint4* b, size_t chunks, Words& a_words,
                                     Words& b_words) {
  __shared__ uint4 tiles[2][32];
  const int lane = threadIdx.x;
  const unsigned a_row = __cvta_generic_to_shared(&tiles[0][lane]);
  const unsigned b_row = __cvta_generic_to_shared(&tiles[1][lane]);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(a_row),
               "l"(a + (blockIdx.x * 16 + lane % 16) * chunks + lane / 16), "r"(lane / 16 < chunks ? 16 : 0));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(b_row),
               "l"(b + (blockIdx.x * 8 + lane % 8) * chunks + lane / 8), "r"(lane / 8 < chunks ? 16 : 0));
  asm volatile("cp.async.wait_all;");
  __syncwarp();
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a_words[0]), "=r"(a_words[1]), "=r"(a_words[2]), "=r"(a_words[3])
               : "r"(a_row));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(b_words[0]), "=r"(b_words[1])
               : "r"(b_row));
}

template <class T>
static __device__ T& entry(T* c, int index) {
  return c[blockIdx.x * 128 + (threadIdx.x / 4 + index / 2 * 8) * 8 + threadIdx.x % 4 * 2 + index % 2];
}

#define MMA(name, chunks, form, operands)                                             \
  extern "C" __global__ void name(const uint4* a, const uint4* b, unsigned* c) {      \
    Words x, y;                                                                       \
    load_operands(a, b, chunks, x, y);                                                \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};" \
        : "+r"(entry(c, 0)), "+r"(entry(c, 1)), "+r"(entry(c, 2)), "+r"(entry(c, 3))  \
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));          \
  }
#define LONG_MMA(name, form) MMA(name, 2, form, "{%4, %5, %6, %7}, {%8, %9}")
#define SHORT_MMA(name, form) MMA(name, 1, form, "{%4, %5}, {%8}")

LONG_MMA(s8_32, "m16n8k32.row.col.s32.s8.s8.s32")
LONG_MMA(u8_32, "m16n8k32.row.col.satfinite.s32.u8.u8.s32")
LONG_MMA(fp16_16, "m16n8k16.row.col.f32.f16.f16.f32")
LONG_MMA(bf16_16, "m16n8k16.row.col.f32.bf16.bf16.f32")
LONG_MMA(tf32_8, "m16n8k8.row.col.f32.tf32.tf32.f32")
SHORT_MMA(s8_16, "m16n8k16.row.col.s32.s8.s8.s32")
SHORT_MMA(fp16_8, "m16n8k8.row.col.f32.f16.f16.f32")
SHORT_MMA(bf16_8, "m16n8k8.row.col.f32.bf16.bf16.f32")
LONG_MMA(e4m3_32, "m16n8k32.row.col.f32.e4m3.e4m3.f32")
LONG_MMA(e5m2_32, "m16n8k32.row.col.f32.e5m2.e5m2.f32")

// The same with a word of scales for each operand in each lane.
extern "C" __global__ void block_scaled(const uint4* a, const uint4* b, unsigned* c, const uint2* scales,
                                        ushort4 selectors) {
  Words x, y;
  load_operands(a, b, 2, x, y);
  asm("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e5m2.f32.ue8m0"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, %10, {%11, %12}, %13, {%14, %15};"
      : "+r"(entry(c, 0)), "+r"(entry(c, 1)), "+r"(entry(c, 2)), "+r"(entry(c, 3))
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]), "r"(scales[threadIdx.x].x),
        "h"(selectors.x), "h"(selectors.y), "r"(scales[threadIdx.x].y), "h"(selectors.z), "h"(selectors.w));
}

// k is 8. The older shape takes four instructions for it.
extern "C" __global__ void f64_8(const double (*a)[8], const double (*b)[8], double* c) {
  const int g = threadIdx.x / 4;
  const int t = threadIdx.x % 4;
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+d"(entry(c, 0)), "+d"(entry(c, 1)), "+d"(entry(c, 2)), "+d"(entry(c, 3))
      : "d"(a[g][t]), "d"(a[g + 8][t]), "d"(a[g][t + 4]), "d"(a[g + 8][t + 4]), "d"(b[g][t]), "d"(b[g][t + 4]));
#else
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(entry(c, i % 2 * 2)), "+d"(entry(c, i % 2 * 2 + 1))
        : "d"(a[g + i % 2 * 8][t + i / 2 * 4]), "d"(b[g][t + i / 2 * 4]));
  }
#endif
}

// The same for a[64][32] of FP8, on a warpgroup, with A in registers and B unswizzled.
#define WGMMA(type)                                                                                        \
  extern "C" __global__ void wgmma_##type##_32(const unsigned (*a)[8], const uint4* b, unsigned (*c)[8]) { \
    __shared__ uint4 tile[2][8];                                                                           \
    if (threadIdx.x < 16) tile[threadIdx.x % 2][threadIdx.x / 2] = b[blockIdx.x * 16 + threadIdx.x];       \
    asm volatile("fence.proxy.async;" ::: "memory");                                                       \
    __syncthreads();                                                                                       \
    const int row = blockIdx.x * 64 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;                        \
    const size_t t = threadIdx.x % 4;                                                                      \
    asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.f32." #type "." #type    \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, 1, 1, 1;"                                       \
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"                       \
                 : "+r"(c[row][2 * t]), "+r"(c[row][2 * t + 1]), "+r"(c[row + 8][2 * t]),                  \
                   "+r"(c[row + 8][2 * t + 1])                                                             \
                 : "r"(a[row][t]), "r"(a[row + 8][t]), "r"(a[row][t + 4]), "r"(a[row + 8][t + 4]),         \
                   "l"(__cvta_generic_to_shared(tile) >> 4 | 8 << 16));                                    \
  }
WGMMA(e4m3)
WGMMA(e5m2)

// Transposes an 8 by 8 matrix twice over: in registers, and through rows of shared memory that are `pitch` apart.
extern "C" __global__ void transpose(const unsigned* in, unsigned* out, size_t pitch) {
  __shared__ uint4 rows[64];
  const unsigned row = __cvta_generic_to_shared(rows + threadIdx.x % 8 * pitch);
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(out[threadIdx.x]) : "r"(in[threadIdx.x]));
  asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};" ::"r"(row), "r"(in[threadIdx.x])
               : "memory");
  __syncwarp();
  out[32 + threadIdx.x] = reinterpret_cast<unsigned*>(rows + threadIdx.x / 4 * pitch)[threadIdx.x % 4];
}
