// What the two loops for FP8 and FP4 weights share: their stages, the weights' scales, and the turning of their
// sums.
//
// wgmma and tcgen05 can take only their left operand from somewhere that threads write. So these loops swap the
// factors: the 128 columns of a tile, which are rows of the weights b, are the instruction's rows, and the tile's
// rows are its columns. That also lets a tile have as few as 16 rows. Eight warps hold the sums, for 16 weights
// each.
//
// A loop takes a *schedule*. schedule(visit) calls visit(operands, pass, make_epilogue) for each MatmulPass of this
// block. Every role runs it for itself.
#pragma once

#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/device/mainloop/tma_pipeline.cuh"
#include "backends/cuda/device/ptx/widen.cuh"
#include "backends/cuda/ops/linear/matmul_pass.cuh"
#include "backends/cuda/ops/linear/weights/fp4.cuh"

namespace kernelc::cuda {

// Those of one pass.
struct WeightsOperands {
  const TensorMap& map_a;
  const TensorMap& map_b;
  const GemmOperand& a;
  const GemmOperand& b;

  KC_HD static WeightsOperands of(const MatmulArguments& job) {
    return {job.maps.a, job.maps.b, job.work.operands.a, job.work.operands.b};
  }
};

template <class Traits, int Rows>
struct WeightsTile {
  using A = typename Traits::A;
  using B = typename Traits::B;
  static constexpr int kRows = Rows;
  static constexpr int kColumns = TmaShape::kRows;
  static constexpr int kStepK = TmaShape::kStepBytes;
  static constexpr int kSliceK = kSliceBytes / A::kBytes;
  // Under scales that change along k, a run of so many terms is summed from zero, scaled and added in f32.
  static constexpr int kRunK = B::kFp4 || B::kBlockK % kStepK == 0 ? kStepK : 32;
  static constexpr int kRunSlices = kRunK / kSliceK;
  // Of one weight in a step, which is also the width of their swizzle.
  static constexpr int kWeightBytes = B::kFp4 ? kStepK / 2 : kStepK;

  using Fp4 = Fp4Widener<B, A::kType>;
  using RunScales = typename Either<B::kFp4, Fp4Scales<B, A::kType, kStepK>, NoFp4Scales>::Type;
  // Where that run of an FP4 weight is, in a step of them.
  KC_HD static uint32_t fp4_offset(uint32_t column, uint32_t run) {
    return column * kWeightBytes + (run ^ column / 2 % 4) * 16;
  }

  // A warp's sums. Its rows are weights.
  using Fragment = SumFragment<float, numerics::lesser(Rows, 64) / 8>;
  static constexpr int kFragments = Rows / Fragment::kColumns;
  using Sums = Fragment[kFragments];
  // Where a tile has only 16 rows, four warps share its epilogue, unless a scale of the result needs them whole.
  static constexpr int kWarpColumns = Rows == 16 ? numerics::greater(32, Traits::Tail::kBlock) : kColumns;

  // A pass without terms still takes a step. If k is 0, the operands are packed zeros.
  KC_HD static int steps(const MatmulPass& pass) {
    const int count = (pass.size_k - 1) / kStepK + 1;
    __builtin_assume(count > 0);
    return count;
  }
};

// A stage holds a step of the weights, and then that of the activations, in two panels of one swizzle's width.
template <class Tile>
class WeightsPipeline {
  static constexpr int kWeightBytes = Tile::kColumns * Tile::kWeightBytes;
  static constexpr int kPanelBytes = Tile::kRows * TmaShape::kStepBytes;
  static constexpr int kStageBytes = kWeightBytes + 2 * kPanelBytes;
  static constexpr int kStripBytes = 16 * Tile::kColumns * sizeof(float);
  static constexpr int kStages =
      numerics::lesser((TmaShape::kStagesBytes - kStripBytes) / kStageBytes, Tile::B::kFp4 ? 12 : 8);

 public:
  static constexpr uint32_t kSpareBytes = TmaShape::kBarrierBytes - Ring<kStages>::kBytes;

  KC_HD Ring<kStages>& ring() { return ring_; }

