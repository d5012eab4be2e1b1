// The loaders that fill the mma.sync loop's stages from an operand of `matmul`, in place, and with its scales.
#pragma once

#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/device/mainloop/mma_operands.cuh"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

// A transposed operand's stage is [term][row], with the 16-byte chunks permuted so that 8 terms of one chunk fall
// on different banks.
template <int Rows>
KC_HD uint32_t transposed_offset(uint32_t term, uint32_t row) {
  return term * 2 * Rows + (2 * row ^ term % 8 << 4);
}

// Copies 64 bytes of k for `Rows` rows. A *line* is whichever of a row and a term is contiguous. Lines start on
// multiples of 16 bytes, and may end anywhere.
template <int Rows, int ElementBytes>
class LineLoader {
 public:
  KC_HD LineLoader(const ByteMatrices& x, bool transposed, const MatmulPass& pass, int64_t first_row, int rows)
      : transposed_(transposed) {
    const int line = threadIdx.x / line_threads();
    const int byte = threadIdx.x % line_threads() * 16;
    const int64_t line_bytes = transposed ? x.term_bytes : x.row_bytes;
    from_ = x.at(pass.tile.matrix, first_row, pass.first_term) + line * line_bytes + byte;
    pass_bytes_ = pass_lines() * line_bytes;
    step_bytes_ = transposed ? kStepK * line_bytes : kStepBytes;
    offset_ = transposed ? transposed_offset<Rows>(line, byte / 2) : stage_offset(line, byte);
    lines_left_ = (transposed ? pass.size_k : rows) - line;
    bytes_left_ = (transposed ? rows : pass.size_k) * ElementBytes - byte;
  }

  KC_HD void load_step(uint32_t stage) {
    const int bytes = numerics::lesser(numerics::greater(bytes_left_, 0), 16);
#pragma unroll
    for (int pass = 0; pass < divide_up(kBytes, kPassBytes); ++pass) {
      if (kBytes < kPassBytes && 16 * threadIdx.x >= kBytes) break;
      copy_part_async<16>(stage + offset_ + pass * kPassBytes, from_ + pass * pass_bytes_,
                          pass * pass_lines() < lines_left_ ? bytes : 0);
    }
    from_ += step_bytes_;
    lines_left_ -= transposed_ ? kStepK : 0;
    bytes_left_ -= transposed_ ? 0 : kStepBytes;
  }

 private:
  static constexpr int kStepK = kStepBytes / ElementBytes;
  static constexpr int kBytes = Rows * kStepBytes;
  static constexpr int kPassBytes = 16 * kBlockThreads;
  static_assert(Rows <= 256, "a pass must cover whole patterns of 8 lines");

  KC_HD uint32_t line_threads() const { return transposed_ ? Rows / 8 : kStepBytes / 16; }
  KC_HD int pass_lines() const { return transposed_ ? 8 * kBlockThreads / Rows : 16 * kBlockThreads / kStepBytes; }

  bool transposed_;
  const uint8_t* from_;
  int64_t pass_bytes_;
  int64_t step_bytes_;
  uint32_t offset_;
  int lines_left_;
  int bytes_left_;
};

// Whether the instruction applies the scales. They then stay E8M0 codes, and are otherwise decoded to f32.
template <class Form, class A = typename Form::A, class B = typename Form::B>
inline constexpr bool kScaledByMma = kMmaTakesScales && A::kScaledInLoop && A::kScale == ScaleType::kE8m0 &&
                                     B::kScaledInLoop && B::kScale == ScaleType::kE8m0;

// The scales follow the stages, as [slot][operand][half of the step][row]. A step's are read after the barrier that
// frees its stage, so there is one slot more than there are stages.
template <class Shape>
class ScaleSlots {
 public:
  KC_HD uint32_t at(bool of_a, int half, int row) const {
    const int place = of_a ? half * Shape::kRows + row : 2 * Shape::kRows + half * Shape::kColumns + row;
    return dynamic_shared_address() + Shape::kSharedBytes + slot_ + 4 * place;
  }
  KC_HD void advance() { slot_ = slot_ == Shape::kStages * kSlotBytes ? 0 : slot_ + kSlotBytes; }

 private:
  static constexpr uint32_t kSlotBytes = mma_scale_bytes(Shape::kRows, Shape::kColumns);

  uint32_t slot_ = 0;
};

template <class Form, class Shape, bool IsA>
class OperandLoader {
 public:
  KC_HD OperandLoader(const GemmOperand& x, const MatmulPass& pass)
      : values_(x.values, Form::kTransposes && x.transposed, pass, first_row(pass),
                IsA ? pass.rows : pass.columns) {
    if constexpr (Side::kScaledInLoop) {
      const bool inside = own_half() < 2 && own_row() < (IsA ? pass.rows : pass.columns);
      scales_ = x.scale<Side>(pass.tile.matrix, first_row(pass) + own_row(), 0);
      block_bytes_ = x.scales.term_bytes;
      term_ = pass.first_term + own_half() * kHalfK;
      end_ = inside ? pass.first_term + pass.size_k : 0;
      fetch();
    }
  }

  KC_HD void load_step(uint32_t stage) {
#pragma unroll
    for (int panel = 0; panel < Side::kBytes / Form::B::kBytes; ++panel) {
      values_.load_step(stage + panel * kRows * kStepBytes);
    }
    if constexpr (Side::kScaledInLoop) {
      const uint32_t word = kScaledByMma<Form> ? next_ : __float_as_uint(decode_scale<Side>(next_));
      if (own_half() < 2) store_shared(slots_.at(IsA, own_half(), own_row()), word);
      slots_.advance();
      term_ += 2 * kHalfK;
      fetch();
    }
  }

 private:
  using Side = typename Form::template Side<IsA>;
  static constexpr int kRows = IsA ? Shape::kRows : Shape::kColumns;
  static constexpr int kHalfK = kStepBytes / 2;
  static_assert(!Side::kScaledInLoop || 2 * kRows <= kBlockThreads, "each thread fetches one scale");

  KC_HD static int64_t first_row(const MatmulPass& pass) { return IsA ? pass.tile.row : pass.tile.column; }
  KC_HD static int own_row() { return threadIdx.x % kRows; }
  KC_HD static int own_half() { return threadIdx.x / kRows; }

  // A step ahead, so that nothing waits for it.
  KC_HD void fetch() {
    next_ = term_ < end_ ? fetch_scale<Side>(scales_ + term_ / Side::kBlockK * block_bytes_) : 0;
  }

  LineLoader<kRows, Side::kBytes> values_;
  ScaleSlots<Shape> slots_;
  const uint8_t* scales_ = nullptr;
  int64_t block_bytes_ = 0;
  uint32_t term_ = 0;
  uint32_t end_ = 0;
  uint32_t next_ = 0;
};

}  // namespace kernelc::cuda
