// Evaluates a fused expression on a subtile where the tensor cores left it, so that the sums never move.
//
// A thread's 16 values are in a SumFragment's order. They are 8 *pairs* of neighbouring columns, which alternate
// between its upper and its lower row.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/epilogue/subtile.hpp"
#include "backends/cuda/device/mainloop/fragment.cuh"

namespace kernelc::cuda {

using SubtileFragment = SumFragment<float, Subtile::kColumns / 8>;

template <class T, int N>
KC_HD Chunk<2 * sizeof(T)> pair_in(const Run<T, N>& run, int pair) {
  Chunk<2 * sizeof(T)> bits;
  memcpy(&bits, reinterpret_cast<const uint8_t*>(run.words) + pair * sizeof bits, sizeof bits);
  return bits;
}

// Along a row, each tensor that F loads must be one element broadcast, or else contiguous with its pairs aligned.
// Its offsets within a subtile must fit 32 bits. F has no indices and no computed coordinates.
template <class F, bool Divides>
class SubtileExpr {
 public:
  static constexpr int kCount = Subtile::kThreadValues;
  using Values = typename F::template Values<kCount>;

  // For a warp's subtiles from `corner` on. Those of its rows that don't exist read the last that does.
  KC_HD SubtileExpr(const ExprArguments& arguments, const Place<3>& corner, int rows) : arguments_(arguments) {
    Values unused;
    F::each_load(unused, [&](int slot, auto& run) { locate(slot, run, corner, rows); });
  }

  // Loads subtiles `first` up to `end` of `all`, which starts at `column`. Columns count from the corner. Any
  // beyond `last` is a copy of that one: a register that is set only under a condition is held through the main
  // loop.
  template <int Count>
  KC_HD void load(Values (&all)[Count], int first, int end, int column, int last) const {
    const auto column_of = [&](int i) { return column + i * Subtile::kColumns; };
    F::each_load(all[0], [&](int slot, const auto& /*run*/) {
      const auto each_run = [&](const auto& visit) {
#pragma unroll
        for (int i = 0; i < Count; ++i) {
          F::each_load(all[i], [&](int own, auto& run) {
            if (own == slot && i >= first && i < end) visit(i, run);
          });
        }
      };
      if (static_cast<uint32_t>(arguments_.tensors[slot].strides[kColumnAxis]) == 0) {
        each_run([&](int /*i*/, auto& run) { broadcast(slot, run); });
      } else if (end - first > 1 && column_of(end - 1) <= last) {
        each_run([&](int i, auto& run) { load_pairs(slot, column_of(i), run); });
      } else {
        each_run([&](int i, auto& run) { load_pairs(slot, numerics::lesser(column_of(i), last), run); });
      }
    });
  }

  // Replaces each sum with what is yielded for it. Only an expression with a gate reads `gates`.
  KC_HD void compute(Values& values, float (&sums)[kCount], const float (&gates)[kCount]) const {
    float yielded[kCount];
    const auto evaluate_all = [&](const auto& handed) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        yielded[i] = static_cast<float>(F::compute(arguments_, values, i, handed(HandedPair{sums[i], gates[i]})));
      }
    };
    float least = Divides ? 1 : 0;
    if constexpr (Divides) evaluate_all([&](HandedPair pair) { return BranchlessDivision{pair, least}; });
    const bool are_right = least >= BranchlessDivision::kLeast;
    if (!are_right) evaluate_all([](HandedPair pair) { return pair; });
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = yielded[i];
  }

 private:
  template <class T>
  KC_HD void locate(int slot, const Run<T, kCount>& /*run*/, const Place<3>& corner, int rows) {
    const Strided& tensor = arguments_.tensors[slot];
    const auto stride = [&](int axis) { return static_cast<int>(tensor.strides[axis]); };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = numerics::lesser(SubtileFragment::row(half), rows - 1);
      rows_[slot][half] =
          corner.in<T>(tensor) + (row * stride(kRowAxis) + SubtileFragment::column(0) * stride(kColumnAxis));
    }
  }

  template <class T>
  KC_HD void broadcast(int slot, Run<T, kCount>& run) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) run.set(i, *static_cast<const T*>(rows_[slot][i / 2 % 2]));
  }

  template <class T>
  KC_HD void load_pairs(int slot, int column, Run<T, kCount>& run) const {
    using Pair = Chunk<2 * sizeof(T)>;
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const T* const first = static_cast<const T*>(rows_[slot][pair % 2]) + column;
      const int place = pair / 2 * 4;
      const Pair bits = reinterpret_cast<const Pair*>(first)[place];
      memcpy(reinterpret_cast<uint8_t*>(run.words) + pair * sizeof bits, &bits, sizeof bits);
    }
  }

  const ExprArguments& arguments_;
  const void* rows_[ExprArguments::kMostTensors][2];  // of the thread's first column
};

}  // namespace kernelc::cuda
