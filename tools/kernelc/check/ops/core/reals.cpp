// The `arith` and `math` ops on reals.
#include <array>
#include <cmath>

#include "tools/kernelc/check/plain/elementwise.hpp"

namespace kernelc::check::plain {
namespace {

using Function = Real (*)(const Operands&);

// It rounds once, if at all.
Rule exact(Function function) {
  return [function](const Call& call) {
    return Values{map_elements(call, [&](const Operands& x, int64_t /*at*/) { return function(x); })};
  };
}

Value approximately(const Call& call, Function function, size_t index = 0) {
  const Real allowance = 3 * working_roundoff(call.types[index].dtype);
  const auto compute = [&](const Operands& x, int64_t at) {
    const Real value = function(x);
    return call.stray(value, allowance * std::abs(value), at);
  };
  return map_elements(call, compute, index);
}

Rule approximate(Function function) {
  return [function](const Call& call) { return Values{approximately(call, function)}; };
}

template <Real (*Unary)(Real)>
Real of(const Operands& x) {
  return Unary(x[0]);
}

template <Real (*Binary)(Real, Real)>
Real of_two(const Operands& x) {
  return Binary(x[0], x[1]);
}

Real maximum(Real x, Real y) { return std::isunordered(x, y) ? NAN : std::max(x, y); }
Real minimum(Real x, Real y) { return std::isunordered(x, y) ? NAN : std::min(x, y); }

// Saturating to FP8 is no rounding error, so the reference does it too.
Values narrow(const Call& call) {
  const Value result = map_elements(call, [](const Operands& x, int64_t /*at*/) { return x[0]; });
  return {is_fp8(result.dtype()) ? result.rounded_to(result.dtype()) : result};
}

Values compare_reals(const Call& call) {
  // In the order of MLIR's numbers for them.
  constexpr std::array kPredicates{"false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                                   "ueq",   "ugt", "uge", "ult", "ule", "une", "uno", "true"};
  const std::string predicate = kPredicates.at(call.op.attribute("predicate", size_t{0}));
  const std::string relation = predicate.substr(1);
  const bool if_ordered = predicate == "true" || predicate == "ord";
  const bool if_less = if_ordered || relation == "lt" || relation == "le" || relation == "ne";
  const bool if_equal = if_ordered || relation == "eq" || relation == "le" || relation == "ge";
  const bool if_greater = if_ordered || relation == "gt" || relation == "ge" || relation == "ne";
  const bool if_unordered = predicate == "true" || predicate[0] == 'u';
  return {map_elements(call, [&](const Operands& x, int64_t /*at*/) {
    return x[0] < x[1] ? if_less : x[0] == x[1] ? if_equal : x[0] > x[1] ? if_greater : if_unordered;
  })};
}

Values is_normal(const Call& call) {
  const std::map<Dtype, int> least_exponents{{Dtype::kF64, -1022}, {Dtype::kF32, -126}, {Dtype::kBF16, -126},
                                             {Dtype::kF16, -14},   {Dtype::kE5M2, -14}, {Dtype::kE4M3, -6},
                                             {Dtype::kE8M0, -127}};
  const Real least = std::ldexp(1.0L, least_exponents.at(call.inputs[0].dtype()));
  return {map_elements(
      call, [&](const Operands& x, int64_t /*at*/) { return std::isfinite(x[0]) && std::abs(x[0]) >= least; })};
}

Values bitcast(const Call& call) {
  formats::Dense bits = call.inputs[0].stored();
  bits.dtype = call.types[0].dtype;
  return {Value(bits)};
}

[[maybe_unused]] const bool kHasReals = register_rules({
    {"arith.addf", exact([](const Operands& x) { return x[0] + x[1]; })},
    {"arith.subf", exact([](const Operands& x) { return x[0] - x[1]; })},
    {"arith.mulf", exact([](const Operands& x) { return x[0] * x[1]; })},
    {"arith.divf", exact([](const Operands& x) { return x[0] / x[1]; })},
    {"arith.negf", exact([](const Operands& x) { return -x[0]; })},
    {"arith.remf", exact(of_two<fmodl>)},
    {"arith.maximumf", exact(of_two<maximum>)},
    {"arith.minimumf", exact(of_two<minimum>)},
    {"arith.maxnumf", exact(of_two<fmaxl>)},
    {"arith.minnumf", exact(of_two<fminl>)},
    {"arith.select", exact([](const Operands& x) { return x[0] != 0 ? x[1] : x[2]; })},
    {"arith.extf", narrow},
    {"arith.truncf", narrow},
    {"arith.cmpf", compare_reals},
    {"arith.bitcast", bitcast},
    {"tensor.bitcast", bitcast},
    {"math.absf", exact(of<fabsl>)},
    {"math.ceil", exact(of<ceill>)},
    {"math.clampf", exact([](const Operands& x) { return maximum(minimum(x[0], x[2]), x[1]); })},
    {"math.copysign", exact(of_two<copysignl>)},
    {"math.floor", exact(of<floorl>)},
    {"math.fma", exact([](const Operands& x) { return x[0] * x[1] + x[2]; })},
    {"math.isfinite", exact([](const Operands& x) -> Real { return std::isfinite(x[0]); })},
    {"math.isinf", exact([](const Operands& x) -> Real { return std::isinf(x[0]); })},
    {"math.isnan", exact([](const Operands& x) -> Real { return std::isnan(x[0]); })},
    {"math.isnormal", is_normal},
    {"math.round", exact(of<roundl>)},
    {"math.roundeven", exact(of<nearbyintl>)},
    {"math.sqrt", exact(of<sqrtl>)},
    {"math.trunc", exact(of<truncl>)},
    {"math.acos", approximate(of<acosl>)},
    {"math.acosh", approximate(of<acoshl>)},
    {"math.asin", approximate(of<asinl>)},
    {"math.asinh", approximate(of<asinhl>)},
    {"math.atan", approximate(of<atanl>)},
    {"math.atan2", approximate(of_two<atan2l>)},
    {"math.atanh", approximate(of<atanhl>)},
    {"math.cbrt", approximate(of<cbrtl>)},
    {"math.cos", approximate(of<cosl>)},
    {"math.cosh", approximate(of<coshl>)},
    {"math.erf", approximate(of<erfl>)},
    {"math.erfc", approximate(of<erfcl>)},
    {"math.exp", approximate(of<expl>)},
    {"math.exp2", approximate(of<exp2l>)},
    {"math.expm1", approximate(of<expm1l>)},
    {"math.fpowi", approximate(of_two<powl>)},
    {"math.log", approximate(of<logl>)},
    {"math.log10", approximate(of<log10l>)},
    {"math.log1p", approximate(of<log1pl>)},
    {"math.log2", approximate(of<log2l>)},
    {"math.powf", approximate(of_two<powl>)},
    {"math.rsqrt", approximate([](const Operands& x) { return 1 / std::sqrt(x[0]); })},
    {"math.sin", approximate(of<sinl>)},
    {"math.sincos",
     [](const Call& call) { return Values{approximately(call, of<sinl>), approximately(call, of<cosl>, 1)}; }},
    {"math.sinh", approximate(of<sinhl>)},
    {"math.tan", approximate(of<tanl>)},
    {"math.tanh", approximate(of<tanhl>)},
});

}  // namespace
}  // namespace kernelc::check::plain
