// Products of 64-bit fixed-point numbers on the tensor cores, with the bytes of each number as its slices.
//
// A lane's number fills its eight places along k, so splitting is only a shift. The other operand's bytes are
// reversed, and moved up one more place for each column. Column c of the product is then the sum of all products
// of slices with the weight 256^(7 + c). Lower weights are dropped, which costs less than 2^-58 of a full-scale
// product.
#pragma once

#include "backends/cuda/device/emulation_arguments.hpp"
#include "backends/cuda/device/mainloop/mma_operands.cuh"
#include "numerics/exact/fixed_sum.hpp"

namespace kernelc::cuda {

struct Slices {
  uint64_t bytes;
  bool negative;  // false where each byte has its own sign

  KC_HD uint32_t low() const { return static_cast<uint32_t>(bytes); }
  KC_HD uint32_t high() const { return static_cast<uint32_t>(bytes >> 32); }
  KC_HD Slices reversed() const {
    return {uint64_t{__byte_perm(low(), 0, 0x0123)} << 32 | __byte_perm(high(), 0, 0x0123), negative};
  }
  // Of reversed slices.
  KC_HD Slices for_column(int column) const { return {bytes << (8 * column), negative}; }
};

// A unit has:
//   kBits                           magnitudes are below 2^this
//   kProducts                       the multiply-adds that one product takes
//   split(magnitude, negative)
//   multiply(sums, upper, lower, b) adds the products of each row's four lanes: `upper` for the rows 0 to 7, and
//                                   `lower` for the rest. Eight calls may add to one set of sums
//   whole(sum)                      as an integer
struct Int8Slices {
  static constexpr int kBits = 62;
  static constexpr int kProducts = 64;
  using Sum = int32_t;

  // With 128 added to each lower byte and then flipped away, every byte is a signed digit.
  KC_HD static Slices split(uint64_t magnitude, bool negative) {
    constexpr uint64_t kMiddles = 0x0080808080808080;
    return {(negative ? kMiddles - magnitude : kMiddles + magnitude) ^ kMiddles, false};
  }
  KC_HD static void multiply(Sum (&sums)[4], const Slices& upper, const Slices& lower, const Slices& b) {
    Int8Operand::multiply(sums, {{upper.low(), lower.low(), upper.high(), lower.high()}}, {{b.low(), b.high()}}, 0);
  }
  KC_HD static int32_t whole(Sum sum) { return sum; }
};

struct FloatSlices {
  static constexpr int kBits = 64;
  using Sum = float;

  KC_HD static Slices split(uint64_t magnitude, bool negative) { return {magnitude, negative}; }
};

// A byte, read as an f16, is a subnormal number that is 2^24 too small.
struct F16Slices : FloatSlices {
  static constexpr int kProducts = 64;

  KC_HD static void multiply(Sum (&sums)[4], const Slices& upper, const Slices& lower, const Slices& b) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto pair = [&](const Slices& x, uint32_t selector) {
        return __byte_perm(half == 0 ? x.low() : x.high(), x.negative ? 0x80 : 0, selector);
      };
      FloatOperand<Element::kF16>::multiply(
          sums, {{pair(upper, 0x4140), pair(lower, 0x4140), pair(upper, 0x4342), pair(lower, 0x4342)}},
          {{pair(b, 0x4140), pair(b, 0x4342)}}, 0);
    }
  }
  KC_HD static int32_t whole(Sum sum) { return __float2int_rn(sum * 0x1p48F); }
};

// A nibble, read as an E4M3, is a number that is 2^9 too small. No sum in the unit passes the 14 bits that it
// keeps.
struct Fp8Slices : FloatSlices {
  static constexpr int kProducts = 256;

  KC_HD static void multiply(Sum (&sums)[4], const Slices& upper, const Slices& lower, const Slices& b) {
    const auto nibbles = [](const Slices& x, int word, int which) {
      return ((word == 0 ? x.low() : x.high()) >> (4 * which) & 0x0F0F0F0F) | (x.negative ? 0x80808080 : 0);
    };
    float by_weight[3][4] = {};
#pragma unroll
    for (int pairing = 0; pairing < 4; ++pairing) {
      const int i = pairing / 2;
      const int j = pairing % 2;
      FloatOperand<Element::kE4m3>::multiply(
          by_weight[i + j],
          {{nibbles(upper, 0, i), nibbles(lower, 0, i), nibbles(upper, 1, i), nibbles(lower, 1, i)}},
          {{nibbles(b, 0, j), nibbles(b, 1, j)}}, 0);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += fmaf(fmaf(by_weight[2][i], 16, by_weight[1][i]), 16, by_weight[0][i]);
  }
  KC_HD static int32_t whole(Sum sum) { return __float2int_rn(sum * 0x1p18F); }
};

// The slices of x · 2^-shift, where x at a shift of 0 is at full scale.
template <class Unit>
KC_HD Slices slices_of(const numerics::Normalized& x, int shift = 0) {
  return Unit::split(x.mantissa >> (64 - Unit::kBits) >> numerics::lesser(shift, 63), x.negative);
}

// What the columns 2·pair and 2·pair + 1 add to a sum of at most 2^term_bits products, in units of 2^(term_bits -
// 62) of a full-scale one.
template <class Unit>
KC_HD int64_t share_of_columns(int32_t first, int32_t second, int pair, int term_bits) {
  const int64_t both = first + int64_t{second} * 256;
  const int shift = 16 * pair - (2 * Unit::kBits - 118 + term_bits);
  return shift >= 0 ? both << shift : both >> -shift;
}

// The methods that multiply without the tensor cores.
struct Native {};
struct WideIntegers {
  static constexpr int kProducts = 1;
};

// Each block of a launch may call it.
template <class Method>
KC_HD void count_sums(const EmulationCounters& counters, int64_t sums) {
  if constexpr (requires { Method::kProducts; }) {
    if (counters.sums == nullptr || blockIdx.x != 0 || threadIdx.x != 0) return;
    atomicMax(counters.products, uint64_t{Method::kProducts});
    atomicAdd(counters.sums, static_cast<uint64_t>(sums));
  }
}

// For a sum that is computed again, which it may be only because its neighbour was rejected.
KC_HD void count_redone(const EmulationCounters& counters, bool was_rejected = true) {
  if (counters.redone == nullptr) return;
  atomicAdd(counters.redone, uint64_t{1});
  if (was_rejected) atomicAdd(counters.rejected, uint64_t{1});
}

}  // namespace kernelc::cuda
