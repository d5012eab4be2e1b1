// What the dense solves' leaves share: views of their operands, and their packed copies.
#pragma once

#include <cstring>

#include "backends/common/ops/linear/solve/leaves.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/linear/solve/leaf_kernels.hpp"
#include "numerics/functions/dense_solves.hpp"

namespace kernelc::cpu {

inline LeafMatrix leaf_matrix(const kc_operand& tensor, int64_t batch) {
  const int64_t bytes = element_bytes(tensor.element);
  return {advanced(static_cast<char*>(tensor.data), batch * tensor.strides[0] * bytes),
          tensor.shape[1],
          tensor.shape[2],
          tensor.strides[1] * bytes,
          tensor.strides[2] * bytes,
          element_alignment(tensor.element)};
}

// `failed` is the launch's first pivot that failed, counted from 1, or else 0.
template <class Launch>
void report_status(const Launch& launch, int64_t batch, int64_t failed) {
  int32_t& status = static_cast<int32_t*>(launch.status.data)[batch * launch.status.strides[0]];
  if (numerics::update_solve_status(status, launch.first, failed)) note_fault(launch, KC_COUNTER_BAD_INDEX, status);
}

inline int32_t& pivot_of(const kc_operand& pivots, int64_t batch, int64_t place) {
  return static_cast<int32_t*>(pivots.data)[batch * pivots.strides[0] + place * pivots.strides[1]];
}

// The layouts of one element type's packed copies. Every size is a whole number of cache lines.
class LeafPacking {
 public:
  LeafPacking(const Machine& machine, kc_element element) : kernels(leaf_kernels(machine).of(element)) {}

  int64_t factor_bytes(int64_t results, int64_t terms) const {
    return round_up(round_up(results, kLeafStrip) * terms * entry_bytes(), kLineBytes);
  }

  int64_t panel_bytes(int64_t rows, int64_t columns) const { return pitch(rows) * kernels.parts * columns; }
  // The rows past its end are zeroed, since subnormals there would slow the kernels.
  LeafMatrix panel(char* memory, int64_t rows, int64_t columns) const {
    const int64_t used = rows * kernels.part_bytes;
    const int64_t each = pitch(rows);
    for (int64_t j = 0; j < columns * kernels.parts; ++j) std::memset(memory + j * each + used, 0, each - used);
    return {memory, rows, columns, kernels.part_bytes, each * kernels.parts, each};
  }

  int64_t tile_bytes(int64_t n) const { return round_up(kernels.tile_rows * n * entry_bytes(), kLineBytes); }
  // Applies a packed triangle to x, a few columns at a time. `tile` has tile_bytes(x.rows).
  void apply_triangle(bool solves, const void* triangle, bool lower, bool unit_diagonal, const LeafMatrix& x,
                      char* tile) const {
    const int64_t each = kernels.tile_rows * kernels.part_bytes;
    for (int64_t first = 0; first < x.columns; first += kernels.tile_rows) {
      const LeafMatrix part = x.transposed().row_block(first, kernels.tile_rows);
      const LeafMatrix packed{tile, part.rows, part.columns, kernels.part_bytes, each * kernels.parts, each};
      if (part.rows < kernels.tile_rows) std::memset(tile, 0, tile_bytes(x.rows));
      kernels.copy(part, packed);
      (solves ? kernels.solve : kernels.multiply)(lower ? packed : packed.mirrored(), triangle, unit_diagonal);
      kernels.copy(packed, part);
    }
  }

  // A rough count, for so many multiply-adds and so many entries that are copied in and out.
  double cycles(double products, double entries) const {
    constexpr double kBytesEachCycle = 64;
    return (products * static_cast<double>(kernels.parts) / kBytesEachCycle + entries / 4) *
           static_cast<double>(entry_bytes());
  }

  const TypedLeafKernels& kernels;

 private:
  static constexpr int64_t kLineBytes = 64;

  int64_t entry_bytes() const { return kernels.parts * kernels.part_bytes; }
  // An odd number of lines, so that a row's entries fall in different sets of the cache.
  int64_t pitch(int64_t rows) const {
    return (divide_up((rows + kernels.tile_rows) * kernels.part_bytes, kLineBytes) | 1) * kLineBytes;
  }
};

}  // namespace kernelc::cpu
