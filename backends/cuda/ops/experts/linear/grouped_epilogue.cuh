// What a grouped product does with its sums.
//
// On wgmma and tcgen05, a gate's sums are the second half of the tile. On the other loops the gate has a pass of
// its own, and its sums wait in the block's tile of scratch, which stays in L2. A thread reads back only what it
// wrote.
#pragma once

#include "backends/cuda/ops/experts/linear/grouped_passes.cuh"
#include "backends/cuda/ops/linear/matmul_epilogue.cuh"

namespace kernelc::cuda {

template <class Traits, int Rows, int Columns, class Memory = Staging<>>
class GroupedEpilogue {
 public:
  KC_HD GroupedEpilogue(const GroupedArguments& job, const GroupedPass& pass, uint32_t staging)
      : job_(job), pass_(pass), staging_(staging) {}

  template <class Fragment, int Count>
  KC_HD void take_all(int row, int column, const Fragment (&fragments)[Count]) const {
    using Subtiles = SubtileEpilogue<Traits, Memory>;
    const uint32_t memory = Memory::claim(staging_);
    if constexpr (has_subtiles<Traits, Memory>()) {
      if (pass_.is_in_group && Subtiles::suits(job_.product, pass_)) {
        const ColumnOperands halves[] = {operands_of(false), operands_of(true)};
        return Subtiles(job_.product, pass_, 0, row, column, halves, memory).finish(fragments);
      }
    }
    if constexpr (Traits::kGateInTile) {
      constexpr int kBytes = kWarpStagingBytes / 2;
      take_runs(row, column, staged_runs<Tail, Count / 2, kBytes>(fragments, memory),
                staged_runs<Tail, Count / 2, kBytes>(fragments + Count / 2, memory + kBytes));
    } else {
      take_runs(row, column, staged_runs<Tail, Count>(fragments, memory));
    }
  }

  // There is a source for the gate if it is in the tile.
  template <class Source, class... Gate>
  KC_HD void take_runs(int row, int column, Source source, Gate... gate_source) const {
    const RunWalk<Source> walk(pass_, row, column);
    const MatmulArguments& product = job_.product;
#pragma unroll 1
    for (TileOffset iteration{}; walk.has(iteration); iteration = walk.after(iteration)) {
      const TileOffset own = walk.in_tile(iteration);
      const int count = own.row < pass_.rows ? pass_.columns - own.column : 0;
      const Place<3> place{{0, product.work.first_row + pass_.tile.row + own.row,
                            product.work.first_column + pass_.tile.column + own.column}};
      // These loads are on their way while the run is staged.
      ExprRun<typename Traits::Epilogue, kRunColumns> expr;
      SumRun gate{};
      if (!pass_.is_gate) expr.load(product.epilogue, place, count);
      if (Traits::kGatePass && !pass_.is_gate && count > 0)
        gate = SumRun::of(__ldcg(waiting(own)), __ldcg(waiting(own) + 1));
      if constexpr (Traits::kGateInTile)
        gate = finished(gate_source..., operands_of(true), iteration, own, place.at[2], count);
      SumRun run = finished(source, operands_of(pass_.is_gate), iteration, own, place.at[2], count);
      if (pass_.is_gate) {
        if (count > 0) run.store(waiting(own));
        continue;
      }
      expr.compute(product.epilogue, run.values, gate.values);
      expr.store(product.epilogue, place, count);
      if constexpr (Tail::kBlock > 0)
        Tail::to_scaled(run.values, count, place, product.scales).store(product.data, place, count);
    }
  }

 private:
  using Tail = typename Traits::Tail;

  KC_HD ColumnOperands operands_of(bool gate) const {
    return {gate ? &job_.gate : &job_.product.work.operands.b, gate ? &job_.gate_bias : &job_.bias};
  }

  KC_HD float4* waiting(TileOffset own) const {
    return reinterpret_cast<float4*>(job_.gate_sums + ((blockIdx.x * Rows + own.row) * Columns + own.column));
  }

  template <class Source>
  KC_HD SumRun finished(Source& source, ColumnOperands operands, TileOffset iteration, TileOffset own,
                        int64_t column, int count) const {
    if (!pass_.is_in_group) return {};
    const MatmulWork& work = job_.product.work;
    Run<typename Traits::Bias, kRunColumns> bias;
    if constexpr (Traits::kHasBias)
      bias.load(*operands.bias, Place<2>{{work.first_matrix + pass_.tile.matrix, column}}, count);
    SumRun run = source.take(iteration);
    apply_scales<Traits>(work.operands.a, *operands.weights, pass_, own, run);
    if constexpr (Traits::kHasBias) {
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) run.values[i] += widen(bias[i]);
    }
    return run;
  }

  const GroupedArguments& job_;
  const GroupedPass& pass_;
  uint32_t staging_;
};

}  // namespace kernelc::cuda