  // Of the ring's current stage.
  KC_HD uint32_t weights() const { return first_ + ring_.index() * kStageBytes; }
  KC_HD uint32_t panel_of(int slice) const { return weights() + kWeightBytes + slice / kStepSlices * kPanelBytes; }
  // Of a slice of the activations. `mode` is as matrix_descriptor takes it.
  KC_HD uint64_t descriptor_of(int slice, uint64_t mode) const {
    const uint32_t start = descriptor_start(first_ + kWeightBytes) + ring_.index() * (kStageBytes / 16);
    uint64_t first;
    // As one number, a descriptor moves on by one addition of 64 bits, and is not put together again for each
    // slice.
    asm("mov.b64 %0, %1;" : "=l"(first) : "l"(matrix_descriptor(start, TmaShape::kSwizzleBytes, mode)));
    return first + (slice / kStepSlices * kPanelBytes + slice % kStepSlices * kSliceBytes) / 16;
  }

  // Room for 16 rows of the tile's sums, and for the loop's own barriers.
  KC_HD uint32_t strip() const { return first_ + kStages * kStageBytes; }
  KC_HD uint32_t spare() const { return strip() + kStripBytes + Ring<kStages>::kBytes; }

  // What is left for the epilogue in a block that has kMostSharedBytes. It is aligned as the stages are.
  static constexpr int kFreeBytes =
      TmaShape::kMostSharedBytes - kStages * kStageBytes - kStripBytes - 2 * TmaShape::kSwizzleBytes;
  KC_HD static uint32_t free_memory() { return WeightsPipeline().strip() + kStripBytes + TmaShape::kSwizzleBytes; }

  // The producer's whole life, for one thread. It runs ahead into the next pass as soon as stages are free.
  template <class Schedule>
  KC_HD void produce(const Schedule& schedule) {
    schedule([&](const WeightsOperands& operands, const MatmulPass& pass, const auto& /*make_epilogue*/) {
      // An operand that the whole batch shares has one layer.
      const auto layer_of = [&](const GemmOperand& x) {
        return x.values.matrix_bytes == 0 ? 0 : static_cast<int>(pass.tile.matrix);
      };
      const int layer_a = layer_of(operands.a);
      const int layer_b = layer_of(operands.b);
      int term = pass.first_term;
#pragma unroll 1
      for (int left = Tile::steps(pass); left > 0; --left, term += Tile::kStepK, ring_.advance()) {
        ring_.await_empty();
        ring_.full().arrive_expecting(kStageBytes);
        load(weights(), operands.map_b, Tile::B::kFp4 ? term >> 1 : term, pass.tile.column, layer_b);
        load(panel_of(0), operands.map_a, 2 * term, pass.tile.row, layer_a);
        load(panel_of(kStepSlices), operands.map_a, 2 * term + TmaShape::kStepBytes, pass.tile.row, layer_a);
      }
    });
  }

 private:
  KC_HD void load(uint32_t to, const TensorMap& map, int byte, int64_t row, int layer) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, "
        "%4}], "
        "[%5];" ::"r"(to),
        "l"(&map), "r"(byte), "r"(static_cast<int>(row)), "r"(layer), "r"(ring_.full().address)
        : "memory");
  }

  uint32_t first_ =
      (dynamic_shared_address() + TmaShape::kSwizzleBytes - 1) & ~uint32_t{TmaShape::kSwizzleBytes - 1};
  Ring<kStages> ring_{strip() + kStripBytes};
};

// The scales of a thread's two weights, for each run of a pass in turn. They come straight from global memory, a
// run ahead, and so may have any strides and blocks.
template <class Tile>
class WeightScales {
 public:
  // The warp's weights start at that column of the tile.
  KC_HD WeightScales(const GemmOperand& b, const MatmulPass& pass, int column)
      : stride_(b.scales.term_bytes), left_(pass.size_k) {
    if constexpr (B::kScaledInLoop) {
      in_block_ = pass.first_term % B::kBlockK;
#pragma unroll
      for (int half = 0; half < kDistinct; ++half) {
        const int own = numerics::lesser(column + Tile::Fragment::row(half), pass.columns - 1);
        places_[half] = b.scale<B>(pass.tile.matrix, pass.tile.column + own, pass.first_term / B::kBlockK);
      }
      fetch();
    }
  }

  // Adds the present run's sums.
  KC_HD void add(const typename Tile::Fragment& fresh, typename Tile::Fragment& sums) const {
    const float2 scales{decode_scale<B>(bits_[0]), decode_scale<B>(bits_[kDistinct - 1])};
#pragma unroll
    for (int block = 0; block < Tile::Fragment::kColumns / 8; ++block)
      add_scaled(fresh.blocks[block], scales, {1, 1}, sums.blocks[block]);
  }

