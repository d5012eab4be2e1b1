// What `matmul` does with its sums: it adds the parts of k, applies the scales that the loop left, evaluates the
// fused expression, and writes what that yields, perhaps as a scaled output.
//
// This is the general path, a rolled loop for any strides and edges. It hands aligned tiles to matmul_subtiles.cuh.
#pragma once

#include "backends/cuda/ops/linear/matmul_subtiles.cuh"
#include "backends/cuda/ops/linear/matmul_sums.cuh"

namespace kernelc::cuda {

// The iterations of a source that reach into the matrix. The source's corner is at that place in the tile.
template <class Source>
class RunWalk {
 public:
  KC_HD RunWalk(const MatmulPass& pass, int row, int column)
      : lane_row_(row + Source::lane_row()),
        lane_column_(column + lane_index() % Source::kRowLanes * kRunColumns),
        rows_(numerics::lesser(pass.rows - row, Source::kRows)),
        columns_(numerics::lesser(pass.columns - column, Source::kColumns)) {}

  KC_HD bool has(TileOffset iteration) const { return iteration.column < columns_; }
  KC_HD TileOffset after(TileOffset iteration) const {
    if (iteration.row + Source::kIterationRows < rows_)
      return {iteration.row + Source::kIterationRows, iteration.column};
    return {0, iteration.column + Source::kRowLanes * kRunColumns};
  }
  KC_HD TileOffset in_tile(TileOffset iteration) const {
    return {lane_row_ + iteration.row, lane_column_ + iteration.column};
  }

 private:
  int lane_row_;
  int lane_column_;
  int rows_;
  int columns_;
};

// A piece is as wide as a block of the tail, at least.
template <class Tail, int Count, int Bytes = kWarpStagingBytes, class Fragment>
KC_HD auto staged_runs(const Fragment* fragments, uint32_t staging) {
  constexpr int kWidth = numerics::greater(numerics::lesser(Count * Fragment::kColumns, 64), Tail::kBlock);
  return StagedRuns<Fragment, Count, kWidth, Bytes>(fragments, staging);
}

// The scales are multiplied first, since a sum times one of them may overflow where the result doesn't.
template <class Form>
KC_HD void apply_scales(const GemmOperand& a, const GemmOperand& b, const MatmulPass& pass, TileOffset own,
                        SumRun& run) {
  if constexpr (Form::B::kScaledLast) {
    const Tile& tile = pass.tile;
    const float of_row = scale_at<typename Form::A>(a, tile.matrix, tile.row, own.row, pass.rows);
#pragma unroll
    for (int i = 0; i < kRunColumns; ++i)
      run.values[i] *=
          of_row * scale_at<typename Form::B>(b, tile.matrix, tile.column, own.column + i, pass.columns);
  }
}

template <class Traits, class Memory = Staging<>>
class MatmulEpilogue {
 public:
  // `staging` is the shared address of the eight warps' Memory, which only fragments need.
  KC_HD MatmulEpilogue(const MatmulArguments& job, const MatmulPass& pass, uint32_t staging)
      : job_(job), pass_(pass), staging_(staging) {}

  template <class Fragment, int Count>
  KC_HD void take_all(int row, int column, const Fragment (&fragments)[Count]) const {
    using Subtiles = SubtileEpilogue<Traits, Memory>;
    const uint32_t memory = Memory::claim(staging_);
    if constexpr (has_subtiles<Traits, Memory>()) {
      if (Subtiles::suits(job_, pass_)) {
        const ColumnOperands b{&job_.work.operands.b, nullptr};
        return Subtiles(job_, pass_, job_.work.first_matrix + pass_.tile.matrix, row, column, &b, memory)
            .finish(fragments);
      }
    }
    take_runs(row, column, staged_runs<Tail, Count>(fragments, memory));
  }

  // For a whole warp. The source's corner is at that place in the tile.
  template <class Source>
  KC_HD void take_runs(int row, int column, Source source) const {
    const RunWalk<Source> walk(pass_, row, column);
    if (job_.work.split.parts > 1) {
      const PartialSums partial(job_.work, pass_);
#pragma unroll 1
      for (TileOffset iteration{}; walk.has(iteration); iteration = walk.after(iteration)) {
        const SumRun run = source.take(iteration);
        const TileOffset own = walk.in_tile(iteration);
        if (count_at(own) > 0) partial.store(own.row, own.column, run);
      }
      if (!partial.arrives_last(row, column)) return;
    }
    finish(walk, source);
  }

 private:
  using Tail = typename Traits::Tail;
  using FusedExpr = ExprRun<typename Traits::Epilogue, kRunColumns>;

  // Of the run's columns, as Run counts them.
  KC_HD int count_at(TileOffset own) const { return own.row < pass_.rows ? pass_.columns - own.column : 0; }

  KC_HD auto place_of(TileOffset own) const {
    const MatmulWork& work = job_.work;
    const Tile& tile = pass_.tile;
    return Traits::place_of(job_, Place<3>{{work.first_matrix + tile.matrix, work.first_row + tile.row + own.row,
                                            work.first_column + tile.column + own.column}});
  }

  // With so few warps, little else hides the fused expression's loads. So they run an iteration ahead, where
  // registers allow.
  template <class Source>
  KC_HD void finish(const RunWalk<Source>& walk, Source& source) const {
    constexpr bool kLoadsAhead = sizeof(FusedExpr) <= 64;
    FusedExpr loaded{};
    const auto load = [&](TileOffset iteration) {
      const TileOffset own = walk.in_tile(iteration);
      if (walk.has(iteration)) loaded.load(job_.epilogue, place_of(own), count_at(own));
    };
    if (kLoadsAhead) load({});
#pragma unroll 1
    for (TileOffset iteration{}; walk.has(iteration); iteration = walk.after(iteration)) {
      const TileOffset own = walk.in_tile(iteration);
      const int count = count_at(own);
      SumRun run{};
      if (job_.work.split.parts == 1) {
        run = source.take(iteration);
      } else {
        run = PartialSums(job_.work, pass_).total(own.row, own.column, count > 0);
      }
      if (!kLoadsAhead) load(iteration);
      FusedExpr expr = loaded;
      if (kLoadsAhead) load(walk.after(iteration));
      apply_scales<Traits>(job_.work.operands.a, job_.work.operands.b, pass_, own, run);
      expr.compute(job_.epilogue, run.values);
      expr.store(job_.epilogue, place_of(own), count);
      if constexpr (Tail::kBlock > 0)
        Tail::to_scaled(run.values, count, place_of(own), job_.scales).store(job_.data, place_of(own), count);
    }
  }

  const MatmulArguments& job_;
  const MatmulPass& pass_;
  uint32_t staging_;
};

}  // namespace kernelc::cuda
