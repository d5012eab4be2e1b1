// The epilogue of an aligned tile. A warp finishes its sums in the registers that hold them, a subtile at a time,
// with constant offsets and no test for any one result. It gives the bits of the general path.
#pragma once

#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/device/epilogue/subtile_store.cuh"
#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

// What belongs to the columns of a product: b or a gate, and the bias if the traits have one.
struct ColumnOperands {
  const GemmOperand* weights;
  const Strided* bias;
};

// The shared memory through which a warp's results pass. Its address is a multiple of 1024 for TMA, or else of 128.
template <SubtileCopy Copy = SubtileCopy::kNone, int WarpBytes = kWarpStagingBytes>
struct Staging {
  static constexpr SubtileCopy kCopy = Copy;
  static constexpr int kWarpBytes = WarpBytes;

  // For a whole warp, which finds its part of the block's.
  KC_HD static uint32_t claim(uint32_t block_memory) {
    if constexpr (uses_tma(Copy)) {
      await_bulk_reads<0>();
      return block_memory + warp_index() * WarpBytes;
    }
    return block_memory + threadIdx.x / kWarpThreads * WarpBytes;
  }
};

template <class Side>
KC_HD float scale_at(const GemmOperand& x, int64_t matrix, int64_t first, int row, int rows) {
  if constexpr (Side::kScale == ScaleType::kNone) {
    return 1;
  } else {
    return decode_last_scale<Side>(fetch_last_scale<Side>(x, matrix, first + numerics::lesser(row, rows - 1)));
  }
}

// A gate that has a pass of its own waits in scratch, in the general path's order.
template <class Traits, class Memory>
KC_HD constexpr bool has_subtiles() {
  return Traits::Subtiles::kDepth > 0 && Memory::kCopy != SubtileCopy::kNone && !Traits::kGatePass;
}

// For a warp's 16 rows. With a gate in the tile, its sums are in two *halves*, and the gate's are the second.
template <class Traits, class Memory>
class SubtileEpilogue {
  using Schedule = typename Traits::Subtiles;
  using Tail = typename Traits::Tail;
  static constexpr int kHalves = Traits::kGateInTile ? 2 : 1;
  // A *strip* is the subtiles that share a scale of the result, or else one.
  static constexpr int kStripColumns = numerics::greater(Subtile::kColumns, Tail::kBlock);

 public:
  KC_HD static bool suits(const MatmulArguments& job, const MatmulPass& pass) {
    return job.subtiles.is_aligned && pass.columns % kStripColumns == 0;
  }

  // `matrix` is the result's. The warp's corner is at that row and column of the tile.
  KC_HD SubtileEpilogue(const MatmulArguments& job, const MatmulPass& pass, int64_t matrix, int row, int column,
                        const ColumnOperands* halves, uint32_t memory)
      : job_(job),
        pass_(pass),
        halves_(halves),
        corner_{
            {matrix, job.work.first_row + pass.tile.row + row, job.work.first_column + pass.tile.column + column}},
        first_column_(column),
        rows_(pass.rows - row),
        columns_(pass.columns - column),
        expr_(job.epilogue, corner_, rows_),
        store_(memory, corner_, rows_) {
#pragma unroll
    for (int half = 0; kScales && half < 2; ++half) {
      row_scales_[half] = scale_at<typename Traits::A>(job.work.operands.a, pass.tile.matrix, pass.tile.row,
                                                       row + SubtileFragment::row(half), pass.rows);
    }
  }

