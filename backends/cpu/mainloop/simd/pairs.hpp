// vdpbf16ps multiplies two terms in each lane. On bf16 values that are far from subnormal it gives the very bits of
// two fused multiply-adds, the high halves' first. So widened operands are folded into pairs wherever that holds.
#pragma once

#include "backends/cpu/mainloop/simd/piece.hpp"

namespace kernelc::cpu::KC_PATH {

#ifdef __AVX512F__

inline constexpr bool kHasPairs = true;

// The instruction was timed, and its order of sums checked, only on AMD's processors.
inline bool prefers_pairs() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"); }

// Assembly, so that the compiler need not be allowed this extension everywhere.
[[gnu::always_inline]] inline Floats add_pair_products(Floats a, Floats b, Floats sums) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

#else

inline constexpr bool kHasPairs = false;
inline bool prefers_pairs() { return false; }
Floats add_pair_products(Floats a, Floats b, Floats sums);

#endif

class Pairer {
 public:
  [[gnu::always_inline]] FloatBits pair(Floats first, Floats second) {
    note(first);
    note(second);
    return FloatBits(first) | FloatBits(second) >> 16;
  }

  bool were_all_exact() const {
    // With both operands this large, the last bit of every product, and so every sum but 0, is a normal number.
    constexpr uint32_t kLeast = (127 - 55) << 23;
    const Words is_bad = ((any_bits_ & 0xFFFF) != 0) | (below_least_ < kLeast - 1);
    return merge_lanes(is_bad, [](Words a, Words b) { return a | b; })[0] == 0;
  }

 private:
  [[gnu::always_inline]] void note(Floats x) {
    const FloatBits below = FloatBits(magnitude(x)) - 1;
    any_bits_ |= FloatBits(x);
    below_least_ = below < below_least_ ? below : below_least_;
  }

  FloatBits any_bits_{};
  FloatBits below_least_ = ~FloatBits{};  // one less than the least magnitude, so that 0 wraps out of the way
};

template <size_t... Lane>
[[gnu::always_inline]] inline FloatBits pair_neighbours(Pairer& pairer, Floats a, Floats b,
                                                        std::index_sequence<Lane...> /*lanes*/) {
  return pairer.pair(__builtin_shufflevector(a, b, (2 * Lane)...),
                     __builtin_shufflevector(a, b, (2 * Lane + 1)...));
}

inline bool pair_rows(float* x, int64_t rows, int64_t size_k) {
  Pairer pairer;
  for (int64_t row = 0; row < rows; ++row, x += kLeftStride) {
    for (int64_t term = 0; term < size_k; term += 2 * kFloatLanes) {
      const Floats next = term + kFloatLanes < size_k ? load_floats(x + term + kFloatLanes) : Floats{};
      save(x + term / 2,
           pair_neighbours(pairer, load_floats(x + term), next, std::make_index_sequence<kFloatLanes>()));
    }
  }
  return pairer.were_all_exact();
}

inline bool pair_panels(float* panel, int64_t rows, int64_t size_k) {
  Pairer pairer;
  for (int64_t row = 0; row < rows; row += kPanelColumns, panel += size_k * kPanelColumns) {
    for (int64_t term = 0; term < size_k; term += 2) {
      KC_UNROLL_ALL
      for (int64_t i = 0; i < kPanelColumns; i += kFloatLanes) {
        const float* from = panel + term * kPanelColumns + i;
        const Floats next = term + 1 < size_k ? load_floats(from + kPanelColumns) : Floats{};
        save(panel + term / 2 * kPanelColumns + i, pairer.pair(load_floats(from), next));
      }
    }
  }
  return pairer.were_all_exact();
}

}  // namespace kernelc::cpu::KC_PATH
