// FP4 weights, widened to a 16-bit type in registers and multiplied by their scales there.
// That is exact but for f16 under E8M0 scales, whose range is wider. The tensor cores then sum all of k.
#pragma once

#include "backends/cuda/device/ptx/widen.cuh"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

// The terms of 16 bytes, which have one scale or two. A thread holds those as one *scale word*.
inline constexpr int kFp4RunK = 32;

// Unlike __byte_perm, it spends nothing on clearing the selectors' top bits.
KC_HD uint32_t select_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}

// `B` is the weights' form.
template <class B, Element Wide>
struct Fp4Widener {
  static constexpr bool kIsMx = B::kScale == ScaleType::kE8m0;
  static constexpr bool kIsF16 = Wide == Element::kF16;

  // Under NVFP4 it has the scale of each 16 terms. An E8M0 fills both halves as a bf16, or is two factors of f16,
  // the first of which leaves every value exact.
  KC_HD static uint32_t scale_word(uint32_t first, uint32_t second) {
    if constexpr (!kIsMx) {
      return widen_two<Element::kE4m3, Wide>(static_cast<uint16_t>(first | second << 8));
    } else if constexpr (kIsF16) {
      const int exponent = static_cast<int>(first) - 127;
      const int exact = min(max(exponent, -14), 13);
      const int rest = min(max(exponent - exact, -14), 15);
      return first == E8M0::kNan ? ~0U : (exact + 15) << 10 | (rest + 15) << 26;
    } else {
      return first == E8M0::kNan ? ~0U : max(first * 0x800080, 0x400040U);
    }
  }

  // The two values of each byte. Bytes 0 and 1 lie in that half of the run, and so do bytes 2 and 3.
  KC_HD static void widen(uint32_t bytes, uint32_t scales, int first_half, int second_half, uint32_t (&pairs)[4]) {
    // Three bits select a byte of a magnitude from a table of eight. An f16's lower byte is always 0.
    const uint32_t sizes = bytes & 0x77777777;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t codes = sizes >> 16 * i;
      const uint32_t signs = __byte_perm(bytes << 4, bytes, i == 0 ? 0x5140 : 0x7362) & 0x80808080;
      const uint32_t upper =
          signs | (kIsF16 ? look_up(0x3E3C3800, 0x46444240, codes) : look_up(0x3F3F3F00, 0x40404040, codes));
      const uint32_t lower = kIsF16 ? 0 : look_up(0xC0800000, 0xC0804000, codes);
      const int half = i == 0 ? first_half : second_half;
      pairs[int64_t{2} * i] = scaled(__byte_perm(lower, upper, 0x5140), scales, half);
      pairs[2 * i + 1] = scaled(__byte_perm(lower, upper, 0x7362), scales, half);
    }
  }

 private:
  // Only one half of the table can be an immediate. Adding threadIdx.y, which is 0, keeps the other in a register,
  // where ptxas would make a constant anew for each use.
  KC_HD static uint32_t look_up(uint32_t low, uint32_t high, uint32_t codes) {
    return select_bytes(low + threadIdx.y, high, codes);
  }

  KC_HD static uint32_t twice(uint32_t word, int half) { return select_bytes(word, 0, 0x1010 + 0x2222 * half); }

  KC_HD static uint32_t scaled(uint32_t pair, uint32_t scales, int half) {
    if constexpr (!kIsMx) return times(pair, twice(scales, half));
    if constexpr (kIsMx)
      return kIsF16 ? times(times(pair, twice(scales, 0)), twice(scales, 1)) : times(pair, scales);
  }

  KC_HD static uint32_t times(uint32_t a, uint32_t b) {
    uint32_t product;
    // NOLINTBEGIN(bugprone-branch-clone): it does not compare the text of asm.
    if constexpr (kIsF16) {
      asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    } else if constexpr (__CUDA_ARCH__ >= 900) {
      asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    } else {
      asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(product) : "r"(a), "r"(b), "r"(0x80008000));
    }
    // NOLINTEND(bugprone-branch-clone)
    return product;
  }
};

// The scale words of one weight, for one run in each step of a pass. They come straight from global memory, a step
// ahead, and so may have any strides: a checkpoint's rows of 90 scales are not even aligned to words.
template <class B, Element Wide, int StepK>
class Fp4Scales {
 public:
  // For that column of the tile, and the run that starts at that term of a step.
  KC_HD Fp4Scales(const GemmOperand& b, const MatmulPass& pass, int column, int term)
      : place_(b.scale<B>(pass.tile.matrix, pass.tile.column + column, (pass.first_term + term) / B::kBlockK)),
        stride_(b.scales.term_bytes),
        left_(column < pass.columns ? pass.size_k - term : 0) {
    fetch();
  }

  KC_HD uint32_t next() {
    const uint32_t word = Fp4Widener<B, Wide>::scale_word(bits_[0], bits_[kCount - 1]);
    place_ += StepK / B::kBlockK * stride_;
    left_ -= StepK;
    fetch();
    return word;
  }

 private:
  static constexpr int kCount = kFp4RunK / B::kBlockK;
  static constexpr int kSectorBytes = 32;

  // A step is shorter than the wait for memory, so the next sector is sent for early.
  KC_HD void fetch() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) bits_[i] = left_ > i * B::kBlockK ? load_global(place_ + i * stride_) : 0;
    if (left_ > kSectorBytes * B::kBlockK)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(place_ + kSectorBytes * stride_));
  }

  const uint8_t* place_;
  int64_t stride_;
  int left_;
  uint32_t bits_[kCount];
};

// What a loop has in their place for other weights.
struct NoFp4Scales {
  KC_HD NoFp4Scales(const GemmOperand& /*b*/, const MatmulPass& /*pass*/, int /*column*/, int /*term*/) {}
};

}  // namespace kernelc::cuda
