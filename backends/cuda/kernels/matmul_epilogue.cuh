// What `matmul` does with its sums: it adds the parts of k, applies the scales that the loop left, evaluates the
// formula, and quantises what that yields.
//
// A *recipe* is a generated ProductForm that also has the formula as Epilogue, and a Tail.
#pragma once

#include "backends/cuda/kernels/block_scales.cuh"
#include "backends/cuda/kernels/formula.cuh"
#include "backends/cuda/kernels/matmul_sums.cuh"
#include "numerics/quantize.hpp"

namespace kernelc::cuda {

struct NoTail {
  static constexpr int kBlock = 0;
};

template <class Fp8, int Block, numerics::MxRounding Rounding>
struct QuantizingTail {
  static constexpr int kBlock = Block;

  // For a whole warp, in which neighbouring lanes have the runs of a block.
  KC_HD static void store(const MatmulArguments& job, Place<3> place, int count, const SumRun& run) {
    const auto [scale, multiplier] = scale_of(run, count);
    float scaled[kRunColumns];
#pragma unroll
    for (int i = 0; i < kRunColumns; ++i) {
      // Times 0, an infinity gives NaN, and anything else a zero of its own sign.
      scaled[i] = __fmaf_rn(run.values[i], 0, run.values[i] * multiplier);
    }
    const Run<Fp8, kRunColumns> data{{narrow_four<Fp8>(scaled[0], scaled[1], scaled[2], scaled[3]),
                                      narrow_four<Fp8>(scaled[4], scaled[5], scaled[6], scaled[7])}};
    data.store(job.data, place, count);
    place.at[2] = static_cast<uint64_t>(place.at[2]) / Block;
    if (count > 0 && lane_index() % kLanes == 0) *place.in<Scale>(job.scales) = scale;
  }

 private:
  static constexpr bool kMx = Block == numerics::kMxBlock;
  static constexpr int kLanes = Block / kRunColumns;
  using Scale = typename Either<kMx, E8M0, float>::Type;

  KC_HD static numerics::BlockScale<Scale> scale_of(const SumRun& run, int count) {
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kRunColumns; ++i) {
      if (i < count && (kMx || isfinite(run.values[i])))
        largest = max(largest, __float_as_uint(run.values[i]) << 1);
    }
#pragma unroll
    for (int apart = 1; apart < kLanes; apart *= 2)
      largest = max(largest, __shfl_xor_sync(kWholeWarp, largest, apart));
    if constexpr (kMx) {
      return numerics::mx_scale<Fp8>(largest >> 1, Rounding);
    } else {
      return numerics::float_scale<Fp8>(__uint_as_float(largest >> 1));
    }
  }
};

template <class Recipe>
class MatmulEpilogue {
 public:
  // `staging` is the shared address of kStagingBytes, which only fragments need.
  KC_HD MatmulEpilogue(const MatmulArguments& job, const MatmulPass& pass, uint32_t staging)
      : job_(job), pass_(pass), staging_(staging) {}

  template <class Fragment, int Count>
  KC_HD void take_all(int row, int column, const Fragment (&fragments)[Count]) const {
    constexpr int kWidth = numerics::greater(numerics::lesser(Count * Fragment::kColumns, 64), Tail::kBlock);
    take_runs(row, column, StagedRuns<Fragment, Count, kWidth>(fragments, staging_));
  }

  // For a whole warp. The source's corner is at that place in the tile.
  template <class Source>
  KC_HD void take_runs(int row, int column, Source source) const {
    const Walk<Source> walk{row + Source::lane_row(), column + lane_index() % Source::kRowLanes * kRunColumns,
                            numerics::lesser(pass_.rows - row, Source::kRows),
                            numerics::lesser(pass_.columns - column, Source::kColumns)};
    if (job_.work.split.parts > 1) {
      const PartialSums partial(job_.work, pass_);
#pragma unroll 1
      for (Turn turn{}; walk.has(turn); turn = walk.after(turn)) {
        const SumRun run = source.take(turn);
        const Turn own = walk.in_tile(turn);
        if (count_at(own) > 0) partial.store(own.row, own.column, run);
      }
      if (!partial.arrives_last(row, column)) return;
    }
    finish(walk, source);
  }

