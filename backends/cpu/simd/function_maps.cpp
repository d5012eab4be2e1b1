// The loops of the functions that are computed in doubles. A float's result is rounded from a double's.
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/simd/double_functions.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

using backends::Opcode;
using FewFloats = float __attribute__((vector_size(4 * kLanes)));

// `Library` is the C library's function, for the lanes that `Function` leaves.
template <class Real, auto Function, auto Library>
[[gnu::flatten]] void map(void* out, const MapOperands& in, int64_t count) {
  using Stored = std::conditional_t<std::is_same_v<Real, float>, FewFloats, Doubles>;
  constexpr bool kIsUnary = requires { Library(0.0); };
  const auto* a = static_cast<const Real*>(in.runs[0]);
  const auto* b = static_cast<const Real*>(in.runs[1]);
  auto* results = static_cast<Real*>(out);
  Longs is_left{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto operand = [&](const Real* run) { return __builtin_convertvector(load<Stored>(run + i), Doubles); };
    Doubles result{};
    if constexpr (kIsUnary) {
      result = Function(operand(a));
    } else {
      result = Function(operand(a), operand(b));
    }
    is_left |= result != result;  // NOLINT(misc-redundant-expression)
    save(results + i, __builtin_convertvector(result, Stored));
  }
  if (lane_bits(is_left) == 0) return;
  for (int64_t i = 0; i < count; ++i) {
    if (!__builtin_isnan(results[i])) continue;
    if constexpr (kIsUnary) {
      results[i] = static_cast<Real>(Library(a[i]));
    } else {
      results[i] = static_cast<Real>(Library(a[i], b[i]));
    }
  }
}

#define KC_UNARY(opcode, name) \
  case Opcode::opcode:         \
    return map<Real, wide::name, [](double x) { return __builtin_##name(x); }>;
#define KC_BINARY(opcode, name, function) \
  case Opcode::opcode:                    \
    return map<Real, wide::function, [](double x, double y) { return __builtin_##name(x, y); }>;

template <class Real>
Map function_map(Opcode opcode) {
  // Floats have shorter polynomials of their own for these.
  if constexpr (std::is_same_v<Real, double>) {
    switch (opcode) {
      KC_UNARY(kExp, exp)
      KC_UNARY(kExp2, exp2)
      KC_UNARY(kLog, log)
      KC_UNARY(kTanh, tanh)
      KC_UNARY(kErf, erf)
      default:
        break;
    }
  }
  switch (opcode) {
    KC_BINARY(kRemf, fmod, fmod)
    KC_BINARY(kPowf, pow, pow<sizeof(Real) == sizeof(double)>)
    KC_BINARY(kAtan2, atan2, atan2)
    KC_UNARY(kCbrt, cbrt)
    KC_UNARY(kExpm1, expm1)
    KC_UNARY(kLog2, log2)
    KC_UNARY(kLog10, log10)
    KC_UNARY(kLog1p, log1p)
    KC_UNARY(kSin, sin)
    KC_UNARY(kCos, cos)
    KC_UNARY(kTan, tan)
    KC_UNARY(kAsin, asin)
    KC_UNARY(kAcos, acos)
    KC_UNARY(kAtan, atan)
    KC_UNARY(kSinh, sinh)
    KC_UNARY(kCosh, cosh)
    KC_UNARY(kAsinh, asinh)
    KC_UNARY(kAcosh, acosh)
    KC_UNARY(kAtanh, atanh)
    KC_UNARY(kErfc, erfc)
    default:
      return nullptr;
  }
}

#undef KC_UNARY
#undef KC_BINARY

}  // namespace

extern constexpr FunctionKernels kFunctionKernels{function_map<float>, function_map<double>};

}  // namespace kernelc::cpu::KC_PATH
