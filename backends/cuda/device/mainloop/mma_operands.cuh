// The operand types of the mma.sync loop.
//
// Each has a Fragment: a thread's share of 16 rows by 32 bytes of k. `multiply` adds a's 16 rows, times the first
// or second 8 of b's, to a 16x8 accumulator. `offset_a` and `offset_b` say where in a stage a lane starts to read.
// With kPromotes, each step is summed from zero, and the FP32 units add it to the running sums.
#pragma once

#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/mainloop/stage.cuh"

namespace kernelc::cuda {

struct NarrowOperand {
  static constexpr bool kPromotes = false;

  struct Fragment {
    uint32_t words[4];
  };

  KC_HD static uint32_t offset_a(int lane) { return stage_offset(lane % 16, lane / 16 * 16); }
  KC_HD static uint32_t offset_b(int lane) { return stage_offset(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 16); }

  KC_HD static Fragment load(uint32_t address) {
    Fragment x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.words[0]), "=r"(x.words[1]), "=r"(x.words[2]), "=r"(x.words[3])
                 : "r"(address)
                 : "memory");
    return x;
  }

  // From 16-bit elements whose rows are contiguous.
  KC_HD static Fragment load_transposed(uint32_t address) {
    Fragment x;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.words[0]), "=r"(x.words[1]), "=r"(x.words[2]), "=r"(x.words[3])
                 : "r"(address)
                 : "memory");
    return x;
  }
};

#define KC_NARROW_MMA(form, constraint)                                                                       \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
               : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]), constraint(sums[3])           \
               : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[2L * half]), \
                 "r"(b.words[2L * half + 1]))

struct Int8Operand : NarrowOperand {
  using Shape = DigitTile;
  using Sum = int32_t;

  KC_HD static void multiply(Sum (&sums)[4], const Fragment& a, const Fragment& b, int half) {
    KC_NARROW_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  }
};

// sm_120 and sm_121 have an FP8 instruction that applies an E8M0 scale to each row of a and each column of b. On
// GeForce cards it has twice the rate of the plain one, so it serves for every FP8 product.
inline constexpr bool kMmaTakesScales = __CUDA_ARCH__ / 100 == 12;

// A lane's word has a scale in its low byte. Lane 4 g + t has that of row g + 8 t of 32 rows, or columns.
struct MmaScales {
  static constexpr uint32_t kOne = 127;

  KC_HD static int lane_row() { return lane_index() / 4 + lane_index() % 4 * 8; }

  uint32_t a = kOne;
  uint32_t b = kOne;
  uint16_t band = 0;   // which 16 of a's rows are multiplied
  uint16_t block = 0;  // which 8 of b's
};

#define KC_SCALED_MMA(types)                                                                                    \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32." types          \
               ".f32.ue8m0"                                                                                     \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, %10, {0, %11}, %12, {0, %13};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                     \
               : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b.words[2L * half]),   \
                 "r"(b.words[2L * half + 1]), "r"(scales.a), "h"(scales.band), "r"(scales.b), "h"(scales.block))

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// Both of one 16-bit type, or both FP8.
template <Element A, Element B = A>
struct FloatOperand : NarrowOperand {
  using Sum = float;

  KC_HD static void multiply(Sum (&sums)[4], const Fragment& a, const Fragment& b, int half) {
    using enum Element;
    if constexpr (A == kF16) {
      KC_NARROW_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    } else if constexpr (A == kBf16) {
      KC_NARROW_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
    } else if constexpr (kMmaTakesScales) {
      multiply_scaled(sums, a, b, half, {});
    } else if constexpr (A == kE4m3 && B == kE4m3) {
      KC_NARROW_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
    } else if constexpr (A == kE4m3) {
      KC_NARROW_MMA("m16n8k32.row.col.f32.e4m3.e5m2.f32", "+f");
    } else if constexpr (B == kE4m3) {
      KC_NARROW_MMA("m16n8k32.row.col.f32.e5m2.e4m3.f32", "+f");
    } else {
      KC_NARROW_MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
    }
  }

  KC_HD static void multiply_scaled(Sum (&sums)[4], const Fragment& a, const Fragment& b, int half,
                                    const MmaScales& scales) {
    using enum Element;
    if constexpr (A == kE4m3 && B == kE4m3) {
      KC_SCALED_MMA("e4m3.e4m3");
    } else if constexpr (A == kE4m3) {
      KC_SCALED_MMA("e4m3.e5m2");
    } else if constexpr (B == kE4m3) {
      KC_SCALED_MMA("e5m2.e4m3");
    } else {
      KC_SCALED_MMA("e5m2.e5m2");
    }
  }
};
// NOLINTEND(bugprone-branch-clone)

struct F16Operand : FloatOperand<Element::kF16> {
  using Shape = DigitTile;
};

// For units whose FP8 instruction is native, and whose accumulators keep only 14 bits.
struct PromotedE4m3Operand : FloatOperand<Element::kE4m3> {
  using Shape = E4m3Tile;
  static constexpr bool kPromotes = true;
};

#undef KC_NARROW_MMA
#undef KC_SCALED_MMA

struct F64Operand {
  static constexpr bool kPromotes = false;
  using Sum = double;
  struct Fragment {
    double halves[2];  // of rows 0 to 7, and 8 to 15
  };

  KC_HD static uint32_t offset_a(int lane) { return stage_offset(lane / 4, lane % 4 * sizeof(double)); }
  KC_HD static uint32_t offset_b(int lane) { return offset_a(lane); }

  KC_HD static Fragment load(uint32_t address) {
    Fragment x;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm volatile("ld.shared.f64 %0, [%1];" : "=d"(x.halves[i]) : "r"(address + 8 * i * kStepBytes) : "memory");
    }
    return x;
  }

  KC_HD static void multiply(Sum (&sums)[4], const Fragment& a, const Fragment& b, int half) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(a.halves[0]), "d"(a.halves[1]), "d"(b.halves[half]));
#else
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                   : "+d"(sums[2 * i]), "+d"(sums[2 * i + 1])
                   : "d"(a.halves[i]), "d"(b.halves[half]));
    }
#endif
  }
};

}  // namespace kernelc::cuda
