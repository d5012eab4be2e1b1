// Scans of what a prologue yields. Lines that are cut into parts take three launches: `scan` finds each part's
// total, `scan_parts` turns those into what comes before each part, and `scan` goes on from there. No block waits
// for another, and states are merged in a fixed order, so results are the same from run to run.
//
// A Traits has Term, ReductionState, Prologue and Epilogue; kRank; kExclusive and kReverse; and kLoadedLayers, the
// number of runs that a thread loads before it waits for any.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/patch.cuh"
#include "backends/cuda/ops/core/scan_arguments.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cuda {

// Moves any object between lanes: `move` is a shuffle of one word.
template <class T, class Move>
KC_HD T shuffled(T value, const Move& move) {
  uint32_t words[sizeof(T) / sizeof(uint32_t)];
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = move(word);
  memcpy(&value, words, sizeof value);
  return value;
}

// Scans the states of each group of `size` neighbouring threads, a power of two. It gives `carry` merged with the
// states before this thread's, and merges the whole group's into `carry`. The whole block must call it.
template <class State>
KC_HD State scan_group(State own, int size, State& carry) {
  if (size == 1) {
    const State before = carry;
    carry.merge(own);
    return before;
  }
  const int lanes = min(size, kWarpThreads);
  const int lane = lane_index() & (lanes - 1);
#pragma unroll
  for (int apart = 1; apart < kWarpThreads; apart *= 2) {
    if (apart >= lanes) break;
    const State earlier = shuffled(own, [=](uint32_t word) { return __shfl_up_sync(kWholeWarp, word, apart); });
    if (lane >= apart) own.merge(earlier);
  }
  State before = carry;
  if (size <= kWarpThreads) {
    carry.merge(shuffled(own, [=](uint32_t word) { return __shfl_sync(kWholeWarp, word, lanes - 1, lanes); }));
  } else {
    __shared__ alignas(State) uint8_t storage[kBlockThreads / kWarpThreads * sizeof(State)];
    auto* of_warps = reinterpret_cast<State*>(storage);
    const int warps = size / kWarpThreads;
    const int warp = static_cast<int>(threadIdx.x) / kWarpThreads;
    __syncthreads();
    if (lane == kWarpThreads - 1) of_warps[warp] = own;
    __syncthreads();
#pragma unroll 2
    for (int other = warp & -warps; other < (warp & -warps) + warps; ++other) {
      if (other == warp) before = carry;
      carry.merge(of_warps[other]);
    }
  }
  const State previous = shuffled(own, [](uint32_t word) { return __shfl_up_sync(kWholeWarp, word, 1); });
  if (lane > 0) before.merge(previous);
  return before;
}

// A tile passes through shared memory, line after line in the order of the scan. So tensors are read and written
// along whichever axis is contiguous, while each thread scans consecutive terms. The whole block makes every call.
template <class Traits>
class ScanTile {
 public:
  using Term = typename Traits::Term;
  using State = typename Traits::ReductionState;
  static constexpr int kThreadTerms = ScanArguments::kThreadBytes / sizeof(Term);
  static constexpr int kTerms = kThreadTerms * kBlockThreads;

  KC_HD ScanTile(const ScanArguments& job, int64_t first_line, int64_t number)
      : job_(job),
        first_line_(first_line),
        first_step_((Traits::kReverse ? job.tiles - 1 - number : number) << job.step_shift) {}

  KC_HD void load() const {
    each_run<typename Traits::Prologue>(job_.prologue, [&](auto& run, const Spot<kRank>& spot, int first) {
      Term terms[kRun] = {};
      run.compute(job_.prologue, terms);
      // Stores wait for the last pass, since they may be in place.
      if (!job_.only_totals) run.store(job_.prologue, spot.first, spot.count);
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        staged(first + i * run_stride()) = i < spot.count ? terms[i] : State{}.result();
    });
  }

  // `carry` is the state of this thread's line, before the tile and then after it.
  KC_HD void scan(State& carry) const {
    const int steps = 1 << job_.step_shift;
    Term* own = &staged(static_cast<int>(threadIdx.x) * kThreadTerms);
    Term terms[kThreadTerms];
#pragma unroll
    for (int i = 0; i < kThreadTerms; ++i) terms[i] = own[i];
    State state;
    if (steps >= kThreadTerms) {
#pragma unroll
      for (int i = 0; i < kThreadTerms; ++i) state.add(terms[i]);
      state = scan_group(state, steps / kThreadTerms, carry);
    }
    if (job_.only_totals) return;
#pragma unroll
    for (int i = 0; i < kThreadTerms; ++i) {
      // Lines that are shorter than a thread's share fit in one tile, and a thread takes several of them.
      if (i > 0 && (i & (steps - 1)) == 0) state = {};
      if constexpr (Traits::kExclusive) own[i] = state.result();
      state.add(terms[i]);
      if constexpr (!Traits::kExclusive) own[i] = state.result();
    }
  }

  KC_HD void store() const {
    each_run<typename Traits::Epilogue>(job_.epilogue, [&](auto& run, const Spot<kRank>& spot, int first) {
      Term results[kRun];
#pragma unroll
      for (int i = 0; i < kRun; ++i) results[i] = staged(first + i * run_stride());
      run.compute(job_.epilogue, results);
      run.store(job_.epilogue, spot.first, spot.count);
    });
  }

 private:
  static constexpr int kRank = Traits::kRank;
  static constexpr int kRun = kThreadTerms / ScanArguments::kLayers;
  static constexpr int kTermShift = sizeof(Term) == 8 ? 11 : 12;
  static_assert(kTerms == 1 << kTermShift);

