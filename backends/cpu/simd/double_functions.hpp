// Elementary functions of vectors of doubles, each within 4 units of the last place. A function gives NaN in the
// lanes whose arguments it leaves to the C library: those that are huge, tiny, not finite or outside its domain.
// Polynomials have the highest power first.
#pragma once

#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH::wide {

using Bits = uint64_t __attribute__((vector_size(sizeof(Doubles))));

// ---- Tools ----

inline Doubles square_root(Doubles x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(0xFF, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(x);
#else
  return Doubles{__builtin_sqrt(x[0]), __builtin_sqrt(x[1])};
#endif
}

inline Doubles only_if(Longs applies, Doubles x) { return Doubles(Longs(x) | ~applies); }
inline Longs is_between(Doubles x, double low, double high) { return (x > low) & (x < high); }
inline Doubles times_sign_of(Doubles y, Doubles x) { return Doubles(Longs(y) ^ (Longs(x) & INT64_MIN)); }

// Added to a number below 2^51, it leaves the nearest integer in the last bits.
inline constexpr double kShifter = 0x1.8p52;

template <class... Rest>
[[gnu::always_inline]] inline Doubles polynomial(Doubles x, double first, Rest... rest) {
  Doubles sum = splat(first);
  ((sum = multiply_add(sum, x, splat(rest))), ...);
  return sum;
}

// A number that is the sum of two.
struct Pair {
  Doubles rounded() const { return high + low; }

  Doubles high;
  Doubles low;
};

inline Pair pair_of(Doubles x) { return {x, Doubles{}}; }

inline Pair exact_sum(Doubles a, Doubles b) {
  const Doubles sum = a + b;
  const Doubles part_of_b = sum - a;
  return {sum, (a - (sum - part_of_b)) + (b - part_of_b)};
}

// For an `a` that is 0, or has an exponent no lower than b's.
inline Pair ordered_sum(Doubles a, Doubles b) { return {a + b, b - ((a + b) - a)}; }

inline Pair exact_product(Doubles a, Doubles b) {
  const Doubles product = a * b;
#if defined(__AVX2__) || defined(__FP_FAST_FMA) || defined(__ARM_FEATURE_FMA)
  return {product, fused(a, b, -product)};
#else
  const auto split = [](Doubles x) {
    const Doubles high = x * (0x1p27 + 1) - (x * (0x1p27 + 1) - x);
    return Pair{high, x - high};
  };
  const Pair x = split(a);
  const Pair y = split(b);
  return {product, (x.high * y.high - product + x.high * y.low + x.low * y.high) + x.low * y.low};
#endif
}

inline Pair product(const Pair& a, const Pair& b) {
  const Pair main = exact_product(a.high, b.high);
  return {main.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, main.low))};
}

inline Pair product(const Pair& a, double high, double low) { return product(a, {splat(high), splat(low)}); }

// Each low part is below the last place of its high part.
inline Pair quotient(const Pair& a, const Pair& b) {
  const Doubles inverse = 1 / b.high;
  const Doubles first = a.high * inverse;
  const Pair back = exact_product(first, b.high);
  return {first, ((a.high - back.high) - back.low + multiply_add(-first, b.low, a.low)) * inverse};
}

// ---- Exponentials ----

// The first part has so few bits that its product with any exponent is exact.
inline constexpr double kLn2High = 0x1.62e42fefa4p-1;
inline constexpr double kLn2Low = -0x1.8432a1b0e2634p-43;
inline constexpr double kLog2OfE = 0x1.71547652b82fep+0;
// The exponential of anything smaller is a normal number.
inline constexpr double kMostExponent = 708;

// scale · (1 + rest)
struct Exponential {
  Doubles scale;
  Pair rest;
};

inline Exponential exponential(const Pair& x) {
  const Doubles shifted = x.high * kLog2OfE + kShifter;
  const Doubles power = shifted - kShifter;
  const auto [r, error] = ordered_sum(x.high - power * kLn2High, x.low - power * kLn2Low);
  const Doubles tail = polynomial(r, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880,
                                  1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5);
  return {Doubles((Bits(shifted) + 1023) << 52), {r, multiply_add(r * r, tail, error)}};
}

inline Doubles exp_of(const Pair& x) {
  const auto [scale, rest] = exponential(x);
  const Pair near_one = ordered_sum(splat(1.0), rest.high);
  return only_if(magnitude(x.high) < kMostExponent, (near_one.high + (near_one.low + rest.low)) * scale);
}

