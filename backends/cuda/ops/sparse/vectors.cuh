// Loads and stores of features, and the running state of a softmax.
#pragma once

#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/sparse/warp.cuh"
#include "numerics/functions/opcodes.hpp"

namespace kernelc::cuda::sparse {

template <class T>
using SumOf = decltype(widen(T{}));

KC_HD float minus_infinity() { return __uint_as_float(0xFF800000); }

template <class T, class Sum>
KC_HD T rounded(Sum sum) {
  if constexpr (sizeof(T) >= sizeof(float)) {
    return static_cast<T>(sum);
  } else if constexpr (kSameType<Sum, double>) {
    return narrow<T>(numerics::opcodes::rounded_to_odd(sum));
  } else {
    return narrow<T>(sum);
  }
}

// Zeros for a row of -1, and past the last feature. Unless it is `Aligned`, each element is loaded alone.
template <class T, int Width, bool Aligned>
KC_HD Run<T, Width> load_vector(const Features& x, int64_t row, int head, int feature) {
  Run<T, Width> vector{};
  const int inside = row < 0 ? 0 : x.size - feature;
  if constexpr (Aligned) {
    if (inside > 0) vector.load_aligned(x.at<T>(row, head) + feature);
  } else {
    const T* from = x.at<T>(row, head) + feature * x.stride;
#pragma unroll
    for (int i = 0; i < Width; ++i) vector.set(i, i < inside ? from[i * x.stride] : T{});
  }
  return vector;
}

template <class T, int Width, bool Aligned, class Value>
KC_HD void store_vector(const Features& x, int64_t row, int head, int feature, const Value& value) {
  if (feature >= x.size) return;
  if constexpr (Aligned) {
    Run<T, Width> vector;
#pragma unroll
    for (int i = 0; i < Width; ++i) vector.set(i, rounded<T>(value(i)));
    vector.store_aligned(x.at<T>(row, head) + feature);
  } else {
    T* to = x.at<T>(row, head) + feature * x.stride;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (feature + i < x.size) to[i * x.stride] = rounded<T>(value(i));
    }
  }
}

// For tensors without features.
template <class T>
KC_HD SumOf<T> load_value(const Features& x, int64_t row, int head) {
  return widen(*x.at<T>(row, head));
}

template <class T, class Sum>
KC_HD void store_value(const Features& x, int64_t row, int head, Sum value) {
  *x.at<T>(row, head) = rounded<T>(value);
}

// These two combine groups of `lanes` neighbours, a power of two. The whole warp must call them.
template <class Sum>
KC_HD Sum sum_of_lanes(Sum value, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

template <class Sum>
KC_HD Sum maximum_of_lanes(Sum value, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2) {
    value = fmax(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

KC_HD float exponential(float x) { return __expf(x); }
KC_HD double exponential(double x) { return exp(x); }

// The largest score so far, and the sum of the weights. A NaN score leaves the first alone and spoils the second.
template <class Sum>
struct alignas(2 * sizeof(Sum)) Norm {
  KC_HD static Norm empty() { return {minus_infinity(), 0}; }

  KC_HD Sum weight(Sum score) const { return exponential(score - (maximum == minus_infinity() ? 0 : maximum)); }

  // Returns the factor that earlier weights must take.
  KC_HD Sum raise(Sum score) {
    const Sum before = maximum;
    maximum = fmax(maximum, score);
    const Sum factor = weight(before);
    total *= factor;
    return factor;
  }

  KC_HD void merge(const Norm& other) {
    raise(other.maximum);
    total = fma(other.total, weight(other.maximum), total);
  }

  // A row with no weight gives zeros.
  KC_HD Sum reciprocal() const { return total > 0 ? 1 / total : total; }

  Sum maximum;
  Sum total;
};

template <class Sum>
KC_HD Norm<Sum>& norm_at(const Features& norms, int64_t row, int head) {
  return *reinterpret_cast<Norm<Sum>*>(norms.at<Sum>(row, head));
}

// One head of a row of the result, or of a row of partial results.
struct Destination {
  // Records the row's norm, if this is the lane to do so. Returns the factor that its sums must take.
  template <class Sum>
  KC_HD Sum close(const SumTargets& targets, const Norm<Sum>& norm, bool records) const {
    if (partial) {
      if (records) norm_at<Sum>(targets.partial_norms, row, head) = norm;
      return 1;
    }
    if (records && targets.lse.data != nullptr)
      store_value<Sum>(targets.lse, row, head, norm.maximum + log(norm.total));
    return norm.reciprocal();
  }

  template <class Out, int Width, bool Aligned, class Value>
  KC_HD void store_sums(const SumTargets& targets, int feature, const Value& value) const {
    if (partial) {
      store_vector<decltype(value(0)), Width, (Width > 1)>(targets.partial_sums, row, head, feature, value);
    } else {
      store_vector<Out, Width, Aligned>(targets.out, row, head, feature, value);
    }
  }

  bool partial;
  int32_t row;
  int32_t head;
};

}  // namespace kernelc::cuda::sparse
