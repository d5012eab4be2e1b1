// Kernels for clusters, whose layouts are CuTe's and whose pipelines are CUTLASS's.
// A pair's product is c[M][N] = a[M][k] times the transpose of b[N][k].
// clang-format off: the other headers depend on this one.
#include <cute/tensor.hpp>
// clang-format on
#include <cutlass/arch/barrier.h>

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cutlass/detail/sm100_blockscaled_layout.hpp>
#include <cutlass/pipeline/pipeline.hpp>

using namespace cute;

extern __shared__ __align__(1024) char memory[];
constexpr int kOperandBytes = 32 * 1024;
constexpr int kStages = 2;

struct alignas(64) TensorMap {
  char opaque[128];
};

template <class T, int Rows, int Columns = 128>
static __device__ auto row_major(void* data) {
  return make_tensor(make_gmem_ptr(static_cast<T*>(data)), Shape<Int<Rows>, Int<Columns>>{}, LayoutRight{});
}

// They follow the stages.
static __device__ auto& barriers() {
  return *reinterpret_cast<cutlass::PipelineTmaAsync<kStages>::SharedStorage*>(memory +
                                                                               2 * kStages * kOperandBytes);
}

// Two blocks each load half of every tile of 32 rows by 128 bytes for both, and write out all that they received.
extern "C" __global__ void __cluster_dims__(2, 1, 1)
    multicast(const __grid_constant__ TensorMap map, int tiles, char* out) {
  using Pipeline = cutlass::PipelineTmaAsync<kStages>;
  constexpr int kConsumers = 128, kTileBytes = 32 * 128;
  Pipeline::Params params;
  params.transaction_bytes = kTileBytes;
  params.role = threadIdx.x < kConsumers ? Pipeline::ThreadCategory::Consumer : Pipeline::ThreadCategory::Producer;
  params.is_leader = threadIdx.x == kConsumers;
  params.num_consumers = kConsumers;
  Pipeline pipeline(barriers(), params, Shape<_2, _1, _1>{});
  cluster_arrive_relaxed();
  cluster_wait();
  const int rank = block_rank_in_cluster();
  if (params.is_leader) {
    auto state = cutlass::make_producer_start_state<Pipeline>();
    for (int tile = 0; tile < tiles; ++tile, ++state) {
      pipeline.producer_acquire(state);
      SM90_TMA_LOAD_MULTICAST_2D::copy(&map, pipeline.producer_get_barrier(state), 3, 0,
                                       memory + state.index() * kTileBytes + rank * kTileBytes / 2, 0,
                                       32 * tile + 16 * rank);
    }
    pipeline.producer_tail(state);
  } else if (threadIdx.x < kConsumers) {
    Pipeline::PipelineState state;
    for (int tile = 0; tile < tiles; ++tile, ++state) {
      pipeline.consumer_wait(state);
      const auto box = make_tensor(make_smem_ptr(memory + state.index() * kTileBytes),
                                   tile_to_shape(GMMA::Layout_K_SW128_Atom<char>{}, Shape<_32, _128>{}));
#pragma unroll 1
      for (int row = 0; row < 32; ++row)
        out[((rank * tiles + tile) * 32 + row) * 128 + threadIdx.x] = box(row, threadIdx.x);
      cutlass::arch::NamedBarrier::sync(kConsumers, 0);
      pipeline.consumer_release(state);
    }
  }
}

// One block's side of a pair's product, by 128 threads.
template <class Operation, template <class> class Atom>
struct Pair {
  using Mma = decltype(make_tiled_mma(Operation{}));
  using T = typename Mma::ValTypeA;
  using Sum = typename Mma::ValTypeC;
  static constexpr int kRows = decltype(tile_size<0>(Mma{}))::value,
                       kColumns = decltype(tile_size<1>(Mma{}))::value;
  static constexpr int kMemoryColumns = 512;

  static __device__ auto block() { return Mma{}.get_slice(block_rank_in_cluster() % 2); }
  static __device__ bool is_leader() { return block_rank_in_cluster() % 2 == 0; }

