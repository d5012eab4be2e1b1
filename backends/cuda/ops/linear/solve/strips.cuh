// A strip of columns that is being factored, and the subtraction of its terms from other columns.
//
// A strip is a SharedStrip, or where a block has more rows than threads, the LeafMatrix itself.
#pragma once

#include "backends/cuda/ops/linear/solve/leaves.cuh"

namespace kernelc::cuda {

template <class Entry>
inline constexpr int kStripColumns = StripShape::columns(sizeof(Entry));

// A warp covers this patch of a matrix at once. With 8-byte entries that is whole sectors in either orientation.
inline constexpr int kLeafPatchRows = 8;
inline constexpr int kLeafPatchColumns = kWarpThreads / kLeafPatchRows;

// As lane_index(). The compiler can't lift what depends on it out of loops, which would keep dozens of offsets in
// registers throughout a kernel.
KC_HD int pinned_lane_index() {
  int lane = 0;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

template <class Entry>
class SharedStrip {
 public:
  KC_HD Entry get(int i, int j) const { return entries_[j * StripShape::kPitch + i].value; }
  KC_HD void set(int i, int j, const Entry& x) const { entries_[j * StripShape::kPitch + i].value = x; }

 private:
  SharedEntry<Entry>* entries_ = dynamic_shared_entries<Entry>();
};

// Copies the entries (i, j) of the first `rows` rows for which is_copied(i, j). The whole block must call it.
template <class Entry, class From, class To, class IsCopied>
KC_HD void copy_strip(const From& from, const To& to, int rows, const IsCopied& is_copied) {
  constexpr int kPatches = kStripColumns<Entry> / kLeafPatchColumns;
  const int column = pinned_lane_index() / kLeafPatchRows;
#pragma unroll 1
  for (int i = threadIdx.x / kWarpThreads * kLeafPatchRows + threadIdx.x % kLeafPatchRows; i < rows;
       i += kBlockThreads / kLeafPatchColumns) {
    Entry held[kPatches];
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      const int j = column + patch * kLeafPatchColumns;
      held[patch] = is_copied(i, j) ? from.get(i, j) : Entry{};
    }
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      const int j = column + patch * kLeafPatchColumns;
      if (is_copied(i, j)) to.set(i, j, held[patch]);
    }
  }
}

// Subtracts left · right(j) from row i, for the columns j from `begin` to `end`.
template <class Strip, class Entry, class Right>
KC_HD void subtract_from_strip_row(const Strip& strip, int i, int begin, int end, const Entry& left,
                                   const Right& right) {
  // Loads can't pass stores, so several go first.
  constexpr int kTogether = sizeof(Entry) > 8 ? 4 : 8;
#pragma unroll 1
  for (int first = begin; first < end; first += kTogether) {
    Entry sums[kTogether];
#pragma unroll
    for (int j = 0; j < kTogether; ++j)
      sums[j] = first + j < end ? add_product(strip.get(i, first + j), -left, right(first + j)) : Entry{};
#pragma unroll
    for (int j = 0; j < kTogether; ++j) {
      if (first + j < end) strip.set(i, first + j, sums[j]);
    }
  }
}

// A warp's tile of a matrix product, whose terms are taken in their order.
template <class Entry>
struct StripProduct {
  static constexpr int kDown = 4;
  static constexpr int kAcross = sizeof(Entry) > 8 ? 2 : 4;
  static constexpr int kUnrolled = Entry::kParts == 1 ? 2 : 1;
  static constexpr int kRows = kDown * kLeafPatchRows;
  static constexpr int kColumns = kAcross * kLeafPatchColumns;

  // Subtracts Σ left(i, k) · right(k, j) from the entries (i, j) of the tile at (row, column) that lie within
  // `rows` and `columns`, and with `lower`, on or below the diagonal.
  template <class Left, class Right>
  KC_HD static void subtract(const LeafMatrix<Entry>& c, int row, int column, int rows, int columns, bool lower,
                             int terms, const Left& left, const Right& right) {
    int lane = pinned_lane_index();
    const auto row_of = [&](int down) { return row + lane % kLeafPatchRows + down * kLeafPatchRows; };
    const auto column_of = [&](int across) { return column + lane / kLeafPatchRows + across * kLeafPatchColumns; };
    Entry sums[kDown][kAcross] = {};
    const auto for_entries = [&](const auto& visit) {
#pragma unroll
      for (int each = 0; each < kDown * kAcross; ++each) {
        const int i = row_of(each / kAcross);
        const int j = column_of(each % kAcross);
        if (i < rows && j < columns && (!lower || j <= i)) visit(i, j, sums[each / kAcross][each % kAcross]);
      }
    };
    for_entries([&](int i, int j, Entry& sum) { sum = c.get(i, j); });
#pragma unroll kUnrolled
    for (int k = 0; k < terms; ++k) {
      Entry factors[kAcross];
#pragma unroll
      for (int across = 0; across < kAcross; ++across)
        factors[across] = right(k, numerics::lesser(column_of(across), columns - 1));
#pragma unroll
      for (int down = 0; down < kDown; ++down) {
        const Entry term = left(numerics::lesser(row_of(down), rows - 1), k);
#pragma unroll
        for (int across = 0; across < kAcross; ++across)
          sums[down][across] = add_product(sums[down][across], -term, factors[across]);
      }
    }
    lane = pinned_lane_index();
    for_entries([&](int i, int j, const Entry& sum) { c.set(i, j, sum); });
  }
};

}  // namespace kernelc::cuda
