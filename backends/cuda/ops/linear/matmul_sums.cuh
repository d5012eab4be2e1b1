// From a warp's sums, in whatever form its loop has them, to runs of neighbouring columns.
//
// A *source of runs* has a warp's kRows by kColumns sums, and gives them out in iterations. In an iteration
// kRowLanes lanes take neighbouring runs of each row. take(iteration) is called for the iterations in order, and
// lane_row() is the lane's row beyond the iteration's.
#pragma once

#include "backends/cuda/device/arrival_counter.cuh"
#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

struct SumRun {
  float values[kRunColumns];

  KC_HD static SumRun of(float4 x, float4 y) { return {{x.x, x.y, x.z, x.w, y.x, y.y, y.z, y.w}}; }
  KC_HD void store(float4* to) const {
    to[0] = {values[0], values[1], values[2], values[3]};
    to[1] = {values[4], values[5], values[6], values[7]};
  }
};

// Its place among the warp's sums.
struct TileOffset {
  int row;
  int column;
};

// Makes runs of fragments that lie side by side, through `Bytes` of the warp's own shared memory, a piece of
// `Width` columns at a time. The iteration need not be a constant, so the fused expression that takes the runs is
// compiled only once.
template <class Fragment, int Count, int Width, int Bytes>
class StagedRuns {
 public:
  static constexpr int kRows = Fragment::kRows;
  static constexpr int kColumns = Count * Fragment::kColumns;
  static constexpr int kRowLanes = Width / kRunColumns;
  static constexpr int kIterationRows = kWarpThreads / kRowLanes;

  KC_HD StagedRuns(const Fragment* fragments, uint32_t memory) : fragments_(fragments), memory_(memory) {}

  KC_HD static int lane_row() { return lane_index() / kRowLanes; }

  KC_HD SumRun take(TileOffset iteration) const {
    if (iteration.row % kPieceRows == 0) store_piece(iteration);
    const int row = iteration.row % kPieceRows + lane_row();
    const int column = lane_index() % kRowLanes * kRunColumns;
    return SumRun::of(load_shared<float4>(at(row, column)), load_shared<float4>(at(row, column + 4)));
  }

 private:
  static constexpr int kPieceRows = numerics::lesser<int>(8, Bytes / Width / sizeof(float));

  // Chunks of 4 are permuted so that neither 4 rows of a block nor 8 halves of runs meet on a bank.
  KC_HD uint32_t at(uint32_t row, uint32_t column) const {
    const uint32_t shift = row % 4 * 2 + (column / 32 + row) % 2;
    return memory_ + 4 * (row * Width + (column ^ 4 * shift));
  }

  KC_HD void store_piece(TileOffset iteration) const {
    constexpr int kBlocks = Fragment::kColumns / 8;
    const int wanted = iteration.column / Width * 2 + iteration.row / 8;
    uint32_t row = Fragment::row(0) - iteration.row % 8;
    // Otherwise the addresses of so wide a piece are kept in registers from iteration to iteration, and others
    // spill.
    if constexpr (Width > 64) row = __shfl_sync(kWholeWarp, row, lane_index());
    // The others follow from it as in `at`, each by one operation.
    const uint32_t first = at(row, Fragment::column(0));
    __syncwarp();
#pragma unroll
    for (int piece = 0; piece < 2 * kColumns / Width; ++piece) {
      if (piece != wanted || (kPieceRows < 8 && row >= kPieceRows)) continue;
#pragma unroll
      for (int j = 0; j < Width / 8; ++j) {
        const int block = piece / 2 * Width / 8 + j;
        const float (&sums)[4] = fragments_[block / kBlocks].blocks[block % kBlocks];
        store_pair((first ^ (j % 4 * 32 + j / 4 % 2 * 16)) + j / 4 * 128, sums[piece % 2 == 0 ? 0 : 2],
                   sums[piece % 2 == 0 ? 1 : 3]);
      }
    }
    __syncwarp();
  }

  // In assembly, or the compiler would merge the pieces' stores and index the fragments in local memory.
  KC_HD static void store_pair(uint32_t address, float first, float second) {
    asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address), "f"(first), "f"(second) : "memory");
  }

  const Fragment* fragments_;
  uint32_t memory_;
};

// The sums of a pass whose k is split. Places are in the pass's tile. They are few enough to count in 32 bits.
class PartialSums {
 public:
  KC_HD PartialSums(const MatmulWork& work, const MatmulPass& pass) : work_(work), pass_(pass) {}

  KC_HD void store(int row, int column, const SumRun& run) const {
    run.store(at(row, column) + int64_t{pass_.part} * work_.split.part_stride);
  }

  // For a whole warp, which has stored its sums from that corner on. True if all other parts are there too.
  KC_HD bool arrives_last(int row, int column) const {
    const uint32_t cell = work_.split.cell_at(line_of(row), static_cast<uint32_t>(pass_.tile.column) + column);
    return warp_arrives_last(work_.split.arrivals, cell, work_.split.parts);
  }

  // In the order of the parts, whichever came last. A few parts' loads are in flight together.
  //
  // The whole warp must call it. If only some lanes ran a loop of such loads, ptxas would take the warp to stay
  // diverged, and keep nothing of the main loop in uniform registers.
  KC_HD SumRun total(int row, int column, bool inside) const {
    constexpr int kTogether = 4;
    const SplitTerms& split = work_.split;
    const float4* from = at(row, column);
    SumRun sum{};
#pragma unroll 1
    for (int first = 0; first < split.parts; first += kTogether) {
      SumRun runs[kTogether] = {};
#pragma unroll
      for (int i = 0; i < kTogether; ++i, from += split.part_stride) {
        if (inside && first + i < split.parts) runs[i] = SumRun::of(__ldcg(from), __ldcg(from + 1));
      }
#pragma unroll
      for (int i = 0; i < kTogether * kRunColumns; ++i) {
        sum.values[i % kRunColumns] += runs[i / kRunColumns].values[i % kRunColumns];
      }
    }
    return sum;
  }

 private:
  KC_HD uint32_t line_of(int row) const {
    return static_cast<uint32_t>(pass_.tile.matrix * work_.extent.m + pass_.tile.row) + row;
  }

  KC_HD float4* at(int row, int column) const {
    const uint32_t along = (static_cast<uint32_t>(pass_.tile.column) + column) / 4;
    return static_cast<float4*>(work_.split.partials) + (line_of(row) * work_.split.row_stride + along);
  }

  const MatmulWork& work_;
  const MatmulPass& pass_;
};

}  // namespace kernelc::cuda