 private:
  using Tail = typename Recipe::Tail;
  using Formula = FormulaRun<typename Recipe::Epilogue, kRunColumns>;

  // The turns that reach into the matrix.
  template <class Source>
  struct Walk {
    int lane_row;
    int lane_column;
    int rows;
    int columns;

    KC_HD bool has(Turn turn) const { return turn.column < columns; }
    KC_HD Turn after(Turn turn) const {
      if (turn.row + Source::kTurnRows < rows) return {turn.row + Source::kTurnRows, turn.column};
      return {0, turn.column + Source::kRowLanes * kRunColumns};
    }
    KC_HD Turn in_tile(Turn turn) const { return {lane_row + turn.row, lane_column + turn.column}; }
  };

  // Of the run's columns, as Run counts them.
  KC_HD int count_at(Turn own) const { return own.row < pass_.rows ? pass_.columns - own.column : 0; }

  KC_HD Place<3> place_of(Turn own) const {
    const MatmulWork& work = job_.work;
    const Tile& tile = pass_.tile;
    return {{work.first_matrix + tile.matrix, work.first_row + tile.row + own.row,
             work.first_column + tile.column + own.column}};
  }

  // With so few warps, little else hides the formula's loads. So they run a turn ahead, where registers allow.
  template <class Source>
  KC_HD void finish(const Walk<Source>& walk, Source& source) const {
    constexpr bool kLoadsAhead = sizeof(Formula) <= 64;
    Formula loaded{};
    const auto load = [&](Turn turn) {
      const Turn own = walk.in_tile(turn);
      if (walk.has(turn)) loaded.load(job_.epilogue, place_of(own), count_at(own));
    };
    if (kLoadsAhead) load({});
#pragma unroll 1
    for (Turn turn{}; walk.has(turn); turn = walk.after(turn)) {
      const Turn own = walk.in_tile(turn);
      const int count = count_at(own);
      SumRun run{};
      if (job_.work.split.parts == 1) {
        run = source.take(turn);
      } else if (count > 0) {
        run = PartialSums(job_.work, pass_).total(own.row, own.column);
      }
      if (!kLoadsAhead) load(turn);
      Formula formula = loaded;
      if (kLoadsAhead) load(walk.after(turn));
      apply_scales(own, run);
      formula.compute(job_.epilogue, run.values);
      formula.store(job_.epilogue, place_of(own), count);
      if constexpr (Tail::kBlock > 0) Tail::store(job_, place_of(own), count, run);
    }
  }

  // The scales are multiplied first, since a sum times one of them may overflow where the result doesn't.
  KC_HD void apply_scales(Turn own, SumRun& run) const {
    if constexpr (Recipe::B::kScale != ScaleType::kNone && !Recipe::B::kScaledInLoop) {
      const Factors& factors = job_.work.factors;
      const float of_row = scale_at<typename Recipe::A>(factors.a, pass_.tile.row, own.row, pass_.rows);
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) {
        run.values[i] *=
            of_row * scale_at<typename Recipe::B>(factors.b, pass_.tile.column, own.column + i, pass_.columns);
      }
    }
  }

  template <class Side>
  KC_HD float scale_at(const Factor& x, int64_t first, int row, int rows) const {
    if constexpr (Side::kScale == ScaleType::kNone) {
      return 1;
    } else {
      const int64_t inside = first + numerics::lesser(row, rows - 1);
      return decode_scale<Side>(fetch_scale<Side>(x.scale<Side>(pass_.tile.matrix, inside, 0)));
    }
  }

  const MatmulArguments& job_;
  const MatmulPass& pass_;
  uint32_t staging_;
};

}  // namespace kernelc::cuda