  template <class Extents>
  static __device__ auto tile(int place, Extents extents) {
    return make_tensor(make_smem_ptr(reinterpret_cast<T*>(memory + place * kOperandBytes)),
                       UMMA::tile_to_mma_shape(Atom<T>{}, extents));
  }
  static __device__ auto a(int stage) {
    return tile(2 * stage, partition_shape_A(Mma{}, Shape<Int<kRows>, _128>{}));
  }
  static __device__ auto b(int stage) {
    return tile(2 * stage + 1, partition_shape_B(Mma{}, Shape<Int<kColumns>, _128>{}));
  }

  // By plain stores, to the first stage.
  static __device__ void fill(void* a_values, void* b_values) {
    const auto store = [](auto from, auto to) {
#pragma unroll 1
      for (int i = threadIdx.x; i < size(to); i += 128) to(i) = from(i);
    };
    store(block().partition_A(row_major<T, kRows>(a_values)), a(0));
    store(block().partition_B(row_major<T, kColumns>(b_values)), b(0));
    cutlass::arch::fence_view_async_shared();
  }

  // Calls step(mma, k, a, b) for each step of k in a stage.
  template <class Step>
  static __device__ void for_each_step(int stage, bool accumulates, Step step) {
    Mma mma;
    const auto left = block().make_fragment_A(a(stage));
    const auto right = block().make_fragment_B(b(stage));
#pragma unroll 1
    for (int k = 0; k < size<2>(left); ++k) {
      mma.accumulate_ = accumulates || k > 0 ? UMMA::ScaleOut::One : UMMA::ScaleOut::Zero;
      step(mma, k, left(_, _, k), right(_, _, k));
    }
  }

  // Every warp calls work(sums), in which the leader's first must start all the products.
  template <class Work>
  static __device__ void run(void* c, Work work) {
    __shared__ uint64_t done;
    __shared__ uint32_t base;
    TMEM::Allocator2Sm allocator;
    if (threadIdx.x == 0) initialize_barrier(done);
    cluster_sync();
    if (threadIdx.x < 32) allocator.allocate(kMemoryColumns, &base);
    __syncthreads();
    auto result = block().partition_C(row_major<Sum, kRows, kColumns>(c));
    auto sums = block().make_fragment_C(result);
    sums.data() = base;
    work(sums);
    if (threadIdx.x < 32 && is_leader())
      cutlass::arch::umma_arrive_multicast_2x1SM(&done, 3 << block_rank_in_cluster());
    wait_barrier(done, 0);
    const auto load = make_tmem_copy(SM100_TMEM_LOAD_32dp32b32x{}, sums);
    const auto thread = load.get_slice(threadIdx.x);
    auto held = make_tensor<Sum>(shape(thread.partition_D(result)));
    copy(load, thread.partition_S(sums), held);
    cutlass::arch::fence_view_async_tmem_load();
    copy(held, thread.partition_D(result));
    cluster_sync();
    if (threadIdx.x >= 32) return;
    allocator.release_allocation_lock();
    allocator.free(base, kMemoryColumns);
  }
};

extern "C" __global__ void __cluster_dims__(2, 1, 1) transposed_pair(void* a, void* b, void* c) {
  using Block = Pair<SM100_MMA_F16BF16_2x1SM_SS<half_t, half_t, float, 256, 128, UMMA::Major::MN, UMMA::Major::MN>,
                     UMMA::Layout_MN_SW128_Atom>;
  Block::fill(a, b);
  Block::run(c, [](auto& sums) {
    if (threadIdx.x >= 32 || !Block::is_leader()) return;
    Block::for_each_step(0, false, [&](auto& mma, int, auto left, auto right) { gemm(mma, left, right, sums); });
  });
}

// Copies each block's scales from its shared memory to its tensor memory.
template <class Fragment, class Places>
static __device__ auto scales_at(uint32_t address, char* tile, Places layout) {
  auto scales = make_tensor<Fragment>(shape(layout));
  scales.data() = address;
  const auto from = make_tensor(make_smem_ptr(reinterpret_cast<float_ue8m0_t*>(tile)), filter_zeros(layout));
  auto to = make_tensor(scales.data(), filter_zeros(scales.layout()));
  using Copy = SM100_UTCCP_4x32dp128bit_2cta;
  const auto tiled = make_utccp_copy(Copy{}, to);
  if (elect_one_sync()) {
    copy(tiled, get_utccp_smem_desc_tensor<Copy>(tiled.get_slice(0).partition_S(from)),
         tiled.get_slice(0).partition_D(to));
  }
  return scales;
}

