// One path's loops of `stencil`.
#include "backends/cpu/ops/stencil/kernels.hpp"
#include "backends/cpu/simd/float_layer.hpp"

namespace kernelc::cpu::KC_PATH {

inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

// If it `Resumes`, `out` holds the sums of earlier taps.
template <int Taps, bool Resumes, class Real>
[[gnu::always_inline]] inline void weigh_some(const Real* const* given, const Real* weights, Real* __restrict out,
                                              int64_t count, const Real* next) {
  using Vector = std::conditional_t<std::is_same_v<Real, double>, Doubles, Floats>;
  constexpr int64_t kWidth = sizeof(Vector) / sizeof(Real);
  // Several sums at a time, since each is one chain of multiply-adds.
  constexpr int kChains = 4;
  const Real* rows[Taps];
  Real kept[Taps];
  KC_UNROLL_ALL
  for (int p = 0; p < Taps; ++p) {
    rows[p] = given[p];
    kept[p] = weights[p];
  }
  const auto weigh = [&]<class T, int Count>(int64_t i, T zero, std::integral_constant<int, Count>) {
    T sums[Count];
    KC_UNROLL_ALL
    for (int p = 0; p < Taps; ++p) {
      KC_UNROLL_ALL
      for (int j = 0; j < Count; ++j) {
        const T term = load<T>(rows[p] + i + j * kWidth);
        if (p == 0 && Resumes) sums[j] = load<T>(out + i + j * kWidth);
        sums[j] = p == 0 && !Resumes ? (kept[p] - zero) * term : fused(kept[p] - zero, term, sums[j]);
      }
    }
    KC_UNROLL_ALL
    for (int j = 0; j < Count; ++j) {
      save(out + i + j * kWidth, sums[j]);
      __builtin_prefetch(next + i + j * kWidth, 0, 2);
    }
  };
  constexpr std::integral_constant<int, 1> kOne;
  int64_t i = 0;
  // A run starts after the boundary's points. From the next aligned one, most taps read whole cache lines.
  if (!Resumes && count >= 2 * kWidth) {
    weigh(0, Vector{}, kOne);
    i = kWidth - reinterpret_cast<uintptr_t>(out) / sizeof(Real) % kWidth;
  }
  for (; i + kChains * kWidth <= count; i += kChains * kWidth)
    weigh(i, Vector{}, std::integral_constant<int, kChains>{});
  for (; i + kWidth <= count; i += kWidth) weigh(i, Vector{}, kOne);
  __builtin_prefetch(next + count - 1, 0, 2);
  if (i < count && i > 0 && !Resumes) return weigh(count - kWidth, Vector{}, kOne);
  for (; i < count; ++i) weigh(i, Real{}, kOne);
}

template <class Real>
[[gnu::flatten]] void weigh_rows(const Real* const* rows, const Real* weights, int64_t taps, Real* out,
                                 int64_t count, const Real* next) {
  // As many as there are registers for their addresses.
  constexpr int kMostTaps = 9;
  const int64_t first_taps = (taps - 1) % kMostTaps + 1;
  with_count<kMostTaps>(first_taps,
                        [&](auto some) { weigh_some<some.value, false>(rows, weights, out, count, next); });
  for (int64_t first = first_taps; first < taps; first += kMostTaps)
    weigh_some<kMostTaps, true>(rows + first, weights + first, out, count, next);
}

// Only whole cache lines are streamed.
inline void stream_bytes(void* destination, const void* source, int64_t bytes) {
  constexpr int64_t kLine = 64;
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
  int64_t i = lesser<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine, bytes);
  __builtin_memcpy(to, from, i);
  for (const int64_t end = i + round_down(bytes - i, kLine); i < end; i += sizeof(Floats))
    stream(to + i, load<Floats>(from + i));
  __builtin_memcpy(to + i, from + i, bytes - i);
}

extern constexpr StencilKernels kStencilKernels{
    .weigh_f64 = weigh_rows<double>,
    .weigh_f32 = weigh_rows<float>,
    .stream = stream_bytes,
    .fence = finish_streams,
};

}  // namespace kernelc::cpu::KC_PATH
