// The wgmma instructions: a warpgroup multiplies 64 rows by one slice of k.
#pragma once

#include "backends/cuda/device/mainloop/tma_pipeline.cuh"

namespace kernelc::cuda {

#define KC_FIRST_64_OPERANDS                                                         \
  KC_FIRST_32_OPERANDS                                                               \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define KC_FIRST_80_OPERANDS \
  KC_FIRST_64_OPERANDS ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define KC_FIRST_96_OPERANDS \
  KC_FIRST_80_OPERANDS ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define KC_FIRST_128_OPERANDS                                                                    \
  KC_FIRST_96_OPERANDS                                                                           \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define KC_WGMMA_ASM(shape, sums, descriptors, flag, options, ...)                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " flag                                              \
               ", 0;\n"                                                                                \
               "wgmma.mma_async.sync.aligned." shape " {" sums "}, " descriptors ", add" options "; }" \
               : __VA_ARGS__                                                                           \
               : "l"(a), "l"(b), "r"(int{accumulate}), "n"(int{TransposedA}), "n"(int{TransposedB})    \
               : "memory")

#define KC_WGMMA(form, options, constraint)                                                                       \
  if constexpr (Width == 32) {                                                                                    \
    KC_WGMMA_ASM("m64n32" form, KC_FIRST_16_OPERANDS, "%16, %17", "%18", options("%19, %20"),                     \
                 KC_HALF_FRAGMENT_OPERANDS(constraint, fragments[0]));                                            \
  } else if constexpr (Width == 64) {                                                                             \
    KC_WGMMA_ASM("m64n64" form, KC_FIRST_32_OPERANDS, "%32, %33", "%34", options("%35, %36"),                     \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[0]));                                                 \
  } else if constexpr (Width == 128) {                                                                            \
    KC_WGMMA_ASM("m64n128" form, KC_FIRST_64_OPERANDS, "%64, %65", "%66", options("%67, %68"),                    \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[0]), KC_FRAGMENT_OPERANDS(constraint, fragments[1])); \
  } else if constexpr (Width == 160) {                                                                            \
    KC_WGMMA_ASM("m64n160" form, KC_FIRST_80_OPERANDS, "%80, %81", "%82", options("%83, %84"),                    \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[0]), KC_FRAGMENT_OPERANDS(constraint, fragments[1]),  \
                 KC_HALF_FRAGMENT_OPERANDS(constraint, fragments[2]));                                            \
  } else if constexpr (Width == 192) {                                                                            \
    KC_WGMMA_ASM("m64n192" form, KC_FIRST_96_OPERANDS, "%96, %97", "%98", options("%99, %100"),                   \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[0]), KC_FRAGMENT_OPERANDS(constraint, fragments[1]),  \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[2]));                                                 \
  } else {                                                                                                        \
    static_assert(Width == 256);                                                                                  \
    KC_WGMMA_ASM("m64n256" form, KC_FIRST_128_OPERANDS, "%128, %129", "%130", options("%131, %132"),              \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[0]), KC_FRAGMENT_OPERANDS(constraint, fragments[1]),  \
                 KC_FRAGMENT_OPERANDS(constraint, fragments[2]), KC_FRAGMENT_OPERANDS(constraint, fragments[3])); \
  }

// The same with the left operand in registers.
#define KC_WGMMA_FROM_REGISTERS_ASM(shape, sums, operands, flag, options, ...)                      \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " flag                                           \
               ", 0;\n"                                                                             \
               "wgmma.mma_async.sync.aligned." shape " {" sums "}, " operands ", add" options "; }" \
               : __VA_ARGS__                                                                        \
               : KC_BLOCK_OPERANDS("r", a), "l"(b), "r"(int{accumulate})                            \
               : "memory")

#define KC_WGMMA_FROM_REGISTERS(form, options)                                                                     \
  if constexpr (Columns == 64) {                                                                                   \
    KC_WGMMA_FROM_REGISTERS_ASM("m64n64" form, KC_FIRST_32_OPERANDS, "{%32, %33, %34, %35}, %36", "%37", options,  \
                                KC_FRAGMENT_OPERANDS("+f", fragments[0]));                                         \
  } else if constexpr (Columns == 128) {                                                                           \
    KC_WGMMA_FROM_REGISTERS_ASM("m64n128" form, KC_FIRST_64_OPERANDS, "{%64, %65, %66, %67}, %68", "%69", options, \
                                KC_FRAGMENT_OPERANDS("+f", fragments[0]),                                          \
                                KC_FRAGMENT_OPERANDS("+f", fragments[1]));                                         \
  } else {                                                                                                         \
    KC_WGMMA_FROM_REGISTERS_ASM(                                                                                   \
        "m64n256" form, KC_FIRST_128_OPERANDS, "{%128, %129, %130, %131}, %132", "%133", options,                  \
        KC_FRAGMENT_OPERANDS("+f", fragments[0]), KC_FRAGMENT_OPERANDS("+f", fragments[1]),                        \
        KC_FRAGMENT_OPERANDS("+f", fragments[2]), KC_FRAGMENT_OPERANDS("+f", fragments[3]));                       \
  }

