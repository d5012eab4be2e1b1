// The arguments of the dense solves' leaves, and the sizes that host and kernels must agree on.
#pragma once

#include "backends/cuda/device/arguments.hpp"
#include "backends/cuda/device/block_team.hpp"

namespace kernelc::cuda {

// A batch of matrices of any element. Pivots have one column, and statuses one entry.
struct LeafOperand {
  void* data;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;
};

// Where a factorisation says which pivot failed.
struct LeafStatus {
  LeafOperand status;
  int64_t first;
  uint64_t* counter;  // may be null
};

// A factorisation takes a strip of columns at a time. A block keeps one row of it for each thread in shared memory.
struct StripShape {
  // It is odd, so that neither a row nor a column has a bank conflict.
  static constexpr int kPitch = kBlockThreads + 1;

  KC_HD static constexpr int columns(int entry_bytes) { return entry_bytes > 8 ? 16 : 32; }
  KC_HD static constexpr int shared_bytes(int entry_bytes) { return columns(entry_bytes) * kPitch * entry_bytes; }
  // Of a message that holds one row, or one candidate for the pivot.
  static constexpr int kRowWords = 64;
  static constexpr int kCandidateWords = 2;
  // Each block of a team sends a candidate and its row, and one of them the diagonal's row.
  KC_HD static constexpr int64_t message_words(int64_t blocks) {
    return blocks * (kCandidateWords + kRowWords) + kRowWords;
  }
};

struct LuPanelArguments {
  Extent extent;
  LeafOperand a;
  LeafOperand pivots;
  LeafStatus status;
  TeamArguments teams;
};

struct CholeskyBlockArguments {
  Extent extent;
  LeafOperand a;
  LeafStatus status;
  bool zero_upper;
};

// A lane takes one column of x, and a warp a few of its rows.
struct SubstitutionShape {
  static constexpr int kWarps = kBlockThreads / kWarpThreads;
  static constexpr int kColumns = kWarpThreads;
  static constexpr int kPitch = kColumns + 1;

  KC_HD static constexpr int warp_rows(int entry_bytes) { return entry_bytes > 8 ? 8 : 16; }
  // A square of the triangle for each warp, each warp's rows of x, and as many earlier ones.
  KC_HD static constexpr int shared_bytes(int entry_bytes) {
    const int rows = warp_rows(entry_bytes);
    return (kWarps * rows + (kWarps + 1) * kPitch) * rows * entry_bytes;
  }
};

// The triangle is a lower one.
struct TriangularBlockArguments {
  Extent extent;  // x's
  LeafOperand a;
  LeafOperand x;
  bool conj;
  bool unit_diagonal;
};

struct SwapRowsArguments {
  static constexpr int kWarpColumns = 8;

  // A warp takes each. There is one even without columns, which checks the pivots.
  KC_HD int64_t shares() const { return numerics::greater<int64_t>(divide_up(extent.n, kWarpColumns), 1); }

  Extent extent;
  LeafOperand x;
  LeafOperand pivots;
  int first;
  int swaps;
  bool backward;
  uint64_t* bad_index;
};

}  // namespace kernelc::cuda
