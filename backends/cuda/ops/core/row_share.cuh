// One thread's share of a row of `normalize`: a run in each trip that its group of threads makes along the row.
//
// `Traits` is a TileConfig with a Norm, a Prologue, an Epilogue, and the Blocks of its scaled output.
#pragma once

#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/device/expr_layers.cuh"
#include "backends/cuda/device/row_arguments.hpp"

namespace kernelc::cuda {

template <class Traits>
class RowShare {
 public:
  using Addressing = typename Traits::Addressing;
  using Index = typename Addressing::Index;
  using Real = typename Traits::Norm::Real;
  static constexpr int N = Traits::kRun;
  // How many layers to `finish` at a time. The operands of more would take too many registers, or too much code.
  static constexpr int kFinishedLayers =
      Addressing::kIsAligned
          ? numerics::lesser(Traits::kLayers, sizeof(ExprRun<typename Traits::Epilogue, N>) < 48 ? 4 : 2)
          : 1;

  // Of `length` places from `start` on, in each row of the block that has this many blocks before it.
  KC_HD RowShare(const NormalizeArguments& job, Index blocks_before, Index start, Index length) : job_(job) {
    row_ = blocks_before * (kBlockThreads >> job.row_shift) + (threadIdx.x >> job.row_shift);
    first_ = Addressing::template numbered<kRank, 1>(row_, job.sizes, job.by_rows);
    first_.at[kRank - 1] = start + (threadIdx.x & (group() - 1)) * N;
    step_ = N << job.row_shift;
    // Or the compiler would work these out again for each pass, to save their registers.
    if constexpr (Addressing::kIsAligned) asm volatile("" : "+r"(first_.at[kRank - 1]), "+r"(step_));
    end_ = exists() ? start + length : 0;
    trips_ = ((length - 1) / N >> job.row_shift) + 1;
  }

  KC_HD int group() const { return 1 << job_.row_shift; }
  KC_HD Index row() const { return row_; }
  KC_HD bool exists() const { return row_ < static_cast<Index>(job_.rows); }
  KC_HD Index trips() const { return trips_; }

  KC_HD Spot<Traits::kRank, Addressing> spot(Index trip) const {
    auto first = first_;
    first.at[kRank - 1] += trip * step_;
    // Or the compiler would hold each tensor's 64-bit addresses for every layer from trip to trip.
    if constexpr (!Addressing::kIsAligned) asm("" : "+l"(first.at[kRank - 1]));
    return {first, Addressing::template count<N>(first.at[kRank - 1], end_)};
  }

  // add(total, run, count), or `total` if the trip's run is empty. Choosing afterwards takes no branch.
  template <class Total, class Add>
  KC_HD Total with_run(const Total& total, Index trip, const Real (&run)[N], const Add& add) const {
    const int count = spot(trip).count;
    const Total more = add(total, run, Addressing::template filled<N>(count));
    return count > 0 ? more : total;
  }

  // What the prologue yields in the trips from `trip` on. Its stores may be in place, so they must wait for the
  // last pass that reads those places.
  template <int Layers>
  KC_HD void load(Index trip, Real (&values)[Layers][N], bool stores) const {
    ExprRun<typename Traits::Prologue, N> runs[Layers];
    const auto spot_of = [&](int layer) { return spot(trip + layer); };
    load_layers<Addressing>(runs, job_.prologue, spot_of);
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) runs[layer].compute(job_.prologue, values[layer]);
    if (stores) store_layers<Addressing>(runs, job_.prologue, spot_of);
  }

  // Hands result(x) to the epilogue for each of the values. The whole warp must call it.
  template <int Layers, class Result>
  KC_HD void finish(Index trip, const Real (&values)[Layers][N], const Result& result) const {
    const auto spot_of = [&](int layer) { return spot(trip + layer); };
    ExprRun<typename Traits::Epilogue, N> runs[Layers];
    load_layers<Addressing>(runs, job_.epilogue, spot_of);
    float yielded[Layers][N];
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) {
      Real handed[N];
#pragma unroll
      for (int i = 0; i < N; ++i) handed[i] = result(values[layer][i]);
      runs[layer].compute(job_.epilogue, handed);
#pragma unroll
      for (int i = 0; i < N; ++i) yielded[layer][i] = static_cast<float>(handed[i]);
    }
    store_layers<Addressing>(runs, job_.epilogue, spot_of);
    if constexpr (Traits::Blocks::kBlock > 0) {
      Run<typename Traits::Blocks::Data, N> data[Layers];
      Traits::Blocks::template scale_runs<Addressing>(yielded, spot_of, job_.out.scales, data);
      store_layers<Addressing>(data, job_.out.data, spot_of);
    }
  }

 private:
  static constexpr int kRank = Traits::kRank;

  const NormalizeArguments& job_;
  Index row_;
  Index end_;
  Index trips_;
  uint32_t step_;
  typename Addressing::template Place<kRank> first_;
};