extern "C" __global__ void __cluster_dims__(2, 1, 1)
    scaled_pair(void* a, void* b, void* c, const char* a_scales, const char* b_scales) {
  using Block = Pair<SM100_MMA_MXF8F6F4_2x1SM_SS<float_e4m3_t, float_e4m3_t, float, float_ue8m0_t, 256, 256,
                                                 UMMA::Major::K, UMMA::Major::K>,
                     UMMA::Layout_K_SW128_Atom>;
  using Config = cutlass::detail::Sm1xxBlockScaledConfig<32>;
  using Mma = Block::Mma;
  char* tiles = memory + 2 * kOperandBytes;
  for (int i = threadIdx.x; i < 1536; i += 128)
    tiles[i] = i < 512 ? a_scales[512 * block_rank_in_cluster() + i] : b_scales[i - 512];
  Block::fill(a, b);
  Block::run(c, [&](auto& sums) {
    if (threadIdx.x >= 32 || !Block::is_leader()) return;
    constexpr Shape<_256, _256, _128> kTile;
    const uint32_t free = sums.data().get() + 256;
    const auto rows = scales_at<Mma::FrgTypeSFA>(free, tiles, Config::deduce_smem_layoutSFA(Mma{}, kTile));
    const auto columns =
        scales_at<Mma::FrgTypeSFB>(free + 4, tiles + 512, Config::deduce_smem_layoutSFB(Mma{}, kTile));
    Block::for_each_step(0, false, [&](auto& mma, int k, auto left, auto right) {
      gemm(mma.with(mma.accumulate_, rows(_, _, k), columns(_, _, k)), left, right, sums);
    });
  });
}

// Two pairs of 128 rows, through TMA. Each block loads a quarter of b, for itself and for its like in the other
// pair.
extern "C" __global__ void __cluster_dims__(4, 1, 1)
    pipelined_pairs(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, int* c, int steps) {
  using Block = Pair<SM100_MMA_S8_2x1SM_SS<int8_t, int8_t, int32_t, 128, 128, UMMA::Major::K, UMMA::Major::K>,
                     UMMA::Layout_K_SW128_Atom>;
  using Cluster = Shape<_4, _1, _1>;
  using Pipeline = cutlass::PipelineTmaUmmaAsync<kStages, Cluster, Shape<_2, _1, _1>>;
  constexpr int kLoadingThread = 32;
  Pipeline::Params params;
  params.transaction_bytes = 2 * 128 * 128;
  params.role = threadIdx.x < 32 ? Pipeline::ThreadCategory::Consumer : Pipeline::ThreadCategory::Producer;
  params.is_leader = threadIdx.x == kLoadingThread && Block::is_leader();
  Pipeline pipeline(barriers(), params, Cluster{});
  const int rank = block_rank_in_cluster(), pair = rank / 2;
  const auto places = make_identity_tensor(Shape<_128, _128>{});
  const int row = 128 * pair + get<0>(Block::block().partition_A(places)(0));
  const int column = 32 * pair + get<0>(Block::block().partition_B(places)(0));
  Block::run(c + pair * 128 * 128, [&](auto& sums) {
    if (threadIdx.x == kLoadingThread) {
      auto state = cutlass::make_producer_start_state<Pipeline>();
      for (int step = 0; step < steps; ++step, ++state) {
        pipeline.producer_acquire(state);
        uint64_t* full = pipeline.producer_get_barrier(state);
        char* stage = memory + 2 * state.index() * kOperandBytes;
        SM100_TMA_2SM_LOAD_2D::copy(&a, full, 0, stage, 128 * step, row);
        SM100_TMA_2SM_LOAD_MULTICAST_2D::copy(&b, full, 5 << rank % 2, 0, stage + kOperandBytes + pair * 32 * 128,
                                              128 * step, column);
      }
      pipeline.producer_tail(state);
    } else if (threadIdx.x < 32 && Block::is_leader()) {
      Pipeline::PipelineState state;
      for (int step = 0; step < steps; ++step, ++state) {
        pipeline.consumer_wait(state);
        Block::for_each_step(state.index(), step > 0,
                             [&](auto& mma, int, auto left, auto right) { gemm(mma, left, right, sums); });
        pipeline.consumer_release(state);
      }
    }
    __syncwarp();
  });
}
