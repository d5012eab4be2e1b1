// Every opcode of a fused expression as a plain loop, for those that no vector path has.
#include <cmath>

#include "backends/cpu/fusion/expr_kernels.hpp"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cpu {
namespace {

using backends::Instruction;
using backends::Opcode;
namespace opcodes = numerics::opcodes;

template <class T>
const T* run_of(const MapOperands& in, int operand) {
  return static_cast<const T*>(in.runs[operand]);
}

// Function takes one operand or two.
template <class Out, class In, auto Function>
void map(void* out, const MapOperands& in, int64_t count) {
  const In* a = run_of<In>(in, 0);
  const In* b = run_of<In>(in, 1);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (requires { Function(In{}, In{}); }) {
      static_cast<Out*>(out)[i] = Function(a[i], b[i]);
    } else {
      static_cast<Out*>(out)[i] = Function(a[i]);
    }
  }
}

template <class T>
void select(void* out, const MapOperands& in, int64_t count) {
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = run_of<T>(in, run_of<bool>(in, 0)[i] ? 1 : 2)[i];
}

template <class T>
void compare(void* out, const MapOperands& in, int64_t count) {
  const auto outcomes = static_cast<int>(in.outcomes);
  const auto holds = [&](T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
      return opcodes::compare(a, b, outcomes);
    } else {
      return (outcomes & backends::kAsUnsigned) != 0
                 ? opcodes::compare(opcodes::as_unsigned(a), opcodes::as_unsigned(b), outcomes)
                 : opcodes::compare(opcodes::as_signed(a), opcodes::as_signed(b), outcomes);
    }
  };
  for (int64_t i = 0; i < count; ++i) static_cast<bool*>(out)[i] = holds(run_of<T>(in, 0)[i], run_of<T>(in, 1)[i]);
}

// Calls visit with a value of the type that a run has for the element.
template <class Visit>
Map with_run_type(kc_element element, const Visit& visit) {
  if (element == KC_ELEMENT_F64) return visit(double{});
  if (element == KC_ELEMENT_I64) return visit(int64_t{});
  if (element == KC_ELEMENT_I32) return visit(int32_t{});
  if (element == KC_ELEMENT_I16) return visit(int16_t{});
  if (element == KC_ELEMENT_I8) return visit(int8_t{});
  if (element == KC_ELEMENT_UI8) return visit(uint8_t{});
  return element == KC_ELEMENT_I1 ? visit(bool{}) : visit(float{});
}

template <class To, class From, bool Unsigned>
To cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_floating_point_v<To>) {
    return static_cast<To>(x);
  } else if constexpr (std::is_floating_point_v<From>) {
    return opcodes::truncated<To, Unsigned>(x);
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(opcodes::value_of<Unsigned>(x));
  } else {
    return opcodes::wrapped<To>(opcodes::value_of<Unsigned>(x));
  }
}

template <class From, bool Unsigned>
float rounded_to_odd(From x) {
  if constexpr (std::is_floating_point_v<From>) {
    return opcodes::rounded_to_odd(x);
  } else {
    return opcodes::integer_rounded_to_odd<Unsigned>(x);
  }
}

template <class From, bool Unsigned>
Map cast_map(kc_element to) {
  if (backends::is_narrow(to)) return map<float, From, rounded_to_odd<From, Unsigned>>;
  return with_run_type(to, []<class To>(To) -> Map { return map<To, From, cast<To, From, Unsigned>>; });
}

template <class Narrow>
auto bits_of_narrow(float x) {
  Narrow narrow = Narrow::nearest(x);
  // Infinity is a value of E5M2, though no cast gives it.
  if (std::is_same_v<Narrow, numerics::E5M2> && std::isinf(x)) ++narrow.bits;
  return narrow.bits;
}

template <class Narrow>
Map narrow_bits_map(bool to_bits) {
  using Bits = decltype(Narrow::bits);
  if (to_bits) return map<Bits, float, bits_of_narrow<Narrow>>;
  return map<float, Bits, [](Bits bits) { return Narrow{bits}.to_float(); }>;
}

// These two put -0 below +0, and skip a NaN.
template <class T>
T greater_of(T a, T b) {
  return std::isnan(b) || a > b || (a == b && std::signbit(b)) ? a : b;
}

template <class T>
T lesser_of(T a, T b) {
  return -greater_of(-a, -b);
}

#define KC_UNARY(opcode, result) \
  case Opcode::opcode:           \
    return map<T, T, [](T x) -> T { return result; }>;
#define KC_BINARY(opcode, result) \
  case Opcode::opcode:            \
    return map<T, T, [](T x, T y) -> T { return result; }>;