// The values of a share of up to NormalizeArguments::kHeldBytes. If the layers of the Traits cover that, they stay
// in registers. Otherwise the loops are rolled, which keeps the code small, and they stay in shared memory.
template <class Traits>
class HeldShare {
 public:
  using Real = typename RowShare<Traits>::Real;

  KC_HD explicit HeldShare(const RowShare<Traits>& share) : share_(share) {
    each_trip<kLayers>([&](int trip) {
      share_.load(trip, values_, true);
#pragma unroll
      for (int layer = 0; layer < kLayers; ++layer) keep(trip + layer, values_[layer]);
    });
  }

  // total = add(total, run, count) for each run that is not empty.
  template <class Add>
  KC_HD Real fold(Real total, const Add& add) const {
    each_trip<1>([&](int trip) {
      Real run[N];
      fetch(trip, run);
      total = share_.with_run(total, trip, run, add);
    });
    return total;
  }

  template <class Map>
  KC_HD void replace(const Map& map) {
    each_trip<1>([&](int trip) {
      Real run[N];
      fetch(trip, run);
#pragma unroll
      for (Real& value : run) value = map(value);
      keep(trip, run);
    });
  }

  template <class Result>
  KC_HD void finish(const Result& result) const {
    constexpr int kFinished = RowShare<Traits>::kFinishedLayers;
    each_trip<kFinished>([&](int trip) {
      Real runs[kFinished][N];
#pragma unroll
      for (int layer = 0; layer < kFinished; ++layer) fetch(trip + layer, runs[layer]);
      share_.finish(trip, runs, result);
    });
  }

 private:
  static constexpr int N = Traits::kRun;
  static constexpr int kLayers = Traits::kLayers;
  static constexpr int kRunBytes = N * sizeof(Real);
  static constexpr int kTrips = NormalizeArguments::kHeldBytes / kRunBytes;
  static constexpr int kRunVectors = kRunBytes / sizeof(uint4);
  static constexpr bool kIsInRegisters = kLayers == kTrips;

  template <int Step, class Visit>
  KC_HD void each_trip(const Visit& visit) const {
    constexpr int kUnrolled = kIsInRegisters ? kTrips : 1;
    const int trips = kIsInRegisters ? kTrips : static_cast<int>(share_.trips());
#pragma unroll kUnrolled
    for (int trip = 0; trip < trips; trip += Step) visit(trip);
  }

  KC_HD static uint4& in_shared_memory(int trip, int vector) {
    __shared__ uint4 all[kTrips][kRunVectors][kBlockThreads];
    return all[trip][vector][threadIdx.x];
  }

  KC_HD void keep(int trip, const Real (&run)[N]) {
    if constexpr (kIsInRegisters) {
#pragma unroll
      for (int i = 0; i < N; ++i) values_[trip][i] = run[i];
    } else {
#pragma unroll
      for (int i = 0; i < kRunVectors; ++i) {
        uint4 vector;
        memcpy(&vector, run + i * (N / kRunVectors), sizeof vector);
        in_shared_memory(trip, i) = vector;
      }
    }
  }

  KC_HD void fetch(int trip, Real (&run)[N]) const {
    if constexpr (kIsInRegisters) {
#pragma unroll
      for (int i = 0; i < N; ++i) run[i] = values_[trip][i];
    } else {
#pragma unroll
      for (int i = 0; i < kRunVectors; ++i) {
        const uint4 vector = in_shared_memory(trip, i);
        memcpy(run + i * (N / kRunVectors), &vector, sizeof vector);
      }
    }
  }

  const RowShare<Traits>& share_;
  Real values_[kLayers][N] = {};
};

}  // namespace kernelc::cuda
