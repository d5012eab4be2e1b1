// Elementary functions of vectors of floats. Each is within 2 units of the last place, for every argument. The
// polynomials are minimax fits, with the highest power first.
//
// It follows a layer's definitions: a path's in functions.hpp, or those that compile it in
// fusion/jit/traced_functions.cpp. So it uses only what both have, and `blend` in place of `?:`.
#pragma once

namespace kernelc::cpu::KC_PATH {

template <class... Rest>
[[gnu::always_inline]] inline Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = splat(first);
  ((sum = multiply_add(sum, x, splat(rest))), ...);
  return sum;
}

inline constexpr float kLog2OfE = 1.44269504F;
// The first part has so few bits that its product with any exponent is exact.
inline constexpr float kLogOf2High = 0x1.62e4p-1F;
inline constexpr float kLogOf2Low = 0x1.7f7d1cp-20F;

inline Floats nearest_integer(Floats small) { return (small + 0x1.8p23F) - 0x1.8p23F; }

// e^rest, for |rest| up to ln(2) / 2.
inline Floats exp_near_one(Floats rest) {
  const Floats tail = polynomial(rest, 0.00138146244F, 0.008368738F, 0.041668389F, 0.166665211F, 0.49999994F);
  return multiply_add(tail, rest * rest, rest) + 1;
}

// 2^power · e^rest, for a whole power from -160 to 160.
inline Floats scaled_exp(Floats power, Floats rest) {
  const Floats near_one = exp_near_one(rest);
#if defined(__AVX512F__) && defined(KC_LAYER)
  return _mm512_maskz_scalef_ps(kAllLanes, near_one, power);
#else
  // In two steps, since 2^power may not be a normal float.
  const auto whole = FloatBits(power + 0x1.8p23F) + 2 * 127;
  const FloatBits half = whole >> 1;
  return near_one * Floats(half << 23) * Floats((whole - half) << 23);
#endif
}

inline Floats less_logs_of_2(Floats x, Floats count) {
  return multiply_add(count, splat(-kLogOf2Low), multiply_add(count, splat(-kLogOf2High), x));
}

// For |x| up to 87, or NaN. It has the bits of `exp`.
inline Floats moderate_exp(Floats x) {
  const Floats shifted = x * kLog2OfE + 0x1.8p23F;
  return exp_near_one(less_logs_of_2(x, shifted - 0x1.8p23F)) * Floats((FloatBits(shifted) + 127) << 23);
}

// Where the result is 0 it is chosen and not computed, since an underflow takes some processors a hundred cycles,
// and masked scores have many.
inline Floats exp(Floats x) {
  const Words vanishes = x < -104;
  const Floats bounded = least(splat(89.0F), blend(vanishes, Floats{}, x));
  const Floats power = nearest_integer(bounded * kLog2OfE);
  return blend(vanishes, Floats{}, scaled_exp(power, less_logs_of_2(bounded, power)));
}

inline Floats exp2(Floats x) {
  const Words vanishes = x < -151;
  const Floats bounded = least(splat(129.0F), blend(vanishes, Floats{}, x));
  const Floats power = nearest_integer(bounded);
  return blend(vanishes, Floats{}, scaled_exp(power, (bounded - power) * (kLogOf2High + kLogOf2Low)));
}

inline Floats log(Floats x) {
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const Words is_subnormal = x < 0x1p-126F;
  const Words moved = Words(magnitude(blend(is_subnormal, x * 0x1p23F, x))) - kRootOfHalf;
  const Floats power = to_floats((moved >> 23) - (is_subnormal & 23));
  // log(1 + f) = 2 atanh(s) = f - s · (f - tail)
  const Floats f = Floats((moved & 0x7FFFFF) + kRootOfHalf) - 1;
  const Floats s = f / (f + 2);
  const Floats tail = s * s * polynomial(s * s, 0.298746079F, 0.399774432F, 0.666667759F);
  const Floats finite = multiply_add(power, splat(kLogOf2High), f + multiply_add(s, tail - f, power * kLogOf2Low));
  const Floats outside = blend(x == 0, splat(-__builtin_inff()), splat(__builtin_nanf("")));
  return blend(x > 0, blend(x < __builtin_inff(), finite, x), outside);
}

inline Floats tanh(Floats x) {
  const Floats size = least(splat(10.0F), magnitude(x));
  const Floats square = size * size;
  const Floats tail =
      polynomial(square, -0.00571702607F, 0.0206505693F, -0.0537434928F, 0.133314908F, -0.333332837F);
  const Floats near_zero = multiply_add(tail * square, size, size);
  const Floats near_one = 1 - 2 / (moderate_exp(size + size) + 1);
  return with_sign_of(blend(size < 0.625F, near_zero, near_one), x);
}

inline Floats erf(Floats x) {
  const Floats size = least(splat(4.0F), magnitude(x));
  const Floats tail = polynomial(size * size, 7.88912002e-05F, -0.000802084222F, 0.00518953567F, -0.0268544443F,
                                 0.112836003F, -0.37612626F, 0.128379166F);
  const Floats near_zero = multiply_add(tail, size, size);
  const Floats log_of_rest = polynomial(size - 1, -2.04338703e-05F, 0.000283564819F, -0.00200134981F, 0.0100375647F,
                                        -0.0415598787F, -0.84310776F, -2.63896751F, -1.84960556F);
  const Floats near_one = 1 - moderate_exp(log_of_rest);
  return with_sign_of(blend(size < 1, near_zero, near_one), x);
}

}  // namespace kernelc::cpu::KC_PATH
