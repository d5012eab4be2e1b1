// A stage of the mma.sync pipeline in shared memory, and the loaders that fill one with cp.async.
//
// A stage holds 64 bytes of k for each row of a tile's operands. A loader copies one operand's next step each time
// it is called, and fills with zeros whatever lies outside the operand.
#pragma once

#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"

namespace kernelc::cuda {

// A row's 16-byte chunks are permuted so that these all fall on different banks: one chunk of 8 rows (ldmatrix),
// two chunks of 4 rows (f64 fragments), and all of 2 rows (cp.async). The pattern repeats every 8 rows.
KC_HD uint32_t stage_offset(uint32_t row, uint32_t byte) {
  return row * kStepBytes + (byte ^ (((row & 2) | (row >> 2 & 1)) << 4));
}

// Loads `Rows` rows that are contiguous in k, aligned, and padded to a whole step.
template <int Rows, int Threads>
class PaddedLoader {
 public:
  KC_HD PaddedLoader(const uint8_t* first_row, int64_t row_bytes, int rows_inside)
      : pass_bytes_(kPassRows * row_bytes) {
    const int row = threadIdx.x / kRowThreads;
    const int byte = threadIdx.x % kRowThreads * 16;
    from_ = first_row + row * row_bytes + byte;
    offset_ = stage_offset(row, byte);
    rows_left_ = rows_inside - row;
  }

  KC_HD void load_step(uint32_t stage) {
#pragma unroll
    for (int pass = 0; pass < Rows / kPassRows; ++pass) {
      copy_async<16>(stage + offset_ + pass * kPassRows * kStepBytes, from_ + pass * pass_bytes_,
                     pass * kPassRows < rows_left_);
    }
    from_ += kStepBytes;
  }

 private:
  static constexpr int kRowThreads = kStepBytes / 16;
  static constexpr int kPassRows = Threads / kRowThreads;
  static_assert(Rows % kPassRows == 0 && kPassRows % 8 == 0);

  const uint8_t* from_;
  int64_t pass_bytes_;
  uint32_t offset_;
  int rows_left_;
};

// Loads `Rows` rows of f64 with any strides. A warp reads along whichever axis is closer in memory. With 2 `Parts`
// the entries are complex, and stay interleaved.
template <int Rows, int Threads, int Parts = 1>
class StridedLoader {
 public:
  static constexpr int kStepDoubles = kStepBytes / sizeof(double);
  static constexpr int kStepK = kStepDoubles / Parts;

  KC_HD StridedLoader(const Matrices& x, int64_t matrix, int64_t first_row, int64_t rows, int64_t size_k)
      : pass_stride_(kPassRows * x.row_stride), step_stride_(kStepK * x.column_stride) {
    const bool across = x.rows_are_closer();
    const int row = across ? threadIdx.x / 2 % kPassRows : threadIdx.x / kStepDoubles;
    const int place = across ? threadIdx.x / (2 * kPassRows) * 2 + threadIdx.x % 2 : threadIdx.x % kStepDoubles;
    from_ = x.at(matrix, first_row + row, place / Parts) + place % Parts;
    k_left_ = size_k - place / Parts;
    offset_ = stage_offset(row, place * sizeof(double));
    rows_left_ = places_inside(first_row, Rows, rows) - row;
  }

  KC_HD void load_step(uint32_t stage) {
#pragma unroll
    for (int pass = 0; pass < Rows / kPassRows; ++pass) {
      copy_async<8>(stage + offset_ + pass * kPassRows * kStepBytes, from_ + pass * pass_stride_,
                    k_left_ > 0 && pass * kPassRows < rows_left_);
    }
    from_ += step_stride_;
    k_left_ -= kStepK;
  }

 private:
  static constexpr int kPassRows = Threads / kStepDoubles;
  static_assert(Rows % kPassRows == 0 && kPassRows % 8 == 0);

  const double* from_;
  int64_t pass_stride_;
  int64_t step_stride_;
  int64_t k_left_;
  uint32_t offset_;
  int rows_left_;
};

}  // namespace kernelc::cuda
