// wgmma with widened weights as its left operand, from registers, and 16 or 128 rows of activations as its right.
#pragma once

#include "backends/cuda/device/ptx/wgmma.cuh"

namespace kernelc::cuda {

#define KC_WEIGHTS_WGMMA_ASM(shape, operands, flag, ...)                                 \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, " flag                                \
               ", 0;\n"                                                                  \
               "wgmma.mma_async.sync.aligned." shape " " operands ", add, 1, 1, 0; }"    \
               : __VA_ARGS__                                                             \
               : KC_BLOCK_OPERANDS("r", weights), "l"(activations), "r"(int{accumulate}) \
               : "memory")

#define KC_WEIGHTS_WGMMA(types)                                                                               \
  if constexpr (Count == 1) {                                                                                 \
    KC_WEIGHTS_WGMMA_ASM("m64n16k16.f32." types, "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11}, %12", \
                         "%13", KC_BLOCK_OPERANDS("+f", sums[0].blocks[0]),                                   \
                         KC_BLOCK_OPERANDS("+f", sums[0].blocks[1]));                                         \
  } else {                                                                                                    \
    KC_WEIGHTS_WGMMA_ASM("m64n128k16.f32." types,                                                             \
                         "{" KC_FIRST_32_OPERANDS                                                             \
                         ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"   \
                         ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}"  \
                         ", {%64, %65, %66, %67}, %68",                                                       \
                         "%69", KC_FRAGMENT_OPERANDS("+f", sums[0]), KC_FRAGMENT_OPERANDS("+f", sums[1]));    \
  }

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// Starts the product of one slice. `activations` is its descriptor.
template <Element Type, int Blocks, int Count>
KC_HD void start_weights_wgmma(const uint32_t (&weights)[4], uint64_t activations, bool accumulate,
                               SumFragment<float, Blocks> (&sums)[Count]) {
  static_assert((Count == 1 && Blocks == 2) || (Count == 2 && Blocks == 8));
  if constexpr (Type == Element::kF16) {
    KC_WEIGHTS_WGMMA("f16.f16")
  } else {
    KC_WEIGHTS_WGMMA("bf16.bf16")
  }
}
// NOLINTEND(bugprone-branch-clone)

#undef KC_WEIGHTS_WGMMA
#undef KC_WEIGHTS_WGMMA_ASM

// As WgmmaSums::pin.
template <int Blocks, int Count>
KC_HD void pin_sums(SumFragment<float, Blocks> (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count * Blocks; ++i)
    asm volatile("" : KC_BLOCK_OPERANDS("+f", sums[i / Blocks].blocks[i % Blocks])::"memory");
}

}  // namespace kernelc::cuda