  // The padding spreads a warp over the banks, whether its lanes are a run, a thread's share or some lines apart.
  KC_HD static Term& staged(int place) {
    constexpr uint32_t kBankTerms = 128 / sizeof(Term);
    constexpr uint32_t kFar = kBankTerms * kBankTerms;
    __shared__ Term tile[kTerms + kTerms / kBankTerms + kTerms / kFar];
    const auto at = static_cast<uint32_t>(place);
    return tile[at + at / kBankTerms + at / kFar];
  }

  // From one term of a run to the next, in the tile.
  KC_HD int run_stride() const { return job_.is_across ? 1 << job_.step_shift : Traits::kReverse ? -1 : 1; }

  // Gives this thread's run in a layer, and the place in the tile of its first term.
  KC_HD Spot<kRank> locate(int layer, int& in_tile) const {
    const int number = (layer * kBlockThreads + static_cast<int>(threadIdx.x)) * kRun;
    const int column_shift = job_.is_across ? kTermShift - job_.step_shift : job_.step_shift;
    const int row = number >> column_shift;
    const int column = number - (row << column_shift);
    const int line = job_.is_across ? column : row;
    const int step = job_.is_across ? row : column;
    in_tile = (line << job_.step_shift) + (Traits::kReverse ? (1 << job_.step_shift) - 1 - step : step);

    Spot<kRank> spot{backends::place_numbered<kRank, 1>(first_line_ + line, job_.sizes)};
    const int64_t last_line = spot.first.at[kRank - 2];
    const int64_t along = first_step_ + step;
    spot.first.at[kRank - 2] = job_.is_across ? along : last_line;
    spot.first.at[kRank - 1] = job_.is_across ? last_line : along;
    const bool exists = first_line_ + line < job_.lines && along < job_.sizes[kColumnAxis];
    const int64_t left = job_.is_across ? job_.last_lines - last_line : job_.sizes[kColumnAxis] - along;
    spot.count = exists ? clamped_count<kRun>(left) : 0;
    return spot;
  }

  // Calls visit(run, spot, place in the tile) for each of this thread's runs, with what F loads for it.
  template <class F, class Visit>
  KC_HD void each_run(const ExprArguments& arguments, const Visit& visit) const {
    constexpr int kLoaded = Traits::kLoadedLayers;
#pragma unroll 1
    for (int layer = 0; layer < ScanArguments::kLayers; layer += kLoaded) {
      ExprRun<F, kRun> runs[kLoaded];
      Spot<kRank> spots[kLoaded];
      int in_tile[kLoaded];
#pragma unroll
      for (int i = 0; i < kLoaded; ++i) {
        spots[i] = locate(layer + i, in_tile[i]);
        runs[i].load(arguments, spots[i].first, spots[i].count);
      }
#pragma unroll
      for (int i = 0; i < kLoaded; ++i) visit(runs[i], spots[i], in_tile[i]);
    }
  }

  const ScanArguments& job_;
  int64_t first_line_;
  int64_t first_step_;
};

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) scan(const __grid_constant__ ScanArguments job) {
  using Tile = ScanTile<Traits>;
  using State = typename Traits::ReductionState;
  await_prior_grids();
  const int own_term = static_cast<int>(threadIdx.x) * Tile::kThreadTerms;
  for (int64_t item = blockIdx.x; item < job.items; item += gridDim.x) {
    // Lines are cut only where the items are few.
    const int part = job.parts == 1 ? 0 : static_cast<int>(item) % job.parts;
    const int64_t first_line =
        (job.parts == 1 ? item : static_cast<int>(item) / job.parts) * (Tile::kTerms >> job.step_shift);
    const int64_t line = first_line + (own_term >> job.step_shift);
    const bool has_partial = job.parts > 1 && line < job.lines;
    State* partial = static_cast<State*>(job.partials) + line * job.parts + part;
    State carry;
    if (has_partial && !job.only_totals) carry = *partial;
    const int64_t end = numerics::lesser((part + 1) * job.part_tiles, job.tiles);
#pragma unroll 1
    for (int64_t number = part * job.part_tiles; number < end; ++number) {
      const Tile tile(job, first_line, number);
      tile.load();
      __syncthreads();
      tile.scan(carry);
      __syncthreads();
      // A thread reads here the very places that it writes for the next tile, so no barrier need follow.
      if (!job.only_totals) tile.store();
    }
    if (has_partial && job.only_totals && (own_term & ((1 << job.step_shift) - 1)) == 0) *partial = carry;
  }
}

// Here 2^step_shift threads share a line, and its terms are the parts' totals.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) scan_parts(const __grid_constant__ ScanArguments job) {
  using State = typename Traits::ReductionState;
  await_prior_grids();
  const int size = 1 << job.step_shift;
  for (int64_t item = blockIdx.x; item < job.items; item += gridDim.x) {
    const int64_t line = (item * kBlockThreads + threadIdx.x) >> job.step_shift;
    State* partials = static_cast<State*>(job.partials) + line * job.parts;
    State carry;
#pragma unroll 1
    for (int first = 0; first < job.parts; first += size) {
      const int part = first + static_cast<int>(threadIdx.x & (size - 1));
      const bool exists = line < job.lines && part < job.parts;
      const State before = scan_group(exists ? partials[part] : State{}, size, carry);
      if (exists) partials[part] = before;
    }
  }
}

}  // namespace kernelc::cuda
