// The op `swap_rows`. A task takes some columns through all the swaps. It waits on memory, so it prefetches.
#include <algorithm>
#include <array>
#include <span>

#include "backends/cpu/ops/linear/solve/leaves.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kLineBytes = 64;

// The offsets of two rows, in bytes.
struct Swap {
  int64_t row;
  int64_t pivot;
};

template <size_t Bytes>
[[gnu::always_inline]] inline void swap_bytes(char* first, char* second) {
  std::array<char, Bytes> one;
  std::array<char, Bytes> other;
  std::memcpy(one.data(), first, Bytes);
  std::memcpy(other.data(), second, Bytes);
  std::memcpy(first, other.data(), Bytes);
  std::memcpy(second, one.data(), Bytes);
}

template <size_t Bytes>
void swap_along_rows(const LeafMatrix& x, std::span<const Swap> swaps) {
  constexpr size_t kSwapsAhead = 2;
  constexpr int64_t kInLine = kLineBytes / Bytes;
  const int64_t stride = x.column_stride;
  const int64_t whole = stride == Bytes ? round_down(x.columns, kInLine) : 0;
  for (size_t i = 0; i < swaps.size(); ++i) {
    const Swap ahead = swaps[std::min(i + kSwapsAhead, swaps.size() - 1)];
    const Swap swap = swaps[i];
    for (char* line = x.data; line < x.data + whole * Bytes; line += kLineBytes) {
      __builtin_prefetch(line + ahead.row);
      __builtin_prefetch(line + ahead.pivot);
      swap_bytes<kLineBytes>(line + swap.row, line + swap.pivot);
    }
    for (int64_t j = whole; j < x.columns; ++j) swap_bytes<Bytes>(x.at(0, j) + swap.row, x.at(0, j) + swap.pivot);
  }
}

template <size_t Bytes>
void swap_along_columns(const LeafMatrix& x, std::span<const Swap> swaps) {
  Swap span{swaps[0].row, swaps[0].row};
  for (const Swap& swap : swaps)
    span = {std::min({span.row, swap.row, swap.pivot}), std::max({span.pivot, swap.row, swap.pivot})};
  // Where most lines are touched, memory serves them faster in their order.
  const int64_t step = (span.pivot - span.row) / std::ssize(swaps);
  for (int64_t j = 0; j < x.columns; ++j) {
    char* const column = x.at(0, j);
    const char* const next = x.at(0, lesser(j + 1, x.columns - 1));
    if (step <= kLineBytes) {
      const char* ahead = next + span.row;
      for (const Swap& swap : swaps) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += step;
        swap_bytes<Bytes>(column + swap.row, column + swap.pivot);
      }
    } else {
      for (const Swap& swap : swaps) {
        __builtin_prefetch(next + swap.row, 0, 2);
        __builtin_prefetch(next + swap.pivot, 0, 2);
        swap_bytes<Bytes>(column + swap.row, column + swap.pivot);
      }
    }
  }
}

template <size_t Bytes>
void swap_all(const LeafMatrix& x, std::span<const Swap> swaps) {
  if (swaps.empty() || x.columns == 0) return;
  (x.rows_are_closer() ? swap_along_columns<Bytes> : swap_along_rows<Bytes>)(x, swaps);
}

class SwapRows : public OperationOf<backends::SwapRowsOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    constexpr int64_t kColumnUnit = 16;
    const auto [batch, swaps, m, columns] = launch.sizes;
    if (batch == 0 || swaps == 0) return;
    const Team team = team_for(launch);
    const int64_t width = even_block(columns, divide_up(team.size(), batch), kColumnUnit);
    // Pivots are checked even if there are no columns.
    const int64_t shares = greater<int64_t>(divide_up(columns, width), 1);
    const int bytes = element_bytes(op_.types.x.element);
    const auto swap = bytes == 4 ? swap_all<4> : (bytes == 8 ? swap_all<8> : swap_all<16>);
    team.run(launch, batch * shares, [&](int64_t task, char* scratch) {
      const LeafMatrix x = leaf_matrix(launch.x, task / shares);
      const std::span<const Swap> list = list_swaps(launch, task / shares, x.row_stride, scratch);
      swap(x.block(0, task % shares * width, x.rows, width), list);
    });
  }

 private:
  Team team_for(const Launch& launch) const {
    constexpr double kCyclesOfASwap = 6;
    const auto [batch, swaps, m, columns] = launch.sizes;
    return {machine_, static_cast<double>(batch * swaps * columns) * kCyclesOfASwap, swaps * int64_t{sizeof(Swap)}};
  }

  // Those that move anything, in their order.
  std::span<const Swap> list_swaps(const Launch& launch, int64_t matrix, int64_t stride, char* scratch) const {
    auto* const list = reinterpret_cast<Swap*>(scratch);
    const int64_t swaps = launch.sizes.swaps;
    size_t count = 0;
    for (int64_t turn = 0; turn < swaps; ++turn) {
      const int64_t i = op_.backward ? swaps - 1 - turn : turn;
      const int64_t pivot = pivot_of(launch.pivots, matrix, i);
      if (pivot < 0 || pivot >= launch.sizes.m) {
        note_fault(launch, KC_COUNTER_BAD_INDEX, matrix * swaps + i);
      } else if (pivot != launch.first + i) {
        list[count++] = {(launch.first + i) * stride, pivot * stride};
      }
    }
    return {list, count};
  }
};

}  // namespace

std::unique_ptr<Operation> make_swap_rows(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<SwapRows>(machine, op);
}

}  // namespace kernelc::cpu