inline Pair expm1_of(Doubles x) {
  const auto [scale, rest] = exponential(pair_of(x));
  const Pair main = exact_sum(scale - 1, scale * rest.high);
  return ordered_sum(main.high, multiply_add(scale, rest.low, main.low));
}

inline Doubles exp(Doubles x) { return exp_of(pair_of(x)); }
inline Doubles exp2(Doubles x) { return exp_of(product(pair_of(x), 0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56)); }

inline Doubles expm1(Doubles x) {
  return only_if(magnitude(x) < kMostExponent, times_sign_of(magnitude(expm1_of(x).high), x));
}

inline Doubles sinh(Doubles x) {
  const Doubles t = expm1(magnitude(x));
  return times_sign_of(0.5 * (t + t / (t + 1)), x);
}

inline Doubles cosh(Doubles x) {
  const Doubles e = exp(magnitude(x));
  return 0.5 * e + 0.5 / e;
}

inline Doubles tanh(Doubles x) {
  const Pair t = expm1_of(2 * least(splat(20.0), magnitude(x)));
  const Pair sum = exact_sum(t.high, splat(2.0));
  const Doubles size = quotient(t, {sum.high, sum.low + t.low}).rounded();
  return times_sign_of(magnitude(x) < 0x1p-30 ? magnitude(x) : size, x);
}

// ---- Logarithms ----

// 2^power · (1 + f), with 1 + f between the roots of 1/2 and 2.
struct Binade {
  Doubles power;
  Doubles f;
};

inline Binade binade_of(Doubles x) {
  constexpr uint64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
  const Bits moved = Bits(x) + (0x3FF0000000000000 - kRootOfHalf);
  return {Doubles(moved >> 52 | Bits(splat(0x1p52))) - (0x1p52 + 1023),
          Doubles((moved & 0xFFFFFFFFFFFFF) + kRootOfHalf) - 1};
}

inline Longs is_positive_and_normal(Doubles x) { return is_between(x, 0x1p-1022, __builtin_inf()); }

// log(1 + f) = 2 atanh(s) = 2s + 2/3 s³ + s⁵ · this, for s = f / (2 + f).
inline Doubles atanh_tail(Doubles square) {
  return polynomial(square, 2.0 / 25, 2.0 / 23, 2.0 / 21, 2.0 / 19, 2.0 / 17, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9,
                    2.0 / 7, 2.0 / 5);
}

inline Doubles log_plus(Doubles x, Doubles small) {
  const auto [power, f] = binade_of(x);
  const Doubles s = f / (f + 2);
  const Doubles half_square = 0.5 * f * f;
  const Doubles tail = s * s * multiply_add(s * s, atanh_tail(s * s), splat(2.0 / 3));
  const Doubles rest = multiply_add(s, half_square + tail, multiply_add(power, splat(kLn2Low), small));
  return only_if(is_positive_and_normal(x), multiply_add(power, splat(kLn2High), f - (half_square - rest)));
}

// To about 64 bits, which a power needs.
inline Pair long_log(Doubles x) {
  const auto [power, f] = binade_of(x);
  const Pair s = quotient(pair_of(f), ordered_sum(splat(2.0), f));
  const Pair square = product(s, s);
  const Pair factor = ordered_sum(splat(2.0 / 3), square.high * atanh_tail(square.high) + 0x1.5555555555555p-55);
  const Pair rest = product(product(square, s), factor);
  const Pair fraction = ordered_sum(2 * s.high, rest.high);
  const Pair whole = ordered_sum(power * kLn2High, fraction.high);
  const Doubles low = whole.low + (fraction.low + (2 * s.low + rest.low)) + power * kLn2Low;
  return ordered_sum(only_if(is_positive_and_normal(x), whole.high), low);
}

inline Doubles log(Doubles x) { return log_plus(x, Doubles{}); }
inline Doubles log2(Doubles x) { return product(long_log(x), kLog2OfE, 0x1.777d0ffda0d24p-56).rounded(); }
inline Doubles log10(Doubles x) {
  return product(long_log(x), 0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57).rounded();
}

inline Doubles log1p(Doubles x) {
  const Pair sum = exact_sum(splat(1.0), x);
  return times_sign_of(magnitude(log_plus(sum.high, sum.low / sum.high)), x);
}

