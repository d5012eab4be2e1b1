// FP4 weights on the mma.sync loop. A step is 64 terms, as for FP8 weights, and fills half of their stage.
#pragma once

#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/ops/linear/mma_loaders.cuh"
#include "backends/cuda/ops/linear/weights/fp4.cuh"

namespace kernelc::cuda {

// A thread copies one run of one weight, and fetches one scale word.
template <class Form, class Shape>
class Fp4Loader {
 public:
  KC_HD Fp4Loader(const GemmOperand& b, const MatmulPass& pass)
      : from_(b.values.at(pass.tile.matrix, pass.tile.column + own_column(), pass.first_term / 2) +
              int64_t{16} * own_run()),
        bytes_left_(own_column() < pass.columns ? (pass.size_k + 1) / 2 - 16 * own_run() : 0),
        scales_(b, pass, scaled_column(), scaled_run() * kFp4RunK) {}

  KC_HD void load_step(uint32_t stage) {
    copy_part_async<16>(stage + stage_offset(own_column(), 16 * own_run()), from_, min(max(bytes_left_, 0), 16));
    from_ += kFp4RunK;
    bytes_left_ -= kFp4RunK;
    store_shared(slots_.at(false, scaled_run(), scaled_column()), scales_.next());
    slots_.advance();
  }

 private:
  static_assert(2 * Shape::kColumns == kBlockThreads);

  KC_HD static int own_column() { return threadIdx.x / 2; }
  KC_HD static int own_run() { return threadIdx.x % 2; }
  // Scales go to other threads, so that a warp stores them on different banks.
  KC_HD static int scaled_column() { return threadIdx.x % Shape::kColumns; }
  KC_HD static int scaled_run() { return threadIdx.x / Shape::kColumns; }

  const uint8_t* from_;
  int bytes_left_;
  Fp4Scales<typename Form::B, Form::A::kType, 2 * kFp4RunK> scales_;
  ScaleSlots<Shape> slots_;
};

// A slice is a run. A thread has its terms 8 t to 8 t + 7, in both operands, which is as good as any order.
// PlainProduct describes the members.
template <class Form, class Shape>
class Fp4Product : public WarpTile<float, Shape> {
  using Place = WarpTile<float, Shape>;
  using Fragment = NarrowOperand::Fragment;

 public:
  using Band = typename Place::Band;

  struct Slice {
    Fragment a[Place::kBands][2];          // for the first 4 of the thread's terms, and the last
    Fragment b[Place::kBlocksAcross / 4];  // a word for each 8 columns
  };

  template <class Visit>
  KC_HD void with_reader(const Visit& visit) const {
    visit([&](uint32_t stage, int half) {
      const int lane = lane_index();
      Slice slice;
      const uint32_t a =
          stage + (half * Shape::kRows + this->row) * kStepBytes + stage_offset(lane / 4, lane % 4 * 16);
#pragma unroll
      for (int i = 0; i < Place::kBands; ++i) {
        const auto upper = load_shared<uint4>(a + 16 * i * kStepBytes);
        const auto lower = load_shared<uint4>(a + (16 * i + 8) * kStepBytes);
        slice.a[i][0] = {{upper.x, lower.x, upper.y, lower.y}};
        slice.a[i][1] = {{upper.z, lower.z, upper.w, lower.w}};
      }
      const uint32_t b = stage + Shape::kBytesOfA + this->column * kStepBytes + stage_offset(lane, 16 * half);
#pragma unroll
      for (int j = 0; j < Place::kBlocksAcross / 4; ++j) slice.b[j] = NarrowOperand::load(b + 32 * j * kStepBytes);
      return slice;
    });
  }

  KC_HD void multiply(const Slice& slice, int half, Band (&bands)[Place::kBands]) {
    const int own_half = lane_index() % 4 / 2;
#pragma unroll
    for (int j = 0; j < Place::kBlocksAcross; ++j) {
      const auto scales = load_shared<uint32_t>(slots_.at(false, half, this->column + 8 * j + lane_index() / 4));
      Fragment b;
      Fp4Widener<typename Form::B, Form::A::kType>::widen(slice.b[j / 4].words[j % 4], scales, own_half, own_half,
                                                          b.words);
#pragma unroll
      for (int i = 0; i < 2 * Place::kBands; ++i) {
        const int band = i % Place::kBands;
        const int part = i / Place::kBands;
        FloatOperand<Form::A::kType>::multiply(bands[band].blocks[j], slice.a[band][part], b, part);
      }
    }
    if (half == 1) slots_.advance();
  }

 private:
  ScaleSlots<Shape> slots_;
};

}  // namespace kernelc::cuda
