// Reductions of what a prologue yields. Sums are merged in a fixed order, so results are the same from run to run.
//
// A Recipe has Real, Prologue, Epilogue; kKept and kReduced, the numbers of axes; kRun and kLayers, the length and
// the number of the runs that a thread loads at a time; and either Tally, or for exact sums kTerms and kTakesRoot.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/exact_sum.cuh"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cuda {

enum class ExactTerm { kValue, kSquare, kProduct };

template <class Recipe>
class Reduction {
 public:
  using Real = typename Recipe::Real;
  static constexpr int kRun = Recipe::kRun;
  using TermPlace = Place<Recipe::kKept + Recipe::kReduced>;

  KC_HD Reduction(const ReduceArguments& job, int64_t result)
      : job_(job), result_(backends::place_numbered<kResultRank, 0>(result, job.kept)) {}

  // Calls visit(place, terms, count) for the runs of a part that begin with `start` and are `step` apart.
  template <class Visit>
  KC_HD void for_each_run(int part, int start, int step, const Visit& visit) const {
    const int64_t end = numerics::lesser((part + 1) * job_.part_runs, job_.runs);
#pragma unroll 1
    for (int64_t first = part * job_.part_runs + start; first < end; first += int64_t{step} * Recipe::kLayers) {
      FormulaRun<typename Recipe::Prologue, kRun> runs[Recipe::kLayers];
      TermPlace places[Recipe::kLayers];
      int counts[Recipe::kLayers];
#pragma unroll
      for (int layer = 0; layer < Recipe::kLayers; ++layer) {
        const int64_t run = first + int64_t{layer} * step;
        places[layer] = place_of(run < end ? run : first);
        const int64_t left = job_.reduced[kColumnAxis] - places[layer].at[Recipe::kKept + Recipe::kReduced - 1];
        counts[layer] = run < end ? static_cast<int>(numerics::lesser<int64_t>(left, kRun)) : 0;
        runs[layer].load(job_.prologue, places[layer], counts[layer]);
      }
#pragma unroll
      for (int layer = 0; layer < Recipe::kLayers; ++layer) {
        Real terms[kRun] = {};
        runs[layer].compute(job_.prologue, terms);
        runs[layer].store(job_.prologue, places[layer], counts[layer]);
        visit(places[layer], terms, counts[layer]);
      }
    }
  }

  KC_HD void finish(Real value) const {
    Real handed[] = {value};
    evaluate<typename Recipe::Epilogue>(job_.epilogue, result_, 1, handed);
  }

 private:
  static constexpr int kResultRank = numerics::greater(Recipe::kKept, 1);

  KC_HD TermPlace place_of(int64_t run) const {
    const int64_t line = Recipe::kReduced == 1 || run < job_.line_runs ? 0 : run / job_.line_runs;
    auto along = backends::place_numbered<Recipe::kReduced, 1>(line, job_.reduced);
    along.at[Recipe::kReduced - 1] = (run - line * job_.line_runs) * kRun;
    TermPlace place;
#pragma unroll
    for (int axis = 0; axis < Recipe::kKept + Recipe::kReduced; ++axis)
      place.at[axis] = axis < Recipe::kKept ? result_.at[axis] : along.at[axis - Recipe::kKept];
    return place;
  }

  const ReduceArguments& job_;
  Place<kResultRank> result_;
};

// gather(reduction, result, part, start, tally) adds one thread's share.
template <class Recipe, class Gather>
KC_HD void reduce_in_groups(const ReduceArguments& job, const Gather& gather) {
  using Tally = typename Recipe::Tally;
  const int width = kBlockThreads / job.depth;
  const int thread = static_cast<int>(threadIdx.x);
  const int start = job.is_across ? thread / width : thread % job.depth;
  for (int64_t item = blockIdx.x; item < divide_up(job.results, width) * job.parts; item += gridDim.x) {
    const auto part = static_cast<int>(item % job.parts);
    const int64_t result = item / job.parts * width + (job.is_across ? thread % width : thread / job.depth);
    const Reduction<Recipe> reduction(job, result);
    Tally tally;
    if (result < job.results) gather(reduction, result, part, start, tally);
    if (job.depth > 1) tally = merge_in_groups(tally, job.depth, job.is_across ? width : 1);
    if (start != 0 || result >= job.results) continue;
    if (job.parts == 1) {
      reduction.finish(tally.result());
    } else {
      static_cast<Tally*>(job.partials)[part * job.results + result] = tally;
    }
  }
}

template <class Recipe>
__global__ void __launch_bounds__(kBlockThreads, 1) reduce(const __grid_constant__ ReduceArguments job) {
  reduce_in_groups<Recipe>(job, [&](const Reduction<Recipe>& reduction, int64_t, int part, int start, auto& tally) {
    reduction.for_each_run(part, start, job.depth, [&](const auto& /*place*/, const auto& terms, int count) {
#pragma unroll
      for (int i = 0; i < Recipe::kRun; ++i) {
        if (i < count) tally.add(terms[i]);
      }
    });
  });
}

// Here the runs are the parts that the first kernel left.
template <class Recipe>
__global__ void __launch_bounds__(kBlockThreads, 1) merge_tallies(const __grid_constant__ ReduceArguments job) {
  reduce_in_groups<Recipe>(job, [&](const Reduction<Recipe>&, int64_t result, int, int start, auto& tally) {
#pragma unroll 4
    for (int64_t part = start; part < job.runs; part += job.depth)
      tally.merge(static_cast<const typename Recipe::Tally*>(job.partials)[part * job.results + result]);
  });
}

// A warp takes a part of a result.
template <class Recipe>
__global__ void __launch_bounds__(kBlockThreads, 1) reduce_exactly(const __grid_constant__ ReduceArguments job) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ LongAccumulator of_warps[kWarps];
  LongAccumulator& total = of_warps[warp_index()];
  for (int64_t item = int64_t{blockIdx.x} * kWarps + warp_index(); item < job.results * job.parts;
       item += int64_t{gridDim.x} * kWarps) {
    const Reduction<Recipe> reduction(job, item / job.parts);
    __syncwarp();
    clear(total, lane_index(), kWarpThreads);
    __syncwarp();
    ExactTerms<Recipe::kTerms != ExactTerm::kValue> sum(total);
    reduction.for_each_run(static_cast<int>(item % job.parts), lane_index(), kWarpThreads,
                           [&](const auto& place, const auto& terms, int count) {
                             Run<double, Recipe::kRun> factors;
                             if constexpr (Recipe::kTerms == ExactTerm::kProduct)
                               factors.load(job.factor, place, count);
#pragma unroll
                             for (int i = 0; i < Recipe::kRun; ++i) {
                               if (i >= count) break;
                               sum.add(terms[i], Recipe::kTerms == ExactTerm::kProduct  ? factors[i]
                                                 : Recipe::kTerms == ExactTerm::kSquare ? terms[i]
                                                                                        : 1.0);
                             }
                           });
    sum.finish();
    __syncwarp();
    if (job.parts == 1) {
      const double rounded = round_by_warp(total, Recipe::kTakesRoot);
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

template <class Recipe>
__global__ void __launch_bounds__(kWarpThreads) round_exact_sums(const __grid_constant__ ReduceArguments job) {
  for (int64_t result = blockIdx.x; result < job.results; result += gridDim.x) {
    const double rounded =
        round_by_warp(static_cast<const LongAccumulator*>(job.partials)[result], Recipe::kTakesRoot);
    if (threadIdx.x == 0) Reduction<Recipe>(job, result).finish(rounded);
  }
}

}  // namespace kernelc::cuda
