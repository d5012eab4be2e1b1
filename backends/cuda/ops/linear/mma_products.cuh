// What a warp of the mma.sync loop does with the operands of `matmul`. PlainProduct describes the members.
#pragma once

#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/device/ptx/widen.cuh"
#include "backends/cuda/ops/linear/mma_loaders.cuh"

namespace kernelc::cuda {

// 16-bit operands, either of which may be transposed.
template <Element Type, class Shape>
class OrientedProduct : public PlainProduct<FloatOperand<Type>, Shape> {
 public:
  KC_HD OrientedProduct(bool a_transposed, bool b_transposed)
      : a_transposed_(a_transposed), b_transposed_(b_transposed) {}

  template <class Visit>
  KC_HD void with_reader(const Visit& visit) const {
    with_orientations<true>(a_transposed_, b_transposed_, [&](auto a, auto b) {
      visit([&](uint32_t stage, int half) {
        typename OrientedProduct::Slice slice;
        read<true, decltype(a)::kValue>(stage, this->row, half, slice.a);
        read<false, decltype(b)::kValue>(stage + Shape::kBytesOfA, this->column, half, slice.b);
        return slice;
      });
    });
  }

 private:
  template <bool IsA, bool Transposed, int Count>
  KC_HD static void read(uint32_t operand, int row, int half, NarrowOperand::Fragment (&fragments)[Count]) {
    const int lane = lane_index();
    if constexpr (Transposed) {
      constexpr int kRows = IsA ? Shape::kRows : Shape::kColumns;
      static_assert(kRows >= 64, "a term must have 8 chunks to permute");
      const uint32_t start = IsA ? transposed_offset<kRows>(lane % 8 + lane / 16 * 8, row + lane / 8 % 2 * 8)
                                 : transposed_offset<kRows>(lane % 16, row + lane / 16 * 8);
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        fragments[i] = NarrowOperand::load_transposed(operand + (start ^ 32 * i) + half * 16 * 2 * kRows);
      }
    } else {
      read_fragments<NarrowOperand>(operand + row * kStepBytes,
                                    IsA ? NarrowOperand::offset_a(lane) : NarrowOperand::offset_b(lane), half,
                                    fragments);
    }
  }

  bool a_transposed_;
  bool b_transposed_;
};

// b is FP8, and a slice is 32 terms. Where a has 16 bits, or there is no FP8 instruction, the fragments are widened
// in registers. A thread then has terms 4 t to 4 t + 3 out of 16, in both operands, which is as good as any order.
template <class Form, class Shape>
class Fp8Product : public WarpTile<float, Shape> {
  using Place = WarpTile<float, Shape>;
  using Fragment = NarrowOperand::Fragment;
  using A = typename Form::A;
  using B = typename Form::B;

 public:
  using Band = typename Place::Band;

  struct Slice {
    Fragment a[Place::kBands * A::kBytes];
    Fragment b[Place::kBlocksAcross / 2];
  };

  template <class Visit>
  KC_HD void with_reader(const Visit& visit) const {
    visit([&](uint32_t stage, int half) {
      Slice slice;
      const uint32_t a = stage + this->row * kStepBytes;
      if constexpr (A::kBytes == 1) {
        read_fragments<NarrowOperand>(a, NarrowOperand::offset_a(lane_index()), half, slice.a);
      } else {
        read_wide(a + half * Shape::kRows * kStepBytes, slice);
      }
      read_fragments<NarrowOperand>(stage + Shape::kBytesOfA + this->column * kStepBytes,
                                    NarrowOperand::offset_b(lane_index()), half, slice.b);
      return slice;
    });
  }

  KC_HD void multiply(const Slice& slice, int half, Band (&bands)[Place::kBands]) {
    if constexpr (kScaledByMma<Form>) {
      multiply_scaled(slice, half, bands);
    } else {
      multiply_then_scale(slice, half, bands);
    }
    if (half == 1) slots_.advance();
  }

 private:
  static constexpr bool kWidens = A::kBytes == 2 || !kCastsFp8;
  static constexpr Element kWide = A::kBytes == 2 ? A::kType : Element::kF16;

