// The tcgen05 instructions. An address in tensor memory is its lane times 2^16, plus its column.
//
// With 2 `Blocks`, an instruction acts on the same places in both blocks of a pair. A kernel can't mix the two.
#pragma once

#include "backends/cuda/device/mainloop/tma_pipeline.cuh"

namespace kernelc::cuda::tcgen05 {

inline constexpr int kMemoryColumns = 512;

// For a whole warp of each block. The address goes to the word of shared memory at `result`.
template <int Columns, int Blocks = 1>
KC_HD void allocate(uint32_t result) {
  static_assert(Columns >= 32 && Columns <= kMemoryColumns && (Columns & (Columns - 1)) == 0);
  asm volatile("tcgen05.alloc.cta_group::%2.sync.aligned.shared::cta.b32 [%0], %1;" ::"r"(result), "n"(Columns),
               "n"(Blocks)
               : "memory");
  asm volatile("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" ::"n"(Blocks) : "memory");
}

template <int Columns, int Blocks = 1>
KC_HD void deallocate(uint32_t address) {
  asm volatile("tcgen05.dealloc.cta_group::%2.sync.aligned.b32 %0, %1;" ::"r"(address), "n"(Columns), "n"(Blocks)
               : "memory");
}

// A barrier orders tcgen05 instructions only between these two.
KC_HD void fence_before_sync() { asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory"); }
KC_HD void fence_after_sync() { asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory"); }

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// Arrives once in each block, when all of this thread's products and copies so far are finished.
template <int Blocks = 1>
KC_HD void arrive_when_done(Mbarrier barrier) {
  if constexpr (Blocks == 1) {
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(barrier.address)
        : "memory");
  } else {
    asm volatile(
        "tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;" ::"r"(
            barrier.address),
        "h"(uint16_t{0b11})
        : "memory");
  }
}
// NOLINTEND(bugprone-branch-clone)

inline constexpr uint64_t kDescriptorVersion = uint64_t{1} << 46;

KC_HD uint64_t operand_descriptor(uint32_t address, int slice, bool transposed = false) {
  constexpr uint64_t kSwizzle128 = uint64_t{2} << 61;
  return matrix_descriptor(slice_start(address, slice, transposed), TmaShape::kSwizzleBytes,
                           kDescriptorVersion | kSwizzle128);
}

// An atom of scales is 32 rows of 16 bytes, unswizzled. It fills this many columns, in each quarter of the lanes.
inline constexpr int kAtomColumns = 4;

template <int Blocks = 1>
KC_HD void copy_scales(uint32_t to, uint32_t atom) {
  asm volatile("tcgen05.cp.cta_group::%2.32x128b.warpx4 [%0], %1;" ::"r"(to),
               "l"(matrix_descriptor(descriptor_start(atom), 8 * 16, kDescriptorVersion)), "n"(Blocks)
               : "memory");
}

// Dense, with k contiguous in both operands, and neither negated.
template <Element Type, int Columns, Element TypeB = Type, bool Scaled = false, int Blocks = 1>
KC_HD constexpr uint32_t instruction_descriptor() {
  static_assert(Columns % (16 * Blocks) == 0 && Columns <= 256);
  constexpr uint32_t kShape = Columns >> 3 << 17 | Blocks * TmaShape::kRows >> 4 << 24;
  constexpr uint32_t kScalesAreE8m0 = 1 << 23;
  constexpr uint32_t kSums = Type == Element::kInt8 ? 2 : 1;  // s32 or f32
  // Within its kind, signed int8, bf16 and E5M2 are type 1, and E4M3 and f16 are type 0.
  const auto code = [](Element type) -> uint32_t {
    return type == Element::kInt8 || type == Element::kBf16 || type == Element::kE5m2 ? 1 : 0;
  };
  return kShape | (Scaled ? kScalesAreE8m0 : kSums << 4) | code(Type) << 7 | code(TypeB) << 10;
}

// Which operands have their rows contiguous, in the boxes of the TMA pipeline.
struct Transposes {
  bool a = false;
  bool b = false;
};

#define KC_TCGEN05_MMA(kind, scales, instruction)                                                       \
  asm volatile(                                                                                         \
      "{ .reg .pred add; setp.ne.b32 add, %4, 0;\n"                                                     \
      "tcgen05.mma.cta_group::%7.kind::" kind " [%0], %1, %2, %3, " scales "add; }" ::"r"(sums),        \
      "l"(operand_descriptor(a, slice, transposes.a)), "l"(operand_descriptor(b, slice, transposes.b)), \
      "r"(instruction), "r"(int{accumulate}), "r"(scales_a), "r"(scales_b), "n"(Blocks)                 \
      : "memory")

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// For one thread: starts the product of one slice of a stage. Row r of the sums is lane r. Only a scaled product
// reads the scales, which are in tensor memory. Each block of a pair holds its own rows of a, of their scales and
// of the sums, half of b, and all of b's scales. `columns` may be fewer than `Columns`, by a multiple of 32.
template <Element Type, int Columns, Element TypeB = Type, bool Scaled = false, int Blocks = 1>
KC_HD void multiply(uint32_t sums, uint32_t a, uint32_t b, int slice, bool accumulate, uint32_t scales_a,
                    uint32_t scales_b, Transposes transposes = {}, int columns = Columns) {
  constexpr uint32_t kForm = instruction_descriptor<Type, Columns, TypeB, Scaled, Blocks>();
  const uint32_t instruction =
      (kForm - ((Columns - columns) >> 3 << 17)) | uint32_t{transposes.a} << 15 | uint32_t{transposes.b} << 16;
  if constexpr (Scaled) {
    // The slice picks one byte of each word of scales, for a and for b.
    KC_TCGEN05_MMA("mxf8f6f4.block_scale", "[%5], [%6], ", instruction | slice << 29 | slice << 4);
  } else if constexpr (Type == Element::kInt8) {
    KC_TCGEN05_MMA("i8", "", instruction);
  } else if constexpr (Type == Element::kF16 || Type == Element::kBf16) {
    KC_TCGEN05_MMA("f16", "", instruction);
  } else {
    KC_TCGEN05_MMA("f8f6f4", "", instruction);
  }
}
// NOLINTEND(bugprone-branch-clone)

#undef KC_TCGEN05_MMA

#define KC_TCGEN05_MMA(kind, scales, instruction)                                                     \
  asm volatile(                                                                                       \
      "{ .reg .pred add; setp.ne.b32 add, %4, 0;\n"                                                   \
      "tcgen05.mma.cta_group::1.kind::" kind " [%0], [%1], %2, %3, " scales "add; }" ::"r"(sums),     \
      "r"(a), "l"(operand_descriptor(b, slice, TransposedB)), "r"(instruction), "r"(int{accumulate}), \
      "r"(scales_a), "r"(scales_b)                                                                    \
      : "memory")

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// The same with a's slice in tensor memory. Only a b of 16 bits can be transposed.
template <Element Type, int Columns, bool Scaled, bool TransposedB = Type != Element::kE4m3>
KC_HD void multiply_stored(uint32_t sums, uint32_t a, uint32_t b, int slice, bool accumulate, uint32_t scales_a,
                           uint32_t scales_b) {
  constexpr uint32_t kForm = instruction_descriptor<Type, Columns, Type, Scaled>();
  if constexpr (Scaled) {
    KC_TCGEN05_MMA("mxf8f6f4.block_scale", "[%5], [%6], ", kForm | slice << 29 | slice << 4);
  } else if constexpr (Type == Element::kE4m3) {
    KC_TCGEN05_MMA("f8f6f4", "", kForm);
  } else {
    KC_TCGEN05_MMA("f16", "", kForm | uint32_t{TransposedB} << 16);
  }
}
// NOLINTEND(bugprone-branch-clone)

#undef KC_TCGEN05_MMA

#define KC_TCGEN05_LOAD(constraint)                                            \
  asm volatile("tcgen05.ld.sync.aligned.16x256b.x8.b32 {" KC_FIRST_32_OPERANDS \
               "}, [%32];\n"                                                   \
               "tcgen05.wait::ld.sync.aligned;"                                \
               : KC_FRAGMENT_OPERANDS(constraint, fragment)                    \
               : "r"(address)                                                  \
               : "memory")

// For a whole warp, which can reach only the 32 lanes from 32 · (its index % 4) on. Complete on return.
KC_HD void load(uint32_t address, SumFragment<int32_t, 8>& fragment) { KC_TCGEN05_LOAD("=r"); }
KC_HD void load(uint32_t address, SumFragment<float, 8>& fragment) { KC_TCGEN05_LOAD("=f"); }

#undef KC_TCGEN05_LOAD

KC_HD void load(uint32_t address, SumFragment<float, 2>& fragment) {
  asm volatile(
      "tcgen05.ld.sync.aligned.16x256b.x2.b32 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8];\n"
      "tcgen05.wait::ld.sync.aligned;"
      : KC_BLOCK_OPERANDS("=f", fragment.blocks[0]), KC_BLOCK_OPERANDS("=f", fragment.blocks[1])
      : "r"(address)
      : "memory");
}

KC_HD void load(uint32_t address, SumFragment<float, 4>& fragment) {
  auto& x = fragment.blocks;
  asm volatile(
      "tcgen05.ld.sync.aligned.16x256b.x4.b32 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, "
      "%15}, "
      "[%16];\n"
      "tcgen05.wait::ld.sync.aligned;"
      : KC_BLOCK_OPERANDS("=f", x[0]), KC_BLOCK_OPERANDS("=f", x[1]), KC_BLOCK_OPERANDS("=f", x[2]),
        KC_BLOCK_OPERANDS("=f", x[3])
      : "r"(address)
      : "memory");
}

// Some columns of the thread's own lane, in their order. They may hold any bits.
struct LaneWords {
  static constexpr int kColumns = 32;

  float blocks[kColumns / 4][4];
};

// For a whole warp likewise, with all its 32 lanes. Stores are complete after await_stores.
KC_HD void load_lanes(uint32_t address, LaneWords& words) {
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x32.b32 {" KC_FIRST_32_OPERANDS
               "}, [%32];\n"
               "tcgen05.wait::ld.sync.aligned;"
               : KC_FRAGMENT_OPERANDS("=f", words)
               : "r"(address)
               : "memory");
}

// Half as many, where registers are scarce.
KC_HD void load_lanes(uint32_t address, float (&x)[LaneWords::kColumns / 8][4]) {
  asm volatile(
      "tcgen05.ld.sync.aligned.32x32b.x16.b32"
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, [%16];\n"
      "tcgen05.wait::ld.sync.aligned;"
      : KC_BLOCK_OPERANDS("=f", x[0]), KC_BLOCK_OPERANDS("=f", x[1]), KC_BLOCK_OPERANDS("=f", x[2]),
        KC_BLOCK_OPERANDS("=f", x[3])
      : "r"(address)
      : "memory");
}

KC_HD void store_lanes(uint32_t address, const LaneWords& words) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x32.b32 [%32], {" KC_FIRST_32_OPERANDS
               "};" ::KC_FRAGMENT_OPERANDS("f", words),
               "r"(address)
               : "memory");
}

// One slice of a left operand fills this many columns.
inline constexpr int kSliceColumns = kSliceBytes / sizeof(uint32_t);

KC_HD void await_stores() { asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory"); }

}  // namespace kernelc::cuda::tcgen05
