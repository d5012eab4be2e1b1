// The opcodes of fused expressions that C++ has no exact match for, under their own names. Every backend takes them
// from here. An integer is int64_t, int32_t, int16_t, int8_t, uint8_t or bool. Arithmetic has 32 bits or more, and
// its result wraps to the type.
#pragma once

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::numerics::opcodes {

template <class T>
inline constexpr int kWidth = 8 * sizeof(T);
template <>
inline constexpr int kWidth<bool> = 1;

// Such a type is never read as signed by a cast.
template <class T>
inline constexpr bool kIsUnsigned = static_cast<T>(-1) > T{};

KC_HD uint64_t as_unsigned(int64_t x) { return x; }
KC_HD uint32_t as_unsigned(int32_t x) { return x; }
KC_HD uint32_t as_unsigned(int16_t x) { return static_cast<uint16_t>(x); }
KC_HD uint32_t as_unsigned(int8_t x) { return static_cast<uint8_t>(x); }
KC_HD uint32_t as_unsigned(uint8_t x) { return x; }
KC_HD uint32_t as_unsigned(bool x) { return x ? 1 : 0; }
KC_HD int64_t as_signed(int64_t x) { return x; }
KC_HD int32_t as_signed(int32_t x) { return x; }
KC_HD int32_t as_signed(int16_t x) { return x; }
KC_HD int32_t as_signed(int8_t x) { return x; }
KC_HD int32_t as_signed(uint8_t x) { return static_cast<int8_t>(x); }
KC_HD int32_t as_signed(bool x) { return x ? -1 : 0; }

template <class T, class Integer>
KC_HD T wrapped(Integer x) {
  return static_cast<T>(kWidth<T> == 1 ? x & 1 : x);
}

// In `result`, a and b are the operands taken as signed, and x and y as unsigned.
#define KC_INTEGER_OPCODE(name, result)                                        \
  template <class T>                                                           \
  KC_HD T name(T left, T right = {}) {                                         \
    [[maybe_unused]] const auto a = as_signed(left), b = as_signed(right);     \
    [[maybe_unused]] const auto x = as_unsigned(left), y = as_unsigned(right); \
    return wrapped<T>(result);                                                 \
  }

KC_INTEGER_OPCODE(addi, x + y)
KC_INTEGER_OPCODE(subi, x - y)
KC_INTEGER_OPCODE(muli, (x * y))
KC_INTEGER_OPCODE(divsi, b == 0 ? 0 : b == -1 ? 0 - x : as_unsigned(a / b))
KC_INTEGER_OPCODE(divui, y == 0 ? 0 : x / y)
KC_INTEGER_OPCODE(remsi, b == 0 ? a : b == -1 ? 0 : a % b)
KC_INTEGER_OPCODE(remui, y == 0 ? x : x % y)
KC_INTEGER_OPCODE(floordivsi, divsi(a, b) - (b != 0 && remsi(a, b) != 0 && (a < 0) != (b < 0) ? 1 : 0))
KC_INTEGER_OPCODE(ceildivsi, divsi(a, b) + (b != 0 && remsi(a, b) != 0 && (a < 0) == (b < 0) ? 1 : 0))
KC_INTEGER_OPCODE(ceildivui, x == 0 || y == 0 ? 0 : (x - 1) / y + 1)
KC_INTEGER_OPCODE(maxsi, greater(a, b))
KC_INTEGER_OPCODE(maxui, greater(x, y))
KC_INTEGER_OPCODE(minsi, lesser(a, b))
KC_INTEGER_OPCODE(minui, lesser(x, y))
KC_INTEGER_OPCODE(andi, (x & y))
KC_INTEGER_OPCODE(ori, x | y)
KC_INTEGER_OPCODE(xori, x ^ y)
KC_INTEGER_OPCODE(shli, y < kWidth<T> ? x << y : 0)
KC_INTEGER_OPCODE(shrsi, a >> (y < kWidth<T> ? y : kWidth<T> - 1))
KC_INTEGER_OPCODE(shrui, y < kWidth<T> ? x >> y : 0)
KC_INTEGER_OPCODE(absi, a < 0 ? 0 - x : x)
KC_INTEGER_OPCODE(ctlz, kWidth<T> - bit_length(x))
KC_INTEGER_OPCODE(cttz, x == 0 ? kWidth<T> : trailing_zeros(x))
#ifdef __CUDACC__
KC_INTEGER_OPCODE(ctpop, __popcll(x))
#else
KC_INTEGER_OPCODE(ctpop, __builtin_popcountll(x))
#endif
#undef KC_INTEGER_OPCODE

// `outcomes` has a bit each for less, equal, greater and unordered, from the lowest up.
template <class T>
KC_HD bool compare(T a, T b, int outcomes) {
  return ((outcomes & 1) != 0 && a < b) || ((outcomes & 2) != 0 && a == b) || ((outcomes & 4) != 0 && a > b) ||
         ((outcomes & 8) != 0 && !(a <= b || a > b));
}

// These two give a float that rounds to any narrower type as x itself would: an inexact one has its last bit set.
KC_HD float rounded_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (!(nearest < x) && !(nearest > x)) return nearest;
  return float_from((bits_of(nearest) - ((nearest > x) == (x > 0) ? 1 : 0)) | 1);
}

KC_HD float rounded_to_odd(uint64_t magnitude, bool negative) {
  const uint64_t unit = uint64_t{1} << greater(bit_length(magnitude) - 24, 0);
  const uint64_t dropped = magnitude & (unit - 1);
  const auto odd = static_cast<float>((magnitude - dropped) | (dropped == 0 ? 0 : unit));
  return negative ? -odd : odd;
}

// The opcodes `cast` and `unsigned_cast` from a float or a double to an integer.
template <class T, bool Unsigned, class Real>
KC_HD T truncated(Real x) {
  if constexpr (kWidth<T> == 1) {
    return x >= 1 || (!Unsigned && x <= -1);
  } else {
    using Bits = decltype(as_unsigned(T{}));
    constexpr Bits kTop = Bits{1} << (kWidth<T> - 1);
    constexpr auto kEnd = static_cast<Real>(kTop);
    if constexpr (Unsigned || kIsUnsigned<T>)
      return static_cast<T>(x >= 2 * kEnd ? ~Bits{0} : x > 0 ? static_cast<Bits>(x) : 0);
    return x >= kEnd ? static_cast<T>(kTop - 1) : x > -kEnd ? static_cast<T>(x) : static_cast<T>(x < 0 ? kTop : 0);
  }
}

// An integer's value for those opcodes, to which a bool or a uint8_t is unsigned either way.
template <bool Unsigned, class T>
KC_HD auto value_of(T x) {
  if constexpr (Unsigned || kIsUnsigned<T>) {
    return as_unsigned(x);
  } else {
    return x;
  }
}

template <bool Unsigned, class T>
KC_HD float integer_rounded_to_odd(T x) {
  const auto value = value_of<Unsigned>(x);
  const bool negative = value != 0 && !(value > 0);
  return rounded_to_odd(negative ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value), negative);
}

}  // namespace kernelc::numerics::opcodes
