// The loops of reductions.
#pragma once

#include "backends/cpu/core/solver_kernels.hpp"
#include "backends/cpu/simd/vectors.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr double kInfinite = __builtin_inf();
// Independent sums, to hide the latency of adding.
inline constexpr int64_t kChains = 4;

inline Doubles load_terms(const double* from) { return load<Doubles>(from); }

inline Doubles load_terms(const float* from) {
  using Singles = float __attribute__((vector_size(sizeof(Doubles) / 2)));
  return __builtin_convertvector(load<Singles>(from), Doubles);
}

// The lanes from `count` on hold the padding.
template <class Real>
Doubles load_terms(const Real* from, int64_t count, double padding) {
  if (count >= kLanes) return load_terms(from);
  Doubles x = splat(padding);
  for (int64_t lane = 0; lane < count; ++lane) x[lane] = from[lane];
  return x;
}

// A reduction state in each lane.
template <ReduceKind Kind>
struct Lanes {
  static constexpr int kParts = Kind == ReduceKind::kNorm2 ? kReductionStateParts : 1;
  // A term that changes nothing, and the start of each part.
  static constexpr double kNeutral = Kind == ReduceKind::kMax   ? -kInfinite
                                     : Kind == ReduceKind::kMin ? kInfinite
                                                                : 0;

  // A NaN wins. Of two zeros, the bits decide.
  static Doubles merged(Doubles a, Doubles b) {
    if constexpr (Kind == ReduceKind::kMax)
      return a == b ? Doubles(Longs(a) & Longs(b)) : ((b > a) | (b != b)) ? b : a;
    if constexpr (Kind == ReduceKind::kMin)
      return a == b ? Doubles(Longs(a) | Longs(b)) : ((b < a) | (b != b)) ? b : a;
    return a + b;
  }

  void add(Doubles x) {
    if constexpr (Kind == ReduceKind::kNorm2) {
      using Norm = numerics::NormState<double>;
      const Longs is_small = (magnitude(x) < Norm::kSmall) & (x != 0);
      const Longs is_large = magnitude(x) > Norm::kLarge;
      if (lane_bits(is_small | is_large) != 0) [[unlikely]] {
        const Doubles small = keep_if(is_small, x) * Norm::kScale;
        const Doubles large = keep_if(is_large, x) * (1 / Norm::kScale);
        parts[0] = multiply_add(small, small, parts[0]);
        parts[2] = multiply_add(large, large, parts[2]);
        x = keep_if(~(is_small | is_large), x);
      }
      parts[1] = multiply_add(x, x, parts[1]);
    } else {
      parts[0] = merged(parts[0], x);
    }
  }

  Doubles parts[kParts];
};

template <class Visit>
void with_lanes(ReduceKind kind, const Visit& visit) {
  if (kind == ReduceKind::kSum) return visit(Lanes<ReduceKind::kSum>{});
  if (kind == ReduceKind::kMax) return visit(Lanes<ReduceKind::kMax>{});
  if (kind == ReduceKind::kMin) return visit(Lanes<ReduceKind::kMin>{});
  visit(Lanes<ReduceKind::kNorm2>{});
}

template <class Real>
[[gnu::flatten]] void fold(ReduceKind kind, const Real* terms, int64_t count, ReductionState& state) {
  with_lanes(kind, [&]<class Kept>(Kept start) {
    for (Doubles& part : start.parts) part = splat(Kept::kNeutral);
    Kept chains[kChains] = {start, start, start, start};
    int64_t i = 0;
    for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
      KC_UNROLL_ALL
      for (int64_t c = 0; c < kChains; ++c) chains[c].add(load_terms(terms + i + c * kLanes));
    }
    for (; i < count; i += kLanes) chains[0].add(load_terms(terms + i, count - i, Kept::kNeutral));
    KC_UNROLL_ALL
    for (int p = 0; p < Kept::kParts; ++p) {
      const Doubles all = Kept::merged(Kept::merged(chains[0].parts[p], chains[1].parts[p]),
                                       Kept::merged(chains[2].parts[p], chains[3].parts[p]));
      Doubles total = splat(state[p]);
      for (int64_t lane = 0; lane < lesser<int64_t>(count, kLanes); ++lane)
        total = Kept::merged(total, splat(all[lane]));
      state[p] = total[0];
    }
  });
}