template <std::floating_point T>
Map arithmetic_map(Opcode opcode) {
  switch (opcode) {
    KC_BINARY(kRemf, std::fmod(x, y))
    KC_BINARY(kMaximumf, std::isunordered(x, y) ? x + y : greater_of(x, y))
    KC_BINARY(kMinimumf, std::isunordered(x, y) ? x + y : lesser_of(x, y))
    KC_BINARY(kMaxnumf, greater_of(x, y))
    KC_BINARY(kMinnumf, lesser_of(x, y))
    KC_BINARY(kCopysign, std::copysign(x, y))
    KC_BINARY(kPowf, std::pow(x, y))
    KC_BINARY(kAtan2, std::atan2(x, y))
    KC_UNARY(kSqrt, std::sqrt(x))
    KC_UNARY(kRsqrt, 1 / std::sqrt(x))
    KC_UNARY(kCbrt, std::cbrt(x))
    KC_UNARY(kExp, std::exp(x))
    KC_UNARY(kExp2, std::exp2(x))
    KC_UNARY(kExpm1, std::expm1(x))
    KC_UNARY(kLog, std::log(x))
    KC_UNARY(kLog2, std::log2(x))
    KC_UNARY(kLog10, std::log10(x))
    KC_UNARY(kLog1p, std::log1p(x))
    KC_UNARY(kSin, std::sin(x))
    KC_UNARY(kCos, std::cos(x))
    KC_UNARY(kTan, std::tan(x))
    KC_UNARY(kAsin, std::asin(x))
    KC_UNARY(kAcos, std::acos(x))
    KC_UNARY(kAtan, std::atan(x))
    KC_UNARY(kSinh, std::sinh(x))
    KC_UNARY(kCosh, std::cosh(x))
    KC_UNARY(kTanh, std::tanh(x))
    KC_UNARY(kAsinh, std::asinh(x))
    KC_UNARY(kAcosh, std::acosh(x))
    KC_UNARY(kAtanh, std::atanh(x))
    KC_UNARY(kErf, std::erf(x))
    KC_UNARY(kErfc, std::erfc(x))
    KC_UNARY(kFloor, std::floor(x))
    KC_UNARY(kCeil, std::ceil(x))
    KC_UNARY(kTrunc, std::trunc(x))
    KC_UNARY(kRound, std::round(x))
    KC_UNARY(kRoundeven, std::rint(x))
    default:
      return nullptr;
  }
}

template <std::integral T>
Map arithmetic_map(Opcode opcode) {
  switch (opcode) {
    KC_BINARY(kAddi, opcodes::addi(x, y))
    KC_BINARY(kSubi, opcodes::subi(x, y))
    KC_BINARY(kMuli, opcodes::muli(x, y))
    KC_BINARY(kDivsi, opcodes::divsi(x, y))
    KC_BINARY(kDivui, opcodes::divui(x, y))
    KC_BINARY(kRemsi, opcodes::remsi(x, y))
    KC_BINARY(kRemui, opcodes::remui(x, y))
    KC_BINARY(kFloordivsi, opcodes::floordivsi(x, y))
    KC_BINARY(kCeildivsi, opcodes::ceildivsi(x, y))
    KC_BINARY(kCeildivui, opcodes::ceildivui(x, y))
    KC_BINARY(kMaxsi, opcodes::maxsi(x, y))
    KC_BINARY(kMaxui, opcodes::maxui(x, y))
    KC_BINARY(kMinsi, opcodes::minsi(x, y))
    KC_BINARY(kMinui, opcodes::minui(x, y))
    KC_BINARY(kAndi, opcodes::andi(x, y))
    KC_BINARY(kOri, opcodes::ori(x, y))
    KC_BINARY(kXori, opcodes::xori(x, y))
    KC_BINARY(kShli, opcodes::shli(x, y))
    KC_BINARY(kShrsi, opcodes::shrsi(x, y))
    KC_BINARY(kShrui, opcodes::shrui(x, y))
    KC_UNARY(kAbsi, opcodes::absi(x))
    KC_UNARY(kCtlz, opcodes::ctlz(x))
    KC_UNARY(kCttz, opcodes::cttz(x))
    KC_UNARY(kCtpop, opcodes::ctpop(x))
    default:
      return nullptr;
  }
}

#undef KC_UNARY
#undef KC_BINARY

}  // namespace

Map bits_map(kc_element narrow, bool to_bits) {
  using namespace numerics;
  if (narrow == KC_ELEMENT_F16) return narrow_bits_map<F16>(to_bits);
  if (narrow == KC_ELEMENT_BF16) return narrow_bits_map<BF16>(to_bits);
  if (narrow == KC_ELEMENT_F8E4M3FN) return narrow_bits_map<E4M3>(to_bits);
  return narrow == KC_ELEMENT_F8E5M2 ? narrow_bits_map<E5M2>(to_bits) : narrow_bits_map<E8M0>(to_bits);
}

Map scalar_map(const Instruction& instruction, kc_element from) {
  const Opcode opcode = instruction.opcode;
  return with_run_type(opcode == Opcode::kSelect ? instruction.type : from, [&]<class T>(T) -> Map {
    if (opcode == Opcode::kSelect) return select<T>;
    if (opcode == Opcode::kCmpf || opcode == Opcode::kCmpi) return compare<T>;
    if (opcode == Opcode::kCast) return cast_map<T, false>(instruction.type);
    return opcode == Opcode::kUnsignedCast ? cast_map<T, true>(instruction.type) : arithmetic_map<T>(opcode);
  });
}

}  // namespace kernelc::cpu
