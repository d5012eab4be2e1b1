// kc.real, kc.imag, kc.complex, kc.conj and kc.complex_math, by the C++ library's complex long doubles.
#include <cmath>

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

bool is_finite(Complex z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// As written, and not as C recovers infinities. A real operand has no imaginary part to multiply by.
Complex product(const Call& call, Complex x, Complex y) {
  if (!call.inputs[0].is_complex()) return x.real() * y;
  if (!call.inputs[1].is_complex()) return x * y.real();
  const auto term = [&](Real left, Real right) -> Real {
    if (call.is_reference()) return left * right;
    return call.types[0].dtype == Dtype::kF64 ? static_cast<double>(left * right)
                                              : static_cast<float>(left * right);
  };
  return {term(x.real(), y.real()) - term(x.imag(), y.imag()), term(x.real(), y.imag()) + term(x.imag(), y.real())};
}

struct Function {
  Complex (*compute)(const Call& call, Complex x, Complex y);
  int roundings = 0;  // of the result's magnitude, beyond the last
};

const Function& function_named(const std::string& kind) {
  static const std::map<std::string, Function> kFunctions{
      {"add", {[](const Call&, Complex x, Complex y) { return x + y; }}},
      {"sub", {[](const Call&, Complex x, Complex y) { return x - y; }}},
      {"mul", {product}},
      {"div",
       {[](const Call& call, Complex x, Complex y) { return call.inputs[1].is_complex() ? x / y : x / y.real(); },
        3}},
      {"eq", {[](const Call&, Complex x, Complex y) -> Complex { return x == y; }}},
      {"ne", {[](const Call&, Complex x, Complex y) -> Complex { return x != y; }}},
      {"neg", {[](const Call&, Complex x, Complex) { return -x; }}},
      {"abs", {[](const Call&, Complex x, Complex) -> Complex { return std::abs(x); }, 1}},
      {"angle", {[](const Call&, Complex x, Complex) -> Complex { return std::arg(x); }, 3}},
      {"exp", {[](const Call&, Complex x, Complex) { return std::exp(x); }, 4}},
      {"log", {[](const Call&, Complex x, Complex) { return std::log(x); }, 3}},
      {"sqrt", {[](const Call&, Complex x, Complex) { return std::sqrt(x); }, 2}},
      {"convert", {[](const Call&, Complex x, Complex) { return x; }}}};
  return kFunctions.at(kind);
}

Values complex_math(const Call& call) {
  const Function& function = function_named(call.op.attribute<std::string>("kind", ""));
  const Value result = call.result(call.inputs[0].shape());
  for (int64_t at = 0; at < result.count(); ++at) {
    const Complex x = call.inputs.front().complex_at(at);
    const Complex y = call.inputs.back().complex_at(at);
    const Complex value = function.compute(call, x, y);
    const Real allowance = function.roundings * working_roundoff(result.dtype()) * std::abs(value);
    // Libraries differ in which part of a function of an infinity is NaN, so one trial leaves both in doubt.
    const bool is_in_doubt =
        call.trial == 1 && function.roundings > 0 && result.is_complex() && !(is_finite(x) && is_finite(y));
    result.set(at, is_in_doubt ? Complex(NAN, NAN)
                               : Complex(call.stray(value.real(), allowance, 2 * at),
                                         call.stray(value.imag(), allowance, 2 * at + 1)));
  }
  return {result};
}

Values conjugate(const Call& call) {
  const Value result = call.inputs[0].copy();
  for (int64_t at = 0; at < result.count(); ++at) result.set(at, std::conj(result.complex_at(at)));
  return {result};
}

[[maybe_unused]] const bool kHasComplexMath = register_rules({
    {"kc.real", [](const Call& call) { return Values{call.inputs[0].part(0)}; }},
    {"kc.imag", [](const Call& call) { return Values{call.inputs[0].part(1)}; }},
    {"kc.complex", [](const Call& call) { return Values{Value::joined(call.inputs[0], call.inputs[1])}; }},
    {"kc.conj", conjugate},
    {"kc.complex_math", complex_math},
});

using Inputs = std::vector<Expected>;

// These change no bit, so a contract holds through them.
[[maybe_unused]] const bool kHasPartContracts =
    register_reference("kc.real", [](const SourceOp&, const Inputs& x, Workers&) { return part_of(x[0], 0); }) &&
    register_reference("kc.imag", [](const SourceOp&, const Inputs& x, Workers&) { return part_of(x[0], 1); }) &&
    register_reference("kc.complex",
                       [](const SourceOp&, const Inputs& x, Workers&) { return joined(x[0], x[1]); }) &&
    register_complex_reference("kc.conj", [](const SourceOp&, const Inputs& x, Workers&) {
      return joined(part_of(x[0], 0), negated(part_of(x[0], 1)));
    });

}  // namespace
}  // namespace kernelc::check::plain