// What follows the operands. No operand is negated, and only those of 16 bits can be transposed.
#define KC_INTEGER_OPTIONS(transposes) ""
#define KC_FP8_OPTIONS(transposes) ", 1, 1"
#define KC_16_BIT_OPTIONS(transposes) ", 1, 1, " transposes

// Waits until no more than `Pending` of the warp's groups are unfinished.
template <int Pending>
KC_HD void await_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// A thread's accumulators. Warp w of the warpgroup has rows 16 w to 16 w + 15.
template <Element Type, int Columns, Element TypeB = Type>
struct WgmmaSums {
  static_assert(Columns == 64 || Columns == 128 || Columns == 256);
  using Fragment = SumFragment<typename SumOf<Type>::Type, 8>;
  static constexpr int kFragments = Columns / Fragment::kColumns;

  Fragment fragments[kFragments];

  // Starts one group, which multiplies `Slices` slices from the shared addresses `a` and `b`. Nothing may touch the
  // sums, but further groups, until await_wgmma has covered it and pin() has been called.
  // Only the first `Width` columns are summed.
  template <int Slices, bool TransposedA = false, bool TransposedB = false, int Width = Columns>
  KC_HD void start(uint32_t a, uint32_t b, bool accumulate, int first_slice = 0) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {
      multiply<TransposedA, TransposedB, Width>(descriptor(a, first_slice + slice, TransposedA),
                                                descriptor(b, first_slice + slice, TransposedB),
                                                accumulate || slice > 0);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // The same with slices of the left operand in registers, which must then be left alone too. place_b(slice) is
  // where that slice's step of b starts. In 16 bits, b is transposed.
  template <int Slices, class PlaceB>
  KC_HD void start_from_registers(const uint32_t (*a)[4], const PlaceB& place_b, bool accumulate) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int slice = 0; slice < Slices; ++slice) {
      multiply_registers(a[slice], descriptor(place_b(slice), slice % kStepSlices, Type != Element::kE4m3),
                         accumulate || slice > 0);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  // The compiler takes a wgmma to be finished when it is issued. This keeps it from moving any use of the sums
  // across a wait or a fence.
  KC_HD void pin() {
#pragma unroll
    for (Fragment& fragment : fragments) {
      if constexpr (Type == Element::kInt8) {
        asm volatile("" : KC_FRAGMENT_OPERANDS("+r", fragment)::"memory");
      } else {
        asm volatile("" : KC_FRAGMENT_OPERANDS("+f", fragment)::"memory");
      }
    }
  }

 private:
  KC_HD static uint64_t descriptor(uint32_t address, int slice, bool transposed) {
    constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
    return matrix_descriptor(slice_start(address, slice, transposed), TmaShape::kSwizzleBytes, kSwizzle128);
  }

  KC_HD void multiply_registers(const uint32_t (&a)[4], uint64_t b, bool accumulate) {
    if constexpr (Type == Element::kF16) {
      KC_WGMMA_FROM_REGISTERS("k16.f32.f16.f16", KC_16_BIT_OPTIONS("1"))
    } else if constexpr (Type == Element::kBf16) {
      KC_WGMMA_FROM_REGISTERS("k16.f32.bf16.bf16", KC_16_BIT_OPTIONS("1"))
    } else {
      static_assert(Type == Element::kE4m3 && TypeB == Type);
      KC_WGMMA_FROM_REGISTERS("k32.f32.e4m3.e4m3", KC_FP8_OPTIONS(""))
    }
  }

  template <bool TransposedA, bool TransposedB, int Width>
  KC_HD void multiply(uint64_t a, uint64_t b, bool accumulate) {
    using enum Element;
    if constexpr (Type == kInt8) {
      KC_WGMMA("k32.s32.s8.s8", KC_INTEGER_OPTIONS, "+r")
    } else if constexpr (Type == kF16) {
      KC_WGMMA("k16.f32.f16.f16", KC_16_BIT_OPTIONS, "+f")
    } else if constexpr (Type == kBf16) {
      KC_WGMMA("k16.f32.bf16.bf16", KC_16_BIT_OPTIONS, "+f")
    } else if constexpr (Type == kE4m3 && TypeB == kE4m3) {
      KC_WGMMA("k32.f32.e4m3.e4m3", KC_FP8_OPTIONS, "+f")
    } else if constexpr (Type == kE4m3) {
      KC_WGMMA("k32.f32.e4m3.e5m2", KC_FP8_OPTIONS, "+f")
    } else if constexpr (TypeB == kE4m3) {
      KC_WGMMA("k32.f32.e5m2.e4m3", KC_FP8_OPTIONS, "+f")
    } else {
      KC_WGMMA("k32.f32.e5m2.e5m2", KC_FP8_OPTIONS, "+f")
    }
  }
};
// NOLINTEND(bugprone-branch-clone)

#undef KC_16_BIT_OPTIONS
#undef KC_FP8_OPTIONS
#undef KC_INTEGER_OPTIONS
#undef KC_WGMMA_FROM_REGISTERS
#undef KC_WGMMA_FROM_REGISTERS_ASM
#undef KC_WGMMA
#undef KC_WGMMA_ASM
#undef KC_FIRST_128_OPERANDS
#undef KC_FIRST_96_OPERANDS
#undef KC_FIRST_80_OPERANDS
#undef KC_FIRST_64_OPERANDS

}  // namespace kernelc::cuda