  // Of the pass, from the present run on.
  KC_HD int terms_left() const { return left_; }

  KC_HD void advance() {
    left_ -= Tile::kRunK;
    in_block_ += Tile::kRunK;
    if (B::kBlockK == Tile::kRunK || in_block_ == B::kBlockK) {
      in_block_ = 0;
#pragma unroll
      for (const uint8_t*& place : places_) place += stride_;
    }
    fetch();
  }

 private:
  using B = typename Tile::B;
  static constexpr int kDistinct = B::kBlockRows % 16 == 0 ? 1 : 2;

  // A run past the last term has sums of 0, and no scale. Only a step of several runs has one.
  KC_HD void fetch() {
#pragma unroll
    for (int half = 0; half < kDistinct && B::kScaledInLoop; ++half) {
      if (left_ > 0) {
        bits_[half] = fetch_scale<B>(places_[half]);
      } else if constexpr (Tile::kRunK < Tile::kStepK) {
        bits_[half] = 0;
      }
    }
  }

  int64_t stride_;
  int left_;
  int in_block_ = 0;
  const uint8_t* places_[kDistinct] = {};
  uint32_t bits_[kDistinct] = {};
};

// Transposes the eight warps' sums through shared memory, 16 rows of the tile at a time, and hands them to the
// epilogue as any other loop does.
template <class Tile>
class TurnedSums {
 public:
  KC_HD explicit TurnedSums(uint32_t strip) : strip_(strip) {}

  // All eight warps must call it. This one's weights start at that column of the tile.
  template <class MakeEpilogue>
  KC_HD void finish(const MatmulPass& pass, int warp, int column, const typename Tile::Sums& sums,
                    const MakeEpilogue& make_epilogue) const {
    const int own_row = warp / kWarpsAcross * 16;
    const int own_column = warp % kWarpsAcross * Tile::kWarpColumns;
    Turned turned[Tile::kWarpColumns / Turned::kColumns];
#pragma unroll
    for (int row = 0; row < Tile::kRows; row += 16) {
      if (row >= pass.rows) break;
      synchronize();
      store(sums[row / Tile::Fragment::kColumns], row % Tile::Fragment::kColumns / 8, column);
      synchronize();
      if (row != own_row) continue;
#pragma unroll
      for (int i = 0; i < Tile::kWarpColumns / Turned::kColumns; ++i)
        load(own_column + i * Turned::kColumns, turned[i]);
    }
    if (own_row < pass.rows && own_column < pass.columns)
      hand_over(make_epilogue(), own_row, own_column, pass.columns, turned);
  }

 private:
  using Turned = SumFragment<float, numerics::lesser(Tile::kWarpColumns, 64) / 8>;
  static constexpr int kWarpsAcross = Tile::kColumns / Tile::kWarpColumns;
  static_assert(kWarpsAcross * Tile::kRows / 16 <= TmaRoles::kConsumerWarps);

  KC_HD static void synchronize() {
    __syncwarp();
    asm volatile("bar.sync 1, %0;" ::"n"(TmaRoles::kConsumerWarps * kWarpThreads) : "memory");
  }

  // Groups of 8 columns are permuted so that neither four neighbouring rows nor every other row meet on a bank.
  KC_HD uint32_t at(uint32_t row, uint32_t column) const {
    return strip_ + (row * Tile::kColumns + (column ^ (row % 4 ^ row / 4 % 2) * 8)) * sizeof(float);
  }

  KC_HD void store(const typename Tile::Fragment& sums, int first_block, int column) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const uint32_t place = at(Turned::column(i % 2), column + Turned::row(i % 4 / 2));
      store_shared(place + i / 4 * kEightRowsBytes, sums.blocks[first_block + i / 4][i % 4]);
    }
  }

  KC_HD void load(int column, Turned& turned) const {
#pragma unroll
    for (int i = 0; i < Turned::kInRow; ++i) {
      const int block = i / 2;
      const uint32_t place = at(Turned::row(0), Turned::column(block % 4 * 2));
      const auto pair =
          load_shared<float2>(place + (column + block / 4 * 32) * int{sizeof(float)} + i % 2 * kEightRowsBytes);
      turned.blocks[block][i % 2 * 2] = pair.x;
      turned.blocks[block][i % 2 * 2 + 1] = pair.y;
    }
  }

  static constexpr int kEightRowsBytes = 8 * Tile::kColumns * sizeof(float);

  uint32_t strip_;
};

}  // namespace kernelc::cuda