template <class Real>
[[gnu::flatten]] void fold_down(ReduceKind kind, const Real* terms, int64_t stride, int64_t rows, int64_t columns,
                                double* parts, int64_t part_stride) {
  // Few enough rows at a time for the prefetchers to follow each.
  constexpr int64_t kRows = 4;
  with_lanes(kind, [&]<class Kept>(Kept kept) {
    for (int64_t first = 0; first < rows; first += kRows) {
      for (int64_t j = 0; j < columns; j += kLanes) {
        KC_UNROLL_ALL
        for (int p = 0; p < Kept::kParts; ++p) kept.parts[p] = load<Doubles>(parts + p * part_stride + j);
        for (int64_t i = first; i < lesser(first + kRows, rows); ++i)
          kept.add(load_terms(terms + i * stride + j, columns - j, Kept::kNeutral));
        KC_UNROLL_ALL
        for (int p = 0; p < Kept::kParts; ++p) save(parts + p * part_stride + j, kept.parts[p]);
      }
    }
  });
}

inline double total_of(Doubles x) {
  double total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += x[lane];
  return total;
}

// Adding and then subtracting a large constant rounds a term to a grid. Sums on that grid stay below 2^53 of its
// steps, so they are exact, and so is what the rounding leaves (Rump, Ogita and Oishi's extraction).
[[gnu::flatten]] inline Peeled peel(const double* terms, int64_t count, double* rest, const double* next) {
  constexpr int kBitsEach = 41;
  static_assert(kPeeledTerms <= int64_t{1} << (52 - kBitsEach));
  Longs highest{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Longs size = Longs(magnitude(load_terms(terms + i, count - i, 0)));
    highest = size > highest ? size : highest;
  }
  int64_t field = 0;
  for (int lane = 0; lane < kLanes; ++lane) field = greater<int64_t>(field, highest[lane] >> 52);
  // The exponent field of 2^52 steps of the first grid.
  field += 1 + 52 - kBitsEach;
  if (field >= 0x7FE) return {{}, Peeled::kNone};
  const auto rounder = [](int64_t of) { return splat(1.5 * numerics::double_from(greater<int64_t>(of, 1) << 52)); };
  const Doubles rounders[] = {rounder(field), rounder(field - kBitsEach)};
  Doubles sums[2] = {};
  Longs left{};
  for (int64_t i = 0; i < count; i += kLanes) {
    __builtin_prefetch(next + i);
    Doubles x = load_terms(terms + i, count - i, 0);
    KC_UNROLL_ALL
    for (int level = 0; level < 2; ++level) {
      const Doubles taken = (x + rounders[level]) - rounders[level];
      sums[level] += taken;
      x -= taken;
    }
    left |= Longs(x);
    save(rest + i, x);
  }
  return {{total_of(sums[0]), total_of(sums[1])}, lane_bits((left << 1) != 0) == 0 ? Peeled::kAll : Peeled::kSome};
}

[[gnu::flatten]] inline bool split_products(const double* a, const double* b, int64_t count, double* high,
                                            double* low) {
  // Above this, a product's error is a multiple of the least double.
  constexpr double kLeast = 0x1p-960;
  Longs held = ~Longs{};
  for (int64_t i = 0; i < count; i += kLanes) {
    const Doubles x = load_terms(a + i, count - i, 0);
    const Doubles y = load_terms(b + i, count - i, 0);
    const Doubles product = x * y;
    held &= (magnitude(product) < kInfinite) & ((magnitude(product) > kLeast) | (x == 0) | (y == 0));
    save(high + i, product);
    save(low + i, fused(x, y, -product));
  }
  return lane_bits(~held) == 0;
}

}  // namespace kernelc::cpu::KC_PATH
