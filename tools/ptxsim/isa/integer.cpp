// Integer arithmetic. Signed overflow wraps here: the library is compiled with -fwrapv.
#include <limits>

#include "tools/ptxsim/isa/lanewise.hpp"
#include "tools/ptxsim/isa/opcodes.hpp"

namespace kernelc::ptxsim {
namespace {

template <class T>
using Twice = std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                                 std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>;

Type take_integer_type(Decoder& d) {
  return d.take_type({Type::kU16, Type::kU32, Type::kU64, Type::kS16, Type::kS32, Type::kS64});
}

Slot difference(Decoder& d, Slot a, Slot b) {
  return with_word(a.wide, [&]<class T>(T) { return apply(d, [](T x, T y) { return x - y; }, a, b); });
}

// a + b or a - b, with the flag going in, coming out, or both. A subtraction adds the complement, so it sets the
// flag when there is no borrow. The manual has it the other way, but NVIDIA's own 128-bit division relies on this.
Slot carrying(Decoder& d, Slot a, Slot b, bool subtract, bool carry_in, bool carry_out) {
  const Slot flag = d.symbols().carry_flag();
  const Slot in = carry_in ? flag : d.constant(subtract);
  if (subtract) b = bitwise(d, 2, b, d.constant(~uint64_t{0}, b.wide));
  return with_word(a.wide, [&]<class T>(T) {
    const Slot result = apply(d, [](T x, T y, uint32_t c) { return x + y + (c & 1); }, a, b, in);
    const auto wrapped = [](T total, T x, uint32_t c) -> uint32_t { return (total < x) | ((total == x) & c); };
    if (carry_out) d.emit(lanewise(wrapped), flag, {result, a, in});
    return result;
  });
}

Slot combine(Decoder& d, Slot a, Slot b, bool subtract) {
  const bool carry_in = d.opcode().ends_with('c');
  const bool carry_out = d.take("cc");
  if (carry_in || carry_out) return carrying(d, a, b, subtract, carry_in, carry_out);
  if (a.wide || !d.take("sat")) return subtract ? difference(d, a, b) : sum(d, a, b);
  return apply(
      d,
      [](int32_t x, int32_t y, int32_t sign) {
        return static_cast<int32_t>(std::clamp<int64_t>(x + int64_t{y} * sign, INT32_MIN, INT32_MAX));
      },
      a, b, d.constant(subtract ? -1 : 1));
}

// If the statement is on pairs of 16-bit integers, applies `step` to each half, extended to 32 bits.
template <class Step>
bool decode_on_halves(Decoder& d, Step step) {
  const int form = d.take_any({"u16x2", "s16x2"});
  if (form < 0) return false;
  d.require_sm(90);
  const Type type = form == 0 ? Type::kU16 : Type::kS16;
  const auto half = [&](size_t index, uint32_t offset) {
    return extended(d, bit_field(d, d.source(index, Type::kB32), offset), type);
  };
  d.write(packed(d, step(type, half(1, 0), half(2, 0)), step(type, half(1, 16), half(2, 16)), 16), Type::kB32);
  return true;
}

void add_or_subtract(Decoder& d) {
  if (d.opcode() == "add" && decode_on_halves(d, [&](Type, Slot a, Slot b) { return sum(d, a, b); })) return;
  const Type type = take_integer_type(d);
  d.write(combine(d, d.source(1, type), d.source(2, type), d.opcode().starts_with("sub")), type);
}

Slot product(Decoder& d, Type type) {
  enum { kLow, kHigh, kWide };
  const int part = d.choose({"lo", "hi", "wide"});
  if (part == kWide && bits_of(type) == 64) d.refuse("there is no wide product of 64-bit values");
  const Slot a = part == kLow ? d.source(1, type) : integer_source(d, 1, type);
  const Slot b = part == kLow ? d.source(2, type) : integer_source(d, 2, type);
  if (part == kLow || bits_of(type) == 16) {
    const Slot low = with_word(a.wide, [&]<class T>(T) { return apply(d, [](T x, T y) { return x * y; }, a, b); });
    return part == kHigh ? bit_field(d, low, 16) : low;
  }
  if (part == kWide) {
    return is_signed(type) ? apply(
                                 d, [](int32_t x, int32_t y) { return int64_t{x} * y; }, a, b)
                           : apply(d, [](uint32_t x, uint32_t y) { return uint64_t{x} * y; }, a, b);
  }
  return with_integer(type, [&]<class T>(T) {
    return apply(d, [](T x, T y) { return static_cast<T>(Twice<T>{x} * y >> (8 * sizeof(T))); }, a, b);
  });
}

Slot product24(Decoder& d, Type type) {
  const Slot shift = d.constant(d.choose({"lo", "hi"}) == 0 ? 0 : 16);
  return apply(
      d,
      [](int32_t x, int32_t y, int32_t by, int32_t keep) {
        return static_cast<int32_t>(int64_t{(x << 8 >> 8) & keep} * ((y << 8 >> 8) & keep) >> by);
      },
      d.source(1, type), d.source(2, type), shift, d.constant(is_signed(type) ? ~0U : 0xffffff));
}

void multiply(Decoder& d) {
  const Type type = take_integer_type(d);
  Slot result = d.opcode().ends_with("24") ? product24(d, type) : product(d, type);
  if (d.opcode().starts_with("mad")) {
    result = combine(d, result, d.source(3, result.wide ? Type::kB64 : Type::kB32), false);
  }
  d.write(result, type);
}

// Division by zero gives all ones, as the hardware's routine does.
template <class T>
T quotient(T x, T y) {
  if (y == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && y == static_cast<T>(-1) ? -x : x / y;
}

void divide(Decoder& d) {
  const Type type = take_integer_type(d);
  const Slot a = integer_source(d, 1, type);
  const Slot b = integer_source(d, 2, type);
  with_integer(type, [&]<class T>(T) {
    d.write(d.opcode() == "div"
                ? apply(
                      d, [](T x, T y) { return quotient(x, y); }, a, b)
                : apply(
                      d, [](T x, T y) { return y == 0 ? static_cast<T>(-1) : x - quotient(x, y) * y; }, a, b),
            type);
  });
}

Slot extreme(Decoder& d, Type type, bool largest, Slot a, Slot b) {
  return with_integer(type, [&]<class T>(T) {
    return largest ? apply(
                         d, [](T x, T y) { return x > y ? x : y; }, a, b)
                   : apply(d, [](T x, T y) { return x < y ? x : y; }, a, b);
  });
}

void min_or_max(Decoder& d) {
  const bool rectifies = d.take("relu");
  if (rectifies) d.require_sm(90);
  const auto step = [&](Type type, Slot a, Slot b) {
    if (rectifies && (!is_signed(type) || a.wide)) d.refuse("this type has no .relu");
    const Slot result = extreme(d, type, d.opcode() == "max", a, b);
    return rectifies ? extreme(d, type, true, result, d.constant(0)) : result;
  };
  if (decode_on_halves(d, step)) return;
  const Type type = take_integer_type(d);
  d.write(step(type, integer_source(d, 1, type), integer_source(d, 2, type)), type);
}

void negate_or_abs(Decoder& d) {
  const Type type = d.take_type({Type::kS16, Type::kS32, Type::kS64});
  const Slot a = integer_source(d, 1, type);
  const Slot negative = difference(d, d.constant(0, a.wide), a);
  d.write(d.opcode() == "neg" ? negative : extreme(d, type, true, a, negative), type);
}

void sum_of_absolute_difference(Decoder& d) {
  const Type type = take_integer_type(d);
  const Slot a = integer_source(d, 1, type);
  const Slot b = integer_source(d, 2, type);
  const Slot distance = difference(d, extreme(d, type, true, a, b), extreme(d, type, false, a, b));
  d.write(sum(d, distance, d.source(3, type)), type);
}

// The dot product of a's `Count` parts with b's low `Count` bytes. Bit 0 of `is_unsigned` is for a, bit 1 for b.
template <int Count>
Handler dot_product() {
  return lanewise([](int32_t a, int32_t b, int32_t total, int32_t is_unsigned) {
    constexpr int kBits = 32 / Count;
    const int32_t keep_a = ((is_unsigned & 1) << kBits) - 1;
    const int32_t keep_b = ((is_unsigned & 2) << 7) - 1;
    for (int i = 0; i < Count; ++i) {
      total += ((a << (32 - kBits * (i + 1)) >> (32 - kBits)) & keep_a) * ((b << (24 - 8 * i) >> 24) & keep_b);
    }
    return total;
  });
}

void dot(Decoder& d) {
  const bool a_unsigned = d.take_type({Type::kU32, Type::kS32}) == Type::kU32;
  const bool b_unsigned = d.take_type({Type::kU32, Type::kS32}) == Type::kU32;
  const bool four = d.opcode() == "dp4a";
  const Slot b = bit_field(d, d.source(2, Type::kB32), four ? 0 : 16 * d.choose({"lo", "hi"}));
  d.emit(four ? dot_product<4>() : dot_product<2>(), d.destination(0, Type::kB32),
         {d.source(1, Type::kB32), b, d.source(3, Type::kB32), d.constant(a_unsigned + 2 * b_unsigned)});
}

}  // namespace

Opcodes integer_opcodes() {
  return {{"add", add_or_subtract},
          {"addc", add_or_subtract},
          {"sub", add_or_subtract},
          {"subc", add_or_subtract},
          {"mul", multiply},
          {"mad", multiply},
          {"madc", multiply},
          {"mul24", multiply},
          {"mad24", multiply},
          {"div", divide},
          {"rem", divide},
          {"min", min_or_max},
          {"max", min_or_max},
          {"neg", negate_or_abs},
          {"abs", negate_or_abs},
          {"sad", sum_of_absolute_difference},
          {"dp4a", dot},
          {"dp2a", dot}};
}

}  // namespace kernelc::ptxsim
