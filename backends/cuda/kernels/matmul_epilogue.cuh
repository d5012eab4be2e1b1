// What `matmul` does with its sums: it adds the parts of k, applies the scales that the loop left, evaluates the
// formula, and quantises what that yields.
//
// A *recipe* is a generated ProductForm that also has the formula as Epilogue, and a Tail.
#pragma once

#include "backends/cuda/kernels/block_scales.cuh"
#include "backends/cuda/kernels/formula.cuh"
#include "backends/cuda/kernels/matmul_sums.cuh"
#include "backends/cuda/kernels/scaling.cuh"

namespace kernelc::cuda {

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
      if constexpr (Tail::kBlock > 0)
        Tail::quantize(run.values, count, place_of(own), job_.scales).store(job_.data, place_of(own), count);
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