inline Doubles asinh(Doubles x) {
  const Doubles size = magnitude(x);
  return times_sign_of(log1p(size + size * size / (1 + square_root(1 + size * size))), x);
}

inline Doubles acosh(Doubles x) { return only_if(x >= 1, log1p((x - 1) + square_root((x - 1) * (x + 1)))); }

inline Doubles atanh(Doubles x) {
  const Doubles size = magnitude(x);
  return only_if(size < 1, times_sign_of(0.5 * log1p(2 * size / (1 - size)), x));
}

// ---- Powers ----

// A float's result needs no long logarithm.
template <bool IsLong>
Doubles pow(Doubles x, Doubles y) {
  const Doubles size =
      exp_of(IsLong ? product(long_log(magnitude(x)), pair_of(y)) : pair_of(log(magnitude(x)) * y));
  const Doubles shifted = y + kShifter;
  const Longs has_sign = (x > 0) | (shifted - kShifter == y);
  return only_if(has_sign & (magnitude(y) < 0x1p51), times_sign_of(size, Doubles(Bits(x) & Bits(shifted) << 63)));
}

// One step of Newton's method, with an exact residual.
inline Doubles cbrt(Doubles x) {
  const Doubles size = magnitude(x);
  const Doubles root = exp(log(size) * (1.0 / 3));
  const Pair square = exact_product(root, root);
  const Pair cube = product(square, pair_of(root));
  const Doubles better = root - ((cube.high - size) + cube.low) / (3 * square.high);
  return only_if(is_between(size, 1e-280, 1e280), times_sign_of(better, x));
}

// It is exact.
inline Doubles fmod(Doubles x, Doubles y) {
  const Doubles a = magnitude(x);
  const Doubles b = magnitude(y);
  const Doubles times = a / b;
  const Pair multiple = exact_product(nearest_multiple(times, 1), b);
  const Doubles rest = (a - multiple.high) - multiple.low;
  return only_if(is_between(b, 1e-280, 1e280) & (times < 0x1p50), times_sign_of(rest < 0 ? rest + b : rest, x));
}

// ---- Angles ----

// Of |x|, less a whole number of right angles.
struct Turn {
  Bits quarters;
  Pair sine;
  Pair cosine;
};

inline Turn turn_of(Doubles x) {
  // Three parts of π/2 have 33 bits, so their products with up to 2^20 are exact.
  const Doubles size = only_if(magnitude(x) < 0x1p20, magnitude(x));
  const Doubles shifted = size * 0x1.45f306dc9c883p-1 + kShifter;
  const Doubles count = shifted - kShifter;
  const Pair first = exact_sum(size - count * 0x1.921fb544p+0, count * -0x1.0b4611a6p-34);
  const Pair second = exact_sum(first.high, count * -0x1.3198a2ep-69);
  const Doubles r = second.high;
  const Doubles low = (first.low + second.low) - count * 0x1.b839a252049c1p-104;
  const Doubles square = r * r;
  const Doubles odd = polynomial(square, 1.0 / 355687428096000, -1.0 / 1307674368000, 1.0 / 6227020800,
                                 -1.0 / 39916800, 1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6);
  const Doubles even = polynomial(square, 1.0 / 20922789888000, -1.0 / 87178291200, 1.0 / 479001600, -1.0 / 3628800,
                                  1.0 / 40320, -1.0 / 720, 1.0 / 24);
  const Pair main = ordered_sum(splat(1.0), -0.5 * square);
  return {Bits(shifted),
          {r, multiply_add(r * square, odd, low * main.high)},
          {main.high, main.low + multiply_add(square * square, even, -r * low)}};
}

// Of the angle that is so many right angles further on.
inline Doubles sine_of(const Turn& turn, uint64_t further) {
  const Bits quarters = turn.quarters + further;
  return times_sign_of((quarters & 1) == 0 ? turn.sine.rounded() : turn.cosine.rounded(), Doubles(quarters << 62));
}

inline Doubles sin(Doubles x) { return times_sign_of(sine_of(turn_of(x), 0), x); }
inline Doubles cos(Doubles x) { return sine_of(turn_of(x), 1); }

