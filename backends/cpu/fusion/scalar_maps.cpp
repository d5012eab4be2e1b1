// Every verb of a formula as a plain loop, for those that no vector path has.
#include <cmath>
#include <cstring>

#include "backends/cpu/fusion/expr_kernels.hpp"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cpu {
namespace {

using backends::Instruction;
using backends::Verb;
namespace verbs = numerics::verbs;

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
      return verbs::compare(a, b, outcomes);
    } else {
      return (outcomes & backends::kAsUnsigned) != 0
                 ? verbs::compare(verbs::as_unsigned(a), verbs::as_unsigned(b), outcomes)
                 : verbs::compare(verbs::as_signed(a), verbs::as_signed(b), outcomes);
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
  return element == KC_ELEMENT_I1 ? visit(bool{}) : visit(float{});
}

template <class To, class From, bool Unsigned>
To cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_floating_point_v<To>) {
    return static_cast<To>(x);
  } else if constexpr (std::is_floating_point_v<From>) {
    return verbs::truncated<To, Unsigned>(x);
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(verbs::value_of<Unsigned>(x));
  } else {
    return verbs::wrapped<To>(verbs::value_of<Unsigned>(x));
  }
}

template <class From, bool Unsigned>
float rounded_to_odd(From x) {
  if constexpr (std::is_floating_point_v<From>) {
    return verbs::rounded_to_odd(x);
  } else {
    return verbs::integer_rounded_to_odd<Unsigned>(x);
  }
}

template <class From, bool Unsigned>
Map cast_map(kc_element to) {
  if (backends::is_narrow(to)) return map<float, From, rounded_to_odd<From, Unsigned>>;
  return with_run_type(to, []<class To>(To) -> Map { return map<To, From, cast<To, From, Unsigned>>; });
}

template <class To, class From>
float narrow_bitcast(float x) {
  From from = From::nearest(x);
  // Infinity is a value of E5M2, though no cast gives it.
  if (std::is_same_v<From, numerics::E5M2> && std::isinf(x)) ++from.bits;
  return To{from.bits}.to_float();
}

template <class From>
Map byte_bitcast_map(kc_element to) {
  using namespace numerics;
  if (to == KC_ELEMENT_F8E4M3FN) return map<float, float, narrow_bitcast<E4M3, From>>;
  if (to == KC_ELEMENT_F8E5M2) return map<float, float, narrow_bitcast<E5M2, From>>;
  return map<float, float, narrow_bitcast<E8M0, From>>;
}

template <class T>
void copy(void* out, const MapOperands& in, int64_t count) {
  std::memcpy(out, in.runs[0], count * sizeof(T));
}

Map bitcast_map(kc_element to, kc_element from) {
  using namespace numerics;
  if (to == from || !backends::is_narrow(to)) return backends::bytes_of(to) == 8 ? copy<int64_t> : copy<int32_t>;
  if (from == KC_ELEMENT_F16) return map<float, float, narrow_bitcast<BF16, F16>>;
  if (from == KC_ELEMENT_BF16) return map<float, float, narrow_bitcast<F16, BF16>>;
  if (from == KC_ELEMENT_F8E4M3FN) return byte_bitcast_map<E4M3>(to);
  return from == KC_ELEMENT_F8E5M2 ? byte_bitcast_map<E5M2>(to) : byte_bitcast_map<E8M0>(to);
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

#define KC_UNARY(verb, result) \
  case Verb::verb:             \
    return map<T, T, [](T x) -> T { return result; }>;
#define KC_BINARY(verb, result) \
  case Verb::verb:              \
    return map<T, T, [](T x, T y) -> T { return result; }>;

template <std::floating_point T>
Map arithmetic_map(Verb verb) {
  switch (verb) {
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
Map arithmetic_map(Verb verb) {
  switch (verb) {
    KC_BINARY(kAddi, verbs::addi(x, y))
    KC_BINARY(kSubi, verbs::subi(x, y))
    KC_BINARY(kMuli, verbs::muli(x, y))
    KC_BINARY(kDivsi, verbs::divsi(x, y))
    KC_BINARY(kDivui, verbs::divui(x, y))
    KC_BINARY(kRemsi, verbs::remsi(x, y))
    KC_BINARY(kRemui, verbs::remui(x, y))
    KC_BINARY(kFloordivsi, verbs::floordivsi(x, y))
    KC_BINARY(kCeildivsi, verbs::ceildivsi(x, y))
    KC_BINARY(kCeildivui, verbs::ceildivui(x, y))
    KC_BINARY(kMaxsi, verbs::maxsi(x, y))
    KC_BINARY(kMaxui, verbs::maxui(x, y))
    KC_BINARY(kMinsi, verbs::minsi(x, y))
    KC_BINARY(kMinui, verbs::minui(x, y))
    KC_BINARY(kAndi, verbs::andi(x, y))
    KC_BINARY(kOri, verbs::ori(x, y))
    KC_BINARY(kXori, verbs::xori(x, y))
    KC_BINARY(kShli, verbs::shli(x, y))
    KC_BINARY(kShrsi, verbs::shrsi(x, y))
    KC_BINARY(kShrui, verbs::shrui(x, y))
    KC_UNARY(kAbsi, verbs::absi(x))
    KC_UNARY(kCtlz, verbs::ctlz(x))
    KC_UNARY(kCttz, verbs::cttz(x))
    KC_UNARY(kCtpop, verbs::ctpop(x))
    default:
      return nullptr;
  }
}

#undef KC_UNARY
#undef KC_BINARY

}  // namespace

Map scalar_map(const Instruction& instruction, kc_element from) {
  const Verb verb = instruction.verb;
  if (verb == Verb::kBitcast) return bitcast_map(instruction.type, from);
  return with_run_type(verb == Verb::kSelect ? instruction.type : from, [&]<class T>(T) -> Map {
    if (verb == Verb::kSelect) return select<T>;
    if (verb == Verb::kCmpf || verb == Verb::kCmpi) return compare<T>;
    if (verb == Verb::kCast) return cast_map<T, false>(instruction.type);
    return verb == Verb::kUnsignedCast ? cast_map<T, true>(instruction.type) : arithmetic_map<T>(verb);
  });
}

}  // namespace kernelc::cpu
