// Reductions of what a prologue yields. Sums are merged in a fixed order, so results are the same from run to run.
//
// A Traits has Addressing, Term, Prologue, Epilogue; kKept and kReduced, the numbers of axes; kRun and kLayers, the
// length and the number of the runs that a thread loads at a time; and either ReductionState, or for exact sums
// kTerms and kTakesRoot.
#pragma once

#include "backends/cuda/device/exact_sum.cuh"
#include "backends/cuda/device/expr_layers.cuh"
#include "backends/cuda/ops/core/reduce_arguments.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cuda {

enum class ExactTerm { kValue, kSquare, kProduct };

template <class Traits>
class Reduction {
 public:
  using Term = typename Traits::Term;
  static constexpr int kRun = Traits::kRun;
  using Addressing = typename Traits::Addressing;
  using Index = typename Addressing::Index;

  KC_HD Reduction(const ReduceArguments& job, int64_t result)
      : job_(job), result_(backends::place_numbered<kResultRank, 0>(result, job.kept)) {}

  // Calls visit(place, terms, count) for the runs of a part that begin with `start` and are `step` apart.
  template <class Visit>
  KC_HD void for_each_run(int part, int start, int step, const Visit& visit) const {
    const auto end = static_cast<Index>(numerics::lesser((part + 1) * job_.part_runs, job_.runs));
#pragma unroll 1
    for (auto first = static_cast<Index>(part * job_.part_runs + start); first < end;
         first += step * Traits::kLayers) {
      TermSpot spots[Traits::kLayers];
#pragma unroll
      for (int layer = 0; layer < Traits::kLayers; ++layer)
        spots[layer] = spot_of(first, first + layer * step, end);
      ExprRun<typename Traits::Prologue, kRun> runs[Traits::kLayers];
      load_layers<Addressing>(runs, job_.prologue, [&](int layer) { return spots[layer]; });
#pragma unroll
      for (int layer = 0; layer < Traits::kLayers; ++layer) {
        const auto& [place, count] = spots[layer];
        if (Addressing::kIsAligned && layer > 0 && count == 0) break;
        Term terms[kRun] = {};
        runs[layer].compute(job_.prologue, terms);
        runs[layer].store(job_.prologue, place, count);
        visit(place, terms, Addressing::template filled<kRun>(count));
      }
    }
  }

  template <class Result>
  KC_HD void finish(Result value) const {
    Result handed[] = {value};
    evaluate<typename Traits::Epilogue>(job_.epilogue, result_, 1, handed);
  }

 private:
  static constexpr int kResultRank = numerics::greater(Traits::kKept, 1);

  using TermSpot = Spot<Traits::kKept + Traits::kReduced, Addressing>;

  // Under AlignedAddressing, the reduced axes have been merged into the last.
  KC_HD TermSpot spot_of(Index first, Index wanted, Index end) const {
    // With 64 bits, the choice keeps the compiler from holding every layer's addresses from turn to turn.
    const Index run = Addressing::kIsAligned || wanted < end ? wanted : first;
    const bool is_first_line = Addressing::kIsAligned || Traits::kReduced == 1 || run < job_.line_runs;
    const Index line = is_first_line ? 0 : run / job_.line_runs;
    const auto along = backends::place_numbered<Traits::kReduced, 1>(line, job_.reduced);
    TermSpot spot;
#pragma unroll
    for (int axis = 0; axis < Traits::kKept + Traits::kReduced; ++axis)
      spot.first.at[axis] = axis < Traits::kKept ? result_.at[axis] : along.at[axis - Traits::kKept];
    const Index column = (run - line * job_.line_runs) * kRun;
    spot.first.at[Traits::kKept + Traits::kReduced - 1] = column;
    const int count = Addressing::kIsAligned ? kRun : clamped_count<kRun>(job_.reduced[kColumnAxis] - column);
    spot.count = wanted < end ? count : 0;
    return spot;
  }

  const ReduceArguments& job_;
  Place<kResultRank> result_;
};

// Merges the states of each group of `depth` threads, `stride` apart, into that of its first. `place` is the
// thread's in its group. Both numbers are powers of two. The whole block must call it.
template <class State>
KC_HD void merge_into_first(State& state, int place, int depth, int stride) {
  __shared__ alignas(State) uint8_t storage[kBlockThreads * sizeof(State)];
  State* states = reinterpret_cast<State*>(storage);
  int half = depth / 2;
  if (half * stride >= kWarpThreads) __syncthreads();
#pragma unroll 1
  for (; half * stride >= kWarpThreads; half /= 2) {
    if (place >= half && place < 2 * half) states[threadIdx.x] = state;
    __syncthreads();
    if (place < half) state.merge(states[threadIdx.x + half * stride]);
  }
  // What is left of a group lies in its first warp.
  if ((threadIdx.x & (depth * stride - 1)) >= kWarpThreads) return;
#pragma unroll 1
  for (; half > 0; half /= 2) state.merge(from_lane_xor(state, half * stride));
}