inline Doubles tan(Doubles x) {
  const Turn turn = turn_of(x);
  const Pair s = ordered_sum(turn.sine.high, turn.sine.low);
  const Pair c = ordered_sum(turn.cosine.high, turn.cosine.low);
  const Longs is_even = (turn.quarters & 1) == 0;
  const Pair ratio = quotient({is_even ? s.high : -c.high, is_even ? s.low : -c.low},
                              {is_even ? c.high : s.high, is_even ? c.low : s.low});
  return times_sign_of(magnitude(x) < 0x1p-30 ? magnitude(x) : ratio.rounded(), x);
}

// The angle is a whole number of eighths of a turn, plus or minus at most a sixteenth.
inline Doubles atan2(Doubles y, Doubles x) {
  const Longs is_steep = magnitude(y) > magnitude(x);
  const Doubles small = is_steep ? magnitude(x) : magnitude(y);
  const Doubles large = is_steep ? magnitude(y) : magnitude(x);
  const Longs is_diagonal = small > 0.41421356 * large;
  const Doubles t = (small - keep_if(is_diagonal, large)) / (large + keep_if(is_diagonal, small));
  const Doubles tail =
      polynomial(t * t, -0.019165906506304207, 0.03922268882347624, -0.05085139148706635, 0.058580895386102026,
                 -0.06664504610032648, 0.0769218270524632, -0.09090904557214267, 0.11111111014741562,
                 -0.1428571428466014, 0.1999999999999549, -0.3333333333333333);
  Doubles eighths = keep_if(is_diagonal, splat(1.0));
  eighths = is_steep ? 2 - eighths : eighths;
  eighths = Longs(x) < 0 ? 4 - eighths : eighths;
  const Doubles signed_t = times_sign_of(t, Doubles(is_steep ^ Longs(x)));
  const Doubles rest = multiply_add(signed_t * (t * t), tail, eighths * 0x1.1a62633145c07p-55);
  const Pair main = ordered_sum(eighths * 0x1.921fb54442d18p-1, signed_t);
  return only_if(is_between(large, 1e-280, 1e280), times_sign_of(main.high + (main.low + rest), y));
}

inline Doubles atan(Doubles x) { return atan2(x, splat(1.0)); }
inline Doubles asin(Doubles x) { return atan2(x, square_root((1 - x) * (1 + x))); }
inline Doubles acos(Doubles x) { return atan2(magnitude(square_root((1 - x) * (1 + x))), x); }

// ---- The error function ----

// For a size up to 26. The polynomial is a Chebyshev fit of (1 + 2x) · e^(x²) · erfc(x) - 1.
inline Doubles erfc_of_size(Doubles size) {
  const Doubles t = quotient(exact_sum(size, splat(-4.0)), exact_sum(size, splat(4.0))).rounded();
  const Doubles fit =
      polynomial(t, -1.9456064972434173e-09, -1.4078643475972477e-08, -7.837865916306315e-09,
                 1.1624772096494892e-07, 6.351906535547641e-08, -8.359072083251654e-07, 3.0027247744395825e-07,
                 5.7181323323262435e-06, -1.1224076731817858e-05, -2.4403149482077205e-05, 0.00015062197006674788,
                 -0.0001992555488219761, -0.000757773277416026, 0.005031969769427061, -0.016197734068137334,
                 0.03716751556039361, -0.06633036581080073, 0.09373283499695562, -0.10103906603638212,
                 0.06809705425473195, 0.015379652102621225, -0.13962111684056283, 0.2329951186255525);
  const Pair ratio = quotient(ordered_sum(splat(1.0), fit), exact_sum(splat(1.0), 2 * size));
  return exp_of(exact_product(size, -size)) * ratio.rounded();
}

inline Doubles erfc(Doubles x) {
  const Doubles of_size = erfc_of_size(least(splat(26.0), magnitude(x)));
  return only_if(x < 26, x < 0 ? 2 - of_size : of_size);
}

inline Doubles erf(Doubles x) {
  const Doubles size = least(splat(6.0), magnitude(x));
  const Doubles tail = polynomial(
      size * size, 5.957176147748911e-11, -1.1372848856791674e-09, 1.4659775274047436e-08, -1.6350312701054695e-07,
      1.6461000484121368e-06, -1.4925595266831182e-05, 0.0001205533111164271, -0.000854832698083379,
      0.0052239776248180145, -0.026866170645076792, 0.11283791670954879, -0.3761263890318375, 0.1283791670955126);
  return times_sign_of(size < 1 ? multiply_add(tail, size, size) : 1 - erfc_of_size(size), x);
}

}  // namespace kernelc::cpu::KC_PATH::wide
