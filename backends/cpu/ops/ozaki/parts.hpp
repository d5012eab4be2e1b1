// Moves the real numbers of real or complex entries between their matrices and the residue ops' loops.
#pragma once

#include "backends/cpu/mainloop/complex_entries.hpp"

namespace kernelc::cpu {

// Copies x to [panel][term][part][row], as Kernels::pack does.
inline void pack_parts(const Kernels& kernels, int parts, const Matrix& x, int64_t height, int64_t size_k,
                       double* packed) {
  parts == 1 ? kernels.pack(x, height, size_k, packed) : pack_complex(kernels, x, height, 2 * size_k, packed);
}

// As Kernels::store, from a tile of each part.
inline void store_parts(const Kernels& kernels, const double* real, const double* imaginary, int64_t stride,
                        const uint64_t* skipped, const Destination& to) {
  constexpr int64_t kColumns = kMostTileColumns / 2;
  for (int64_t left = 0; left < to.out.columns; left += kColumns) {
    const Destination some = to.block(0, left, to.out.rows, kColumns);
    alignas(64) double joined[kMostTileRows][2 * kColumns];
    uint64_t masks[kMostTileRows];
    uint64_t any = 0;
    for (int64_t i = 0; i < some.out.rows; ++i) {
      any |= masks[i] = skipped[i] >> left;
      for (int64_t j = 0; j < some.out.columns; ++j) {
        joined[i][2 * j] = real[i * stride + left + j];
        joined[i][2 * j + 1] = imaginary[i * stride + left + j];
      }
    }
    store_complex(kernels, joined[0], 2 * kColumns, any != 0 ? masks : nullptr, some);
  }
}

}  // namespace kernelc::cpu
