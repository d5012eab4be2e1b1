// The Patch of patch.cuh under AlignedAddressing, where no tensor is transposed or indexed.
#pragma once

#include "backends/cuda/device/expr_layers.cuh"
#include "backends/cuda/device/patch.cuh"

namespace kernelc::cuda {

template <class TileConfig>
class AlignedPatch {
 public:
  static constexpr int kRank = TileConfig::kRank;
  static constexpr int N = TileConfig::kRun;

  KC_HD AlignedPatch(const Patching& patching, uint32_t number) : patching_(patching) {
    origin_ = AlignedAddressing::numbered<kRank, 1>(number / patching.by_across, patching.sizes, patching.by_down);
    origin_.at[kRank - 2] *= patching.rows;
    origin_.at[kRank - 1] = number % patching.by_across * patching.columns;
  }

  KC_HD const AlignedPlace<kRank>& origin() const { return origin_; }

  KC_HD Spot<kRank, AlignedAddressing> spot(int layer) const {
    AlignedPlace<kRank> first = origin_;
    uint32_t& row = first.at[kRank - 2];
    uint32_t& column = first.at[kRank - 1];
    row += (threadIdx.x >> patching_.row_shift) + layer * patching_.layer_rows;
    column += (threadIdx.x & ((1U << patching_.row_shift) - 1)) * N + layer * patching_.layer_columns;
    const bool exists = (row < static_cast<uint32_t>(patching_.sizes[kRowAxis])) &
                        (column < static_cast<uint32_t>(patching_.sizes[kColumnAxis]));
    return {first, exists ? N : 0};
  }

  // Of a tensor that is not broadcast along its rows.
  template <class T>
  KC_HD void load(Run<T, N>& run, const Strided& tensor, int layer) const {
    run = {};
    if (spot(layer).count > 0) run.load_whole(tensor, spot(layer).first);
  }

  template <class T>
  KC_HD void settle(Run<T, N>& /*run*/, const Strided& /*tensor*/) const {}

  template <class T>
  KC_HD void store(const Run<T, N> (&runs)[TileConfig::kLayers], const Strided& tensor, int first_layer) const {
    store_layers<AlignedAddressing>(runs, tensor, [&](int i) { return spot(first_layer + i); });
  }

  template <class F>
  KC_HD void evaluate(const ExprArguments& arguments, int first_layer, bool stores,
                      float (&yielded)[TileConfig::kLayers][N]) const {
    const auto spot_of = [&](int i) { return spot(first_layer + i); };
    ExprRun<F, N> runs[TileConfig::kLayers];
    load_layers<AlignedAddressing>(runs, arguments, spot_of);
#pragma unroll
    for (int i = 0; i < TileConfig::kLayers; ++i) runs[i].compute(arguments, yielded[i]);
    if (stores) store_layers<AlignedAddressing>(runs, arguments, spot_of);
  }

 private:
  const Patching& patching_;
  AlignedPlace<kRank> origin_;
};

// Calls visit(patch) for each patch of this block, from the last if `backwards`.
template <class Traits, class Visit>
KC_HD void for_each_patch(const Patching& patching, const Visit& visit, bool backwards = false) {
  using Index = typename Traits::Addressing::Index;
  const auto count = static_cast<Index>(patching.count);
#pragma unroll 1
  for (Index item = blockIdx.x; item < count; item += gridDim.x) {
    const Index number = backwards ? count - 1 - item : item;
    if constexpr (Traits::Addressing::kIsAligned) {
      visit(AlignedPatch<Traits>(patching, number));
    } else {
      visit(Patch<Traits>(patching, number));
    }
  }
}

}  // namespace kernelc::cuda