// gather(reduction, result, part, start, reduction state) adds one thread's share.
template <class Traits, class Gather>
KC_HD void reduce_in_groups(const ReduceArguments& job, const Gather& gather) {
  using ReductionState = typename Traits::ReductionState;
  using Index = typename Traits::Addressing::Index;
  const int depth = 1 << job.depth_shift;
  const int width = kBlockThreads >> job.depth_shift;
  const int thread = static_cast<int>(threadIdx.x);
  const int start = job.is_across ? (thread << job.depth_shift) / kBlockThreads : thread & (depth - 1);
#pragma unroll 1
  for (Index item = blockIdx.x; item < static_cast<Index>(job.items); item += gridDim.x) {
    // Only a few items are ever cut into parts.
    const Index block = job.parts == 1 ? item : static_cast<uint32_t>(item) / job.parts;
    const auto part = static_cast<int>(item - block * job.parts);
    const Index result = block * width + (job.is_across ? thread & (width - 1) : thread >> job.depth_shift);
    const Reduction<Traits> reduction(job, result);
    ReductionState state;
    if (result < job.results) gather(reduction, result, part, start, state);
    merge_into_first(state, start, depth, job.is_across ? width : 1);
    if (start != 0 || result >= job.results) continue;
    if (job.parts == 1) {
      reduction.finish(state.result());
    } else {
      static_cast<ReductionState*>(job.partials)[part * job.results + result] = state;
    }
  }
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) reduce(const __grid_constant__ ReduceArguments job) {
  await_prior_grids();
  reduce_in_groups<Traits>(job, [&](const Reduction<Traits>& reduction, int64_t, int part, int start, auto& state) {
    reduction.for_each_run(part, start, 1 << job.depth_shift, [&](const auto& place, const auto& terms, int count) {
      if constexpr (numerics::TakesPositions<typename Traits::ReductionState>) {
        IndexRun positions;
        positions.load(job.companion, place, count);
        if (count > 0) state.add_run(terms, count, positions.first, positions.step);
      } else {
#pragma unroll
        for (int i = 0; i < Traits::kRun; ++i) {
          if (i < count) state.add(terms[i]);
        }
      }
    });
  });
}

// Here the runs are the parts that the first kernel left.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) merge_states(const __grid_constant__ ReduceArguments job) {
  await_prior_grids();
  reduce_in_groups<Traits>(job, [&](const Reduction<Traits>&, int64_t result, int, int start, auto& state) {
#pragma unroll 4
    for (int64_t part = start; part < job.runs; part += 1 << job.depth_shift)
      state.merge(static_cast<const typename Traits::ReductionState*>(job.partials)[part * job.results + result]);
  });
}

// A warp takes a part of a result.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) reduce_exactly(const __grid_constant__ ReduceArguments job) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ LongAccumulator of_warps[kWarps];
  await_prior_grids();
  LongAccumulator& total = of_warps[warp_index()];
  for (int64_t item = int64_t{blockIdx.x} * kWarps + warp_index(); item < job.results * job.parts;
       item += int64_t{gridDim.x} * kWarps) {
    const Reduction<Traits> reduction(job, item / job.parts);
    __syncwarp();
    clear(total, lane_index(), kWarpThreads);
    __syncwarp();
    ExactTerms<Traits::kTerms != ExactTerm::kValue> sum(total);
    reduction.for_each_run(static_cast<int>(item % job.parts), lane_index(), kWarpThreads,
                           [&](const auto& place, const auto& terms, int count) {
                             Run<double, Traits::kRun> factors;
                             if constexpr (Traits::kTerms == ExactTerm::kProduct)
                               factors.load(job.companion, place, count);
#pragma unroll
                             for (int i = 0; i < Traits::kRun; ++i) {
                               if (i >= count) break;
                               sum.add(terms[i], Traits::kTerms == ExactTerm::kProduct  ? factors[i]
                                                 : Traits::kTerms == ExactTerm::kSquare ? terms[i]
                                                                                        : 1.0);
                             }
                           });
    sum.finish();
    __syncwarp();
    if (job.parts == 1) {
      const double rounded = round_by_warp(total, Traits::kTakesRoot);
      if (lane_index() == 0) reduction.finish(rounded);
      continue;
    }
    LongAccumulator& whole = static_cast<LongAccumulator*>(job.partials)[item / job.parts];
#pragma unroll 1
    for (int i = lane_index(); i < numerics::kAccumulatorDigits; i += kWarpThreads)
      add_to_digit(whole, i, total.digits[i]);
    if (lane_index() == 0 && total.specials != 0) atomicOr(&whole.specials, total.specials);
  }
}

template <class Traits>
__global__ void __launch_bounds__(kWarpThreads) round_exact_sums(const __grid_constant__ ReduceArguments job) {
  await_prior_grids();
  for (int64_t result = blockIdx.x; result < job.results; result += gridDim.x) {
    const double rounded =
        round_by_warp(static_cast<const LongAccumulator*>(job.partials)[result], Traits::kTakesRoot);
    if (threadIdx.x == 0) Reduction<Traits>(job, result).finish(rounded);
  }
}

}  // namespace kernelc::cuda
