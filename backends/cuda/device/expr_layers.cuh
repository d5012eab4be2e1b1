// Moves several runs of one thread, its layers, together, so that all their loads are in flight at once.
// spot(layer) gives a Spot. If a layer's run exists, so do those before it, so under AlignedAddressing one test
// spares nearly all threads a test for each access.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"

namespace kernelc::cuda {

template <class Addressing, class F, int N, int Layers, class SpotOf>
KC_HD void load_layers(ExprRun<F, N> (&runs)[Layers], const ExprArguments& arguments, const SpotOf& spot) {
  if constexpr (Addressing::kIsAligned) {
    const auto each_load = [&](const auto& visit) {
#pragma unroll
      for (int layer = 0; layer < Layers; ++layer)
        F::each_load(runs[layer].values,
                     [&](int slot, auto& run) { visit(run, arguments.tensors[slot], spot(layer)); });
    };
    bool is_plain = spot(Layers - 1).count > 0;
    F::each_load(runs[0].values,
                 [&](int slot, auto& run) { is_plain &= !run.is_broadcast(arguments.tensors[slot]); });
    if (is_plain) {
      each_load([](auto& run, const Strided& tensor, const auto& at) { run.load_whole(tensor, at.first); });
    } else {
      each_load([](auto& run, const Strided& tensor, const auto& at) {
        run.load_unless_broadcast(tensor, at.first, at.count);
      });
      each_load(
          [](auto& run, const Strided& tensor, const auto& at) { run.load_broadcast(tensor, at.first, at.count); });
    }
  } else {
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) runs[layer].load(arguments, spot(layer).first, spot(layer).count);
  }
}

// Calls store(layer, first, count) for each.
template <class Addressing, int N, int Layers, class SpotOf, class Store>
KC_HD void store_layers(const SpotOf& spot, const Store& store) {
  if (Addressing::kIsAligned && Layers > 1 && spot(Layers - 1).count > 0) {
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) store(layer, spot(layer).first, N);
  } else {
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) store(layer, spot(layer).first, spot(layer).count);
  }
}

template <class Addressing, class F, int N, int Layers, class SpotOf>
KC_HD void store_layers(ExprRun<F, N> (&runs)[Layers], const ExprArguments& arguments, const SpotOf& spot) {
  store_layers<Addressing, N, Layers>(
      spot, [&](int layer, const auto& first, int count) { runs[layer].store(arguments, first, count); });
}

template <class Addressing, class T, int N, int Layers, class SpotOf>
KC_HD void store_layers(const Run<T, N> (&runs)[Layers], const Strided& tensor, const SpotOf& spot) {
  store_layers<Addressing, N, Layers>(
      spot, [&](int layer, const auto& first, int count) { runs[layer].store(tensor, first, count); });
}

}  // namespace kernelc::cuda
