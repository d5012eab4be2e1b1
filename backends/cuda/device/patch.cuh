// One thread's runs in a patch of a Patching. `TileConfig` has kRank, kRun (the length of a run) and kLayers (how
// many a thread loads before it waits for any). The whole block must make every call.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/row_arguments.hpp"

namespace kernelc::cuda {

// Trades runs down the columns of a layer for runs along its rows, or back. Shared memory holds the former in the
// order of their threads, swizzled so that those which a warp reads across lie in different banks.
class Transposer {
 public:
  KC_HD explicit Transposer(int row_shift) : row_shift_(row_shift) {}

  template <class T, int N>
  KC_HD void to_rows(Run<T, N>& run) const {
    __syncthreads();
    run.store_aligned(column_run<T, N>(threadIdx.x));
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) run.set(i, *element<T, N>(i));
  }

  template <class T, int N>
  KC_HD void to_columns(Run<T, N>& run) const {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) *element<T, N>(i) = run[i];
    __syncthreads();
    run.load_aligned(column_run<T, N>(threadIdx.x));
  }

 private:
  static constexpr int kBlockShift = 8;
  static_assert(kBlockThreads == 1 << kBlockShift);

  template <int Bytes>
  KC_HD static void* memory() {
    __shared__ uint4 stage[size_t{kBlockThreads} * Bytes / sizeof(uint4)];
    return stage;
  }

  template <class T, int N>
  KC_HD T* column_run(uint32_t number) const {
    return static_cast<T*>(memory<N * sizeof(T)>()) + (number ^ (number >> (kBlockShift - row_shift_) & 7)) * N;
  }

  template <class T, int N>
  KC_HD T* element(int i) const {
    const uint32_t row = threadIdx.x >> row_shift_;
    const uint32_t column = (threadIdx.x - (row << row_shift_)) * N + i;
    return column_run<T, N>((column * (kBlockThreads / N) >> row_shift_) + row / N) + row % N;
  }

  int row_shift_;
};

template <class TileConfig>
class Patch {
 public:
  static constexpr int kRank = TileConfig::kRank;
  static constexpr int N = TileConfig::kRun;

  KC_HD Patch(const Patching& patching, uint64_t number) : patching_(patching) {
    const uint64_t strip = quotient(number, patching.across);
    const uint64_t plane = kRank == 2 ? 0 : quotient(strip, patching.down);
    origin_ = backends::place_numbered<kRank, 2>(plane, patching.sizes);
    origin_.at[kRank - 2] = static_cast<int64_t>(strip - plane * patching.down) * patching.rows;
    origin_.at[kRank - 1] = static_cast<int64_t>(number - strip * patching.across) * patching.columns;
    rows_ = clamped_count<kFar>(patching.sizes[kRowAxis] - origin_.at[kRank - 2]);
    columns_ = clamped_count<kFar>(patching.sizes[kColumnAxis] - origin_.at[kRank - 1]);
  }

  KC_HD const Place<kRank>& origin() const { return origin_; }

  KC_HD Spot<kRank> spot(int layer) const {
    const Lane lane = lane_of(layer, false);
    Spot<kRank> spot{origin_, lane.count};
    spot.first.at[kRank - 2] += lane.row;
    spot.first.at[kRank - 1] += lane.column;
    return spot;
  }

  // What is loaded must be settled before it is used.
  template <class T>
  KC_HD void load(Run<T, N>& run, const Strided& tensor, int layer) const {
    const Lane lane = lane_of(layer, transposes(tensor));
    run.load(address<T>(tensor, lane), transposes(tensor) ? 1 : tensor.strides[kColumnAxis], lane.count);
  }

  template <class T>
  KC_HD void settle(Run<T, N>& run, const Strided& tensor) const {
    if (transposes(tensor)) Transposer(patching_.row_shift).to_rows(run);
  }