  // One load brings the scales of 32 rows or columns. No recording shows how many bits this instruction's sums
  // keep, so they too are promoted.
  KC_HD void multiply_scaled(const Slice& slice, int half, Band (&bands)[Place::kBands]) const {
    const int lane_row = MmaScales::lane_row();
    uint32_t rows[divide_up(Place::kBands, 2)];
#pragma unroll
    for (int i = 0; i < Place::kBands; i += 2)
      rows[i / 2] = load_shared<uint32_t>(slots_.at(true, half, this->row + 16 * i + lane_row % Shape::kWarpRows));
#pragma unroll
    for (int j = 0; j < Place::kBlocksAcross; ++j) {
      const auto columns = load_shared<uint32_t>(slots_.at(false, half, this->column + j / 4 * 32 + lane_row));
#pragma unroll
      for (int i = 0; i < Place::kBands; ++i) {
        float fresh[4] = {};
        FloatOperand<A::kType, B::kType>::multiply_scaled(
            fresh, slice.a[i], slice.b[j / 2], j % 2,
            {rows[i / 2], columns, static_cast<uint16_t>(i % 2), static_cast<uint16_t>(j % 4)});
#pragma unroll
        for (int entry = 0; entry < 4; ++entry) bands[i].blocks[j][entry] += fresh[entry];
      }
    }
  }

  KC_HD void multiply_then_scale(const Slice& slice, int half, Band (&bands)[Place::kBands]) const {
    float2 rows[Place::kBands];
#pragma unroll
    for (int i = 0; i < Place::kBands; ++i) {
      const uint32_t first = slots_.at(true, half, this->row + 16 * i + Band::row(0));
      rows[i] = A::kScaledInLoop ? float2{load_shared<float>(first), load_shared<float>(first + 32)} : float2{1, 1};
    }
#pragma unroll
    for (int j = 0; j < Place::kBlocksAcross; ++j) {
      // Without it, ptxas loads the scales of all 128 columns at once, and has no registers left to widen in.
      if (kWidens && Place::kBlocksAcross > 8 && j % 4 == 0) __syncwarp();
      const uint32_t first = slots_.at(false, half, this->column + Band::column(2 * j));
      const float2 columns = B::kScaledInLoop ? load_shared<float2>(first) : float2{1, 1};
#pragma unroll
      for (int i = 0; i < Place::kBands; ++i) {
        // The FP8 instruction's sums keep 14 bits, so they are promoted even without scales.
        if constexpr (B::kScaledInLoop || !kWidens) {
          float fresh[4] = {};
          multiply_block(fresh, slice, i, j);
          add_scaled(fresh, rows[i], columns, bands[i].blocks[j]);
        } else {
          multiply_block(bands[i].blocks[j], slice, i, j);
        }
      }
    }
  }

  KC_HD static void read_wide(uint32_t rows, Slice& slice) {
    const uint32_t start = stage_offset(lane_index() / 4, lane_index() % 4 * 8);
#pragma unroll
    for (int i = 0; i < 2 * Place::kBands; ++i) {
      const uint32_t address = rows + (start ^ i % 2 * 32) + i / 2 * 16 * kStepBytes;
      const auto upper = load_shared<uint2>(address);
      const auto lower = load_shared<uint2>(address + 8 * kStepBytes);
      slice.a[i] = {{upper.x, lower.x, upper.y, lower.y}};
    }
  }

  // The first or second 16 terms of a band.
  KC_HD static Fragment wide_a(const Slice& slice, int band, int part) {
    if constexpr (A::kBytes == 2) {
      return slice.a[2 * band + part];
    } else {
      Fragment wide;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        wide.words[i] = widen_half<A::kType, kWide>(slice.a[band].words[2 * part + i % 2], i / 2);
      }
      return wide;
    }
  }

  // The compiler merges the conversions that bands and blocks have in common.
  KC_HD static void multiply_block(float (&sums)[4], const Slice& slice, int band, int block) {
    if constexpr (kWidens) {
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        const uint32_t word = slice.b[block / 2].words[block % 2 * 2 + part];
        const Fragment b{{widen_half<B::kType, kWide>(word, 0), widen_half<B::kType, kWide>(word, 1)}};
        FloatOperand<kWide>::multiply(sums, wide_a(slice, band, part), b, 0);
      }
    } else {
      FloatOperand<A::kType, B::kType>::multiply(sums, slice.a[band], slice.b[block / 2], block % 2);
    }
  }

  ScaleSlots<Shape> slots_;
};

}  // namespace kernelc::cuda
