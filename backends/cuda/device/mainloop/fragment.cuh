// The form in which every main loop hands its sums to an epilogue.
//
// An epilogue knows nothing of the loop. A whole warp calls it as epilogue(row, column, fragment), with the place
// in the tile of the fragment's corner. That corner is inside the matrix; the rest is the epilogue's to check.
#pragma once

#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

// A thread's share of 16 rows by `Blocks` blocks of 8 columns, as mma.sync, wgmma and tcgen05.ld all lay it out.
template <class Sum, int Blocks>
struct SumFragment {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 8 * Blocks;
  static constexpr int kInRow = 2 * Blocks;

  Sum blocks[Blocks][4];

  // A thread has kInRow sums in each half of the rows.
  KC_HD Sum at(int half, int i) const { return blocks[i / 2][2 * half + i % 2]; }
  KC_HD static int row(int half) { return 8 * half + lane_index() / 4; }
  KC_HD static int column(int i) { return i / 2 * 8 + lane_index() % 4 * 2 + i % 2; }

  KC_HD void add(const SumFragment& other) {
#pragma unroll
    for (int i = 0; i < 4 * Blocks; ++i) blocks[i / 4][i % 4] += other.blocks[i / 4][i % 4];
  }
};

// Hands over fragments that lie side by side: all at once if the epilogue takes an array, and else one by one.
// `columns` of the tile lie inside the matrix.
template <class Epilogue, class Fragment, int Count>
KC_HD void hand_over(const Epilogue& epilogue, int row, int column, int columns,
                     const Fragment (&fragments)[Count]) {
  if constexpr (requires { epilogue.take_all(row, column, fragments); }) {
    epilogue.take_all(row, column, fragments);
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i, column += Fragment::kColumns) {
      if (column < columns) epilogue(row, column, fragments[i]);
    }
  }
}

// A choice that is made at run time and compiled for, such as an operand's orientation.
template <bool Value>
struct Chosen {
  static constexpr bool kValue = Value;
};

// Calls visit(Chosen<a>, Chosen<b>). Unless `Possible`, both are false.
template <bool Possible, class Visit>
KC_HD void with_orientations(bool a, bool b, const Visit& visit) {
  if constexpr (Possible) {
    if (a && b) return visit(Chosen<true>{}, Chosen<true>{});
    if (a) return visit(Chosen<true>{}, Chosen<false>{});
    if (b) return visit(Chosen<false>{}, Chosen<true>{});
  }
  visit(Chosen<false>{}, Chosen<false>{});
}

// For inline assembly that takes a whole fragment of 8 blocks.
#define KC_BLOCK_OPERANDS(constraint, x) \
  constraint((x)[0]), constraint((x)[1]), constraint((x)[2]), constraint((x)[3])
#define KC_HALF_FRAGMENT_OPERANDS(constraint, x)                                              \
  KC_BLOCK_OPERANDS(constraint, (x).blocks[0]), KC_BLOCK_OPERANDS(constraint, (x).blocks[1]), \
      KC_BLOCK_OPERANDS(constraint, (x).blocks[2]), KC_BLOCK_OPERANDS(constraint, (x).blocks[3])
#define KC_FRAGMENT_OPERANDS(constraint, x)                                                       \
  KC_HALF_FRAGMENT_OPERANDS(constraint, x), KC_BLOCK_OPERANDS(constraint, (x).blocks[4]),         \
      KC_BLOCK_OPERANDS(constraint, (x).blocks[5]), KC_BLOCK_OPERANDS(constraint, (x).blocks[6]), \
      KC_BLOCK_OPERANDS(constraint, (x).blocks[7])
#define KC_FIRST_16_OPERANDS "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define KC_FIRST_32_OPERANDS \
  KC_FIRST_16_OPERANDS ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"

}  // namespace kernelc::cuda