  KC_HD void load(IndexRun& run, const Strided& index, int layer) const { run.load(index, spot(layer).first, N); }
  KC_HD void settle(IndexRun& /*run*/, const Strided& /*index*/) const {}

  template <class T>
  KC_HD void store(Run<T, N> run, const Strided& tensor, int layer) const {
    if (transposes(tensor)) Transposer(patching_.row_shift).to_columns(run);
    const Lane lane = lane_of(layer, transposes(tensor));
    run.store(address<T>(tensor, lane), transposes(tensor) ? 1 : tensor.strides[kColumnAxis], lane.count);
  }

  template <class T>
  KC_HD void store(const Run<T, N> (&runs)[TileConfig::kLayers], const Strided& tensor, int first_layer) const {
#pragma unroll
    for (int i = 0; i < TileConfig::kLayers; ++i) store(runs[i], tensor, first_layer + i);
  }

  // Evaluates F on kLayers layers from that one on.
  template <class F>
  KC_HD void evaluate(const ExprArguments& arguments, int first_layer, bool stores,
                      float (&yielded)[TileConfig::kLayers][N]) const {
    ExprRun<F, N> runs[TileConfig::kLayers];
#pragma unroll
    for (int i = 0; i < TileConfig::kLayers; ++i)
      F::each_load(runs[i].values,
                   [&](int slot, auto& run) { load(run, arguments.tensors[slot], first_layer + i); });
    const auto settle_layer = [&](int i) {
      F::each_load(runs[i].values, [&](int slot, auto& run) { settle(run, arguments.tensors[slot]); });
    };
    // Indexed loads may need the others' values. Those of all layers start before the first layer is computed.
    if constexpr (F::kIsIndexed) {
#pragma unroll
      for (int i = 0; i < TileConfig::kLayers; ++i) {
        settle_layer(i);
        F::load_indexed(arguments, runs[i].values, spot(first_layer + i).first, spot(first_layer + i).count);
      }
    }
#pragma unroll
    for (int i = 0; i < TileConfig::kLayers; ++i) {
      if constexpr (!F::kIsIndexed) settle_layer(i);
      runs[i].compute(arguments, yielded[i]);
      if (stores) {
        F::each_store(runs[i].values,
                      [&](int slot, const auto& run) { store(run, arguments.tensors[slot], first_layer + i); });
        if constexpr (F::kIsIndexed)
          F::store_indexed(arguments, runs[i].values, spot(first_layer + i).first, spot(first_layer + i).count);
      }
    }
  }

 private:
  static constexpr int kFar = 1 << 30;

  // Within the patch.
  struct Lane {
    int row;
    int column;
    int count;
  };

  KC_HD static uint64_t quotient(uint64_t x, uint64_t divisor) { return x < divisor ? 0 : x / divisor; }

  KC_HD bool transposes(const Strided& tensor) const {
    return patching_.transposes && tensor.is_crossed_along(kRowAxis);
  }

  KC_HD Lane lane_of(int layer, bool is_transposed) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int shift = patching_.row_shift;
    int row = layer * patching_.layer_rows;
    int column = layer * patching_.layer_columns;
    if (is_transposed) {
      row += thread * N & ((kBlockThreads >> shift) - 1);
      column += (thread * N << shift) / kBlockThreads;
      return {row, column, column < columns_ ? max(min(rows_ - row, N), 0) : 0};
    }
    row += thread >> shift;
    column += (thread & ((1 << shift) - 1)) * N;
    return {row, column, row < rows_ ? max(min(columns_ - column, N), 0) : 0};
  }

  template <class T>
  KC_HD T* address(const Strided& tensor, const Lane& lane) const {
    return origin_.template in<T>(tensor) + lane.row * tensor.strides[kRowAxis] +
           lane.column * tensor.strides[kColumnAxis];
  }

  const Patching& patching_;
  Place<kRank> origin_;
  int rows_;  // from the origin to the edge of the range
  int columns_;
};

}  // namespace kernelc::cuda