  template <class Fragment, int Count>
  KC_HD void finish(const Fragment (&fragments)[Count]) {
    constexpr int kStrips = Count * Fragment::kColumns / kHalves / kStripColumns;
    Strip strips[kStrips];
#pragma unroll
    for (int i = 0; i < Count * Fragment::kColumns / 2; ++i) {
      constexpr int kInFragment = Fragment::kColumns / 2;
      const int subtile = i / kCount;
      strips[subtile / kStripSubtiles % kStrips]
          .sums[subtile % kStripSubtiles][subtile / kStripSubtiles / kStrips][i % kCount] =
          fragments[i / kInFragment].blocks[i % kInFragment / 4][i % 4];
    }
    Loaded<Schedule::kUnrolled ? kStrips : Schedule::kDepth> loaded;
    // How many subtiles' loads have been started, in an unrolled loop.
    int started = 0;
    if constexpr (!Schedule::kUnrolled) load(0, 0, Schedule::kDepth - 1, loaded);
#pragma unroll(Schedule::kUnrolled ? kStrips : 1)
    for (int strip = 0; strip < kStrips; ++strip) {
      const int column = strip * kStripColumns;
      if (strip > 0 && column >= columns_) break;
      // The fence before a store waits for loads too. So they go in batches, which grow as sums free their
      // registers.
      if (Schedule::kUnrolled && strip == started) {
        const int batch = Schedule::kDepth + strip * kCount / numerics::greater(Schedule::kLoadRegisters, 1);
        load(column, 0, numerics::lesser(batch, kStrips - strip), loaded);
        started += batch;
      }
      finish_strip(column, strips[0], loaded);
      move_to_front(strip + 1, strips);
    }
  }

 private:
  using B = typename Traits::B;
  using Expr = SubtileExpr<typename Traits::Epilogue, Schedule::kDivides>;
  static constexpr int kCount = Subtile::kThreadValues;
  static constexpr int kStripSubtiles = kStripColumns / Subtile::kColumns;
  static constexpr bool kScales = B::kScaledLast;
  static constexpr int kBufferBytes = Subtile::kRows * Schedule::kRowBytes;
  static constexpr int kBuffers = uses_tma(Memory::kCopy) ? Memory::kWarpBytes / kBufferBytes : 1;

  struct Strip {
    float sums[kStripSubtiles][kHalves][kCount];

    // In a rolled loop it is assembly, or the compiler would index the strips in local memory.
    KC_HD void take(const Strip& other) {
      if constexpr (Schedule::kUnrolled) {
        *this = other;
      } else {
#pragma unroll
        for (int i = 0; i < kStripSubtiles * kHalves * kCount; ++i) {
          const int run = i / kCount;
          asm volatile("mov.b32 %0, %1;"
                       : "=f"(sums[run / kHalves][run % kHalves][i % kCount])
                       : "f"(other.sums[run / kHalves][run % kHalves][i % kCount]));
        }
      }
    }
  };

  template <int Index = 1, int Count>
  KC_HD static void move_to_front(int wanted, Strip (&strips)[Count]) {
    if constexpr (Index < Count) {
      if (wanted == Index) return strips[0].take(strips[Index]);
      move_to_front<Index + 1>(wanted, strips);
    }
  }

  // A lane loads the scale and the bias of one column, whatever their strides, and shuffles share them out.
  struct OfColumn {
    uint32_t scales[kHalves];
    typename Traits::Bias biases[kHalves];
  };

  // The operands of the next subtiles.
  template <int Count>
  struct Loaded {
    typename Expr::Values values[Count];
    OfColumn columns[Count];
  };

