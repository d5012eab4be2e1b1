// The arithmetic of softmax and the norms. A group of threads shares a row, and a Norm finds its Moments in one of
// two ways:
//
//   none(), with(own, run, count), merged(own, group, count)    in one pass, for a row that streams by
//   of_held(share, group, count, is_centered)                  in as many as it likes, for a HeldShare
//
// A result is then centered(x, row) * factor(row, eps). `of_held` leaves centered(x, row) in place of each value,
// and `is_centered` says that it has done so before.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/row_arguments.hpp"

namespace kernelc::cuda {

// For a `count` of 1 or more.
template <class Real, int N>
KC_HD Real sum_of_run(const Real (&run)[N], int count) {
  Real sum = run[0];
#pragma unroll
  for (int i = 1; i < N; ++i) sum = i < count ? sum + run[i] : sum;
  return sum;
}

template <class Real, int N>
KC_HD Real squares_around(Real center, const Real (&run)[N], int count) {
  Real sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) sum = i < count ? fma(run[i] - center, run[i] - center, sum) : sum;
  return sum;
}

template <class Real, class Share>
KC_HD Real sum_of_held(const Share& share, int group) {
  return sum_of_group(
      share.fold(0, [](Real sum, const auto& run, int count) { return sum + sum_of_run(run, count); }), group);
}

template <class T>
struct Softmax {
  using Real = T;
  static constexpr bool kSquares = false;

  KC_HD static Moments<Real> none() { return {minus_infinity()}; }

  template <int N>
  KC_HD static Moments<Real> with(const Moments<Real>& own, const Real (&run)[N], int count) {
    const Real highest = highest_of_run(run, count, own.center);
    Real weights[N];
#pragma unroll
    for (int i = 0; i < N; ++i) weights[i] = weight(run[i], highest);
    return {highest, fma(own.spread, weight(own.center, highest), sum_of_run(weights, count))};
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    const Real highest = highest_of_group(own.center, group);
    return {highest, sum_of_group(own.spread * weight(own.center, highest), group), count};
  }

  template <class Share>
  KC_HD static Moments<Real> of_held(Share& share, int group, Real count, bool /*is_centered*/) {
    const Real own = share.fold(
        minus_infinity(), [](Real most, const auto& run, int held) { return highest_of_run(run, held, most); });
    const Real highest = highest_of_group(own, group);
    share.replace([&](Real x) { return weight(x, highest); });
    return {highest, sum_of_held<Real>(share, group), count};
  }

  // A softmax has no eps. In its place comes what a row of minus infinities gives: 0 or NaN.
  KC_HD static Real factor(const Moments<Real>& row, Real masked) {
    return row.spread == 0 ? masked : 1 / row.spread;
  }
  KC_HD static Real centered(Real x, const Moments<Real>& row) { return weight(x, row.center); }

 private:
  KC_HD static Real minus_infinity() { return -__uint_as_float(0x7F800000); }

  KC_HD static Real weight(Real x, Real highest) {
    const Real below = x - (highest == minus_infinity() ? 0 : highest);
    // The product's rounding costs no more than the difference's has, and this is a third of expf's instructions.
    return sizeof(Real) == sizeof(float) ? exp2f(below * 1.44269504F) : exp(below);
  }

  template <int N>
  KC_HD static Real highest_of_run(const Real (&run)[N], int count, Real highest) {
#pragma unroll
    for (int i = 0; i < N; ++i) highest = i < count ? max(highest, run[i]) : highest;
    return highest;
  }
};

template <class T>
struct RmsNorm {
  using Real = T;
  static constexpr bool kSquares = true;

  KC_HD static Moments<Real> none() { return {}; }

  template <int N>
  KC_HD static Moments<Real> with(const Moments<Real>& own, const Real (&run)[N], int count) {
    return {0, own.spread + squares_around<Real>(0, run, count)};
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    return {0, sum_of_group(own.spread, group), count};
  }

  template <class Share>
  KC_HD static Moments<Real> of_held(const Share& share, int group, Real count, bool /*is_centered*/) {
    const Real own =
        share.fold(0, [](Real sum, const auto& run, int held) { return sum + squares_around<Real>(0, run, held); });
    return {0, sum_of_group(own, group), count};
  }

  KC_HD static Real factor(const Moments<Real>& row, Real eps) { return 1 / sqrt(row.spread / row.count + eps); }
  KC_HD static Real centered(Real x, const Moments<Real>& row) { return fma(x, row.scale, -row.center); }
};

// Distances are always taken from a mean, so a row that lies far from 0 loses nothing to cancellation.
template <class Real>
struct LayerNorm : RmsNorm<Real> {
  template <int N>
  KC_HD static Moments<Real> with(const Moments<Real>& own, const Real (&run)[N], int count) {
    const Real sum = sum_of_run(run, count);
    const Real mean = count == N ? sum * (Real{1} / N) : sum / count;
    const Real gap = mean - own.center;
    const Real step = gap * (count / (own.count + count));
    return {own.center + step, own.spread + fma(step * own.count, gap, squares_around(mean, run, count)),
            own.count + count};
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    const Real mean = sum_of_group(own.center * own.count, group) / count;
    const Real gap = own.center - mean;
    return {mean, sum_of_group(fma(gap * own.count, gap, own.spread), group), count};
  }

  template <class Share>
  KC_HD static Moments<Real> of_held(Share& share, int group, Real count, bool is_centered) {
    // A distance from a larger mean could overflow. So do such a row's squares, and it is centered once it is
    // scaled.
    constexpr auto kMostMean = static_cast<Real>(sizeof(Real) == sizeof(float) ? 0x1p100 : 0x1p960);
    const Real mean = sum_of_held<Real>(share, group) / count;
    const Real center = !is_centered && fabs(mean) < kMostMean ? mean : 0;
    share.replace([&](Real x) { return x - center; });
    return {center, RmsNorm<Real>::of_held(share, group, count, true).spread, count};
  }
};

}  // namespace kernelc::cuda
