// Operations on 32-bit words that are one instruction each on a GPU.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

struct WordPair {
  uint32_t low;
  uint32_t high;
};

// A funnel shift moves two words as one, and gives the high word if to the left, and the low one if to the right.
// Distances beyond 32 count as 32.
//
// dot_bytes adds the dot product of two words' four bytes to a sum. dot_pair adds that of two 16-bit halves with
// pair 0 or 1 of a word's bytes.
//
// byte_signs fills each byte with its top bit.
//
// subnormal_product reads a word below 2^23 as a float, multiplies it, and reads the result as a word. That is the
// exact product, rounded to the nearest whole number.
#ifdef __CUDACC__
KC_HD WordPair words_of(double x) {
  WordPair words;
  asm("mov.b64 {%0, %1}, %2;" : "=r"(words.low), "=r"(words.high) : "d"(x));
  return words;
}
KC_HD uint64_t join_words(uint32_t high, uint32_t low) {
  uint64_t joined;
  asm("mov.b64 %0, {%1, %2};" : "=l"(joined) : "r"(low), "r"(high));
  return joined;
}
// Written out, so that no option of the compiler can flush it to zero.
KC_HD uint32_t subnormal_product(uint32_t word, float factor) {
  uint32_t product;
  asm("mul.rn.f32 %0, %1, %2;" : "=r"(product) : "r"(word), "f"(factor));
  return product;
}
KC_HD uint32_t funnel_left(uint32_t high, uint32_t low, uint32_t by) { return __funnelshift_lc(low, high, by); }
KC_HD uint32_t funnel_right(uint32_t high, uint32_t low, uint32_t by) { return __funnelshift_rc(low, high, by); }
KC_HD int leading_zeros(uint32_t word) { return __clz(static_cast<int>(word)); }
KC_HD int count_ones(uint32_t word) { return __popc(word); }
KC_HD uint32_t byte_signs(uint32_t word) {
  uint32_t signs;
  asm("prmt.b32 %0, %1, 0, 0xBA98;" : "=r"(signs) : "r"(word));
  return signs;
}
// The intrinsics for these are volatile, so the compiler would load their operands afresh for each.
KC_HD uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  uint32_t total;
  asm("dp4a.u32.u32 %0, %1, %2, %3;" : "=r"(total) : "r"(a), "r"(b), "r"(sum));
  return total;
}
KC_HD uint32_t dot_pair(uint32_t halves, uint32_t bytes, int pair, uint32_t sum) {
  uint32_t totals[2];
  asm("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(totals[0]) : "r"(halves), "r"(bytes), "r"(sum));
  asm("dp2a.hi.u32.u32 %0, %1, %2, %3;" : "=r"(totals[1]) : "r"(halves), "r"(bytes), "r"(sum));
  return pair == 0 ? totals[0] : totals[1];
}
#else
KC_HD WordPair words_of(double x) {
  return {static_cast<uint32_t>(bits_of(x)), static_cast<uint32_t>(bits_of(x) >> 32)};
}
KC_HD uint64_t join_words(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }
KC_HD uint32_t subnormal_product(uint32_t word, float factor) { return bits_of(float_from(word) * factor); }
KC_HD uint32_t funnel_left(uint32_t high, uint32_t low, uint32_t by) {
  return join_words(high, low) << lesser(by, 32U) >> 32;
}
KC_HD uint32_t funnel_right(uint32_t high, uint32_t low, uint32_t by) {
  return join_words(high, low) >> lesser(by, 32U);
}
KC_HD int leading_zeros(uint32_t word) { return 32 - bit_length(word); }
KC_HD int count_ones(uint32_t word) { return __builtin_popcount(word); }
KC_HD uint32_t byte_signs(uint32_t word) { return (word >> 7 & 0x01010101) * 0xFF; }
KC_HD uint32_t dot_bytes(uint32_t a, uint32_t b, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xFF) * (b >> shift & 0xFF);
  return sum;
}
KC_HD uint32_t dot_pair(uint32_t halves, uint32_t bytes, int pair, uint32_t sum) {
  bytes >>= 16 * pair;
  return sum + (halves & 0xFFFF) * (bytes & 0xFF) + (halves >> 16) * (bytes >> 8 & 0xFF);
}
#endif

}  // namespace kernelc::numerics