  // Entries `first` up to `end`, where entry 0 is for `column`.
  template <int Count>
  KC_HD void load(int column, int first, int end, Loaded<Count>& loaded) const {
    const int last = columns_ - Subtile::kColumns;
    expr_.load(loaded.values, first, end, column, last);
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i >= first && i < end)
        loaded.columns[i] = load_column(numerics::lesser(column + i * Subtile::kColumns, last) + lane_index());
    }
  }

  KC_HD OfColumn load_column(int column) const {
    OfColumn own{};
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      if constexpr (kScales) {
        const GemmOperand& weights = *halves_[half].weights;
        own.scales[half] =
            fetch_last_scale<B>(weights, pass_.tile.matrix, pass_.tile.column + first_column_ + column);
      }
      if constexpr (Traits::kHasBias) {
        const Place<2> place{{job_.work.first_matrix + pass_.tile.matrix, corner_.at[2] + column}};
        own.biases[half] = *place.in<typename Traits::Bias>(*halves_[half].bias);
      }
    }
    return own;
  }

  // The scales are multiplied first, since a sum times one of them may overflow where the result doesn't.
  KC_HD void scale_and_bias(const OfColumn& loaded, int half, float (&sums)[kCount]) const {
#pragma unroll
    for (int i = 0; i < SubtileFragment::kInRow; ++i) {
      const auto of_column = [&](float own) { return __shfl_sync(kWholeWarp, own, SubtileFragment::column(i)); };
      float& upper = sums[i / 2 * 4 + i % 2];
      float& lower = sums[i / 2 * 4 + i % 2 + 2];
      if constexpr (kScales) {
        const float own = decode_last_scale<B>(loaded.scales[half]);
        const float scale = B::kBlockRows == 0 ? own : of_column(own);
        upper *= row_scales_[0] * scale;
        lower *= row_scales_[1] * scale;
      }
      if constexpr (Traits::kHasBias) {
        const float bias = of_column(widen(loaded.biases[half]));
        upper += bias;
        lower += bias;
      }
    }
  }

  template <int Count>
  KC_HD void finish_strip(int first, Strip& strip, Loaded<Count>& loaded) {
    int result = 0;
#pragma unroll
    for (int i = 0; i < kStripSubtiles; ++i) {
      const int column = first + i * Subtile::kColumns;
      if constexpr (!Schedule::kUnrolled) load(column, Count - 1, Count, loaded);
#pragma unroll
      for (int half = 0; half < kHalves; ++half) scale_and_bias(loaded.columns[0], half, strip.sums[i][half]);
      expr_.compute(loaded.values[0], strip.sums[i][0], strip.sums[i][kHalves - 1]);
      result = 0;
      Traits::Epilogue::each_store(loaded.values[0], [&]<class T>(int slot, const Run<T, kCount>& run) {
        store_.template store<T, Subtile::kColumns>(job_.epilogue.tensors[slot], job_.subtiles.maps[result++],
                                                    column, [&](int pair) { return pair_in(run, pair); });
      });
      shift_down(loaded.values);
      shift_down(loaded.columns);
    }
    if constexpr (Tail::kBlock > 0) store_scaled(first, strip, job_.subtiles.maps[result]);
  }

  // Four lanes have a block of each of their two rows.
  KC_HD void store_scaled(int column, const Strip& strip, const TensorMap& map) {
    using Data = typename Tail::Data;
    constexpr int kInRow = kStripColumns / 4;
    float rows[2][kInRow];
#pragma unroll
    for (int i = 0; i < 2 * kInRow; ++i) rows[i / 2 % 2][i / 4 * 2 + i % 2] = strip.sums[i / kCount][0][i % kCount];
    const auto spot = [&](int half) {
      const int row = SubtileFragment::row(half);
      return Spot<3>{{{corner_.at[0], corner_.at[1] + row, corner_.at[2] + column}}, row < rows_ ? kInRow : 0};
    };
    Run<Data, kInRow> data[2];
    Tail::template scale_runs<AlignedAddressing>(rows, spot, job_.scales, data);
    store_.template store<Data, kStripColumns>(job_.data, map, column,
                                               [&](int pair) { return pair_in(data[pair % 2], pair / 2); });
  }

  const MatmulArguments& job_;
  const MatmulPass& pass_;
  const ColumnOperands* halves_;
  Place<3> corner_;
  int first_column_;  // in the tile
  int rows_;          // that exist from the corner on
  int columns_;
  Expr expr_;
  SubtileStore<Memory::kCopy, kBufferBytes, kBuffers> store_;
  float row_scales_[2] = {};
};

}  // namespace kernelc::cuda
