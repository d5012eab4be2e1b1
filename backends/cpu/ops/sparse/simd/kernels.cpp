// One path's loops of the sparse ops.
#include "backends/cpu/ops/sparse/kernels.hpp"
#include "backends/cpu/simd/functions.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

// Dot products that run side by side, to hide the latency of their sums.
constexpr int kSideBySide = 4;
static_assert(kLookahead + kSideBySide <= kSlack && kFloatLanes <= kSlack);

template <class Element>
using SumOf = std::conditional_t<std::is_same_v<Element, double>, double, float>;
template <class Element>
using VectorOf = std::conditional_t<std::is_same_v<Element, double>, Doubles, Floats>;
template <class Element>
constexpr int64_t kWidth = std::is_same_v<Element, double> ? kLanes : kFloatLanes;

// ---- What floats and doubles both need ----

using KC_PATH::exp;
using KC_PATH::most_of_lanes;
using KC_PATH::sum_of_lanes;

Doubles exp(Doubles x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_exp(x[lane]);
  return x;
}

double sum_of_lanes(Doubles x) {
  KC_UNROLL_ALL
  for (int half = kLanes / 2; half > 0; half /= 2) {
    KC_UNROLL_ALL
    for (int lane = 0; lane < half; ++lane) x[lane] += x[lane + half];
  }
  return x[0];
}

double most_of_lanes(Doubles x) {
  double top = x[0];
  for (int lane = 1; lane < kLanes; ++lane) top = top > x[lane] ? top : x[lane];
  return top;
}

Floats first_lanes(Floats x, int32_t count, float rest) { return lane_numbers() < count ? x : splat(rest); }

Doubles first_lanes(Doubles x, int32_t count, double rest) {
  constexpr int64_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  return load<Longs>(kNumbers) < count ? x : splat(rest);
}

template <class Element>
[[gnu::always_inline]] inline VectorOf<Element> load_whole(const Element* from) {
  if constexpr (std::is_same_v<Element, double>) {
    return load<Doubles>(from);
  } else {
    return load_floats(from);
  }
}

#ifdef __AVX512F__
inline __m512i zero_extended(__m128i x) { return _mm512_maskz_mov_epi32(0xF, _mm512_castsi128_si512(x)); }
inline __m512i zero_extended(__m256i x) { return _mm512_maskz_mov_epi32(0xFF, _mm512_castsi256_si512(x)); }
#endif

// The other lanes are 0, and their memory is not touched.
template <class Element>
[[gnu::always_inline]] inline VectorOf<Element> load_some(const Element* from, int64_t stride, int64_t count) {
  [[maybe_unused]] Element padded[sizeof(Floats) / sizeof(Element)];
  [[maybe_unused]] const int64_t bytes = count * static_cast<int64_t>(sizeof(Element));
#if defined(__AVX512F__)
  // The narrowest load that will do. One that crosses into the next cache line is slow, even if those lanes are
  // masked.
  const __mmask32 halves = (uint64_t{1} << bytes / 2) - 1;
  if (stride == 1) {
    save(padded, bytes <= 16                           ? zero_extended(_mm_maskz_loadu_epi16(halves, from))
                 : bytes <= 32 || sizeof(Element) == 2 ? zero_extended(_mm256_maskz_loadu_epi16(halves, from))
                                                       : _mm512_maskz_loadu_epi16(halves, from));
    return load_whole(padded);
  }
#elif defined(__AVX2__)
  if (stride == 1 && bytes % 4 == 0) {
    const Words wanted = lane_numbers() < static_cast<int32_t>(bytes / 4);
    save(padded, _mm256_maskload_epi32(reinterpret_cast<const int*>(from), __m256i(wanted)));
    return load_whole(padded);
  }
#endif
  Element gathered[kWidth<Element>] = {};
  for (int64_t lane = 0; lane < count; ++lane) gathered[lane] = from[lane * stride];
  return load_whole(gathered);
}

template <class Sum>
void save_some(Sum* to, VectorOf<Sum> x, int64_t count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1U << count * sizeof(Sum) / 4) - 1, __m512i(x));
#else
  for (int64_t lane = 0; lane < count; ++lane) to[lane] = x[lane];
#endif
}

template <class Element>
const Element* row_of(const Features& x, int64_t row) {
  return static_cast<const Element*>(x.data) + row * x.row_stride;
}

// Into the second cache, which can wait for more lines at once than the first.
[[gnu::always_inline]] inline void prefetch(const void* line) { __builtin_prefetch(line, 0, 2); }

template <class Element>
[[gnu::always_inline]] inline void prefetch_row(const Features& x, int64_t row) {
  const auto* first = reinterpret_cast<const char*>(row_of<Element>(x, row));

#pragma GCC unroll 4
  for (int64_t at = 0; at < x.prefetched_bytes; at += kLineBytes) prefetch(first + at);
}

// Whether the processor's own prefetching will do.
inline bool are_consecutive(const int32_t* rows) { return rows[kSideBySide - 1] - rows[0] == kSideBySide - 1; }

// ---- The loops ----

template <class Element>
[[gnu::flatten]] void dots(const DotsJob& job, SumOf<Element> scale, SumOf<Element>* out) {
  const auto [left, left_rows, right, right_rows, count, next] = job;
  constexpr int64_t kStep = kWidth<Element>;
  const int64_t size = left.size;
  const int64_t whole = left.stride == 1 && right.stride == 1 ? size - size % kStep : 0;
  for (int64_t first = 0; first < count; first += kSideBySide) {
    const Element* a[kSideBySide];
    const Element* b[kSideBySide];

    VectorOf<Element> sums[kSideBySide] = {};
    KC_UNROLL_ALL
    for (int i = 0; i < kSideBySide; ++i) {
      a[i] = row_of<Element>(left, left_rows[first + i]);
      b[i] = row_of<Element>(right, right_rows[first + i]);
    }
    const int64_t later = first + kLookahead;
    const bool prefetches =
        right.prefetched_bytes + next.prefetched_bytes > 0 && !are_consecutive(right_rows + later);
    for (int i = 0; i < kSideBySide && prefetches; ++i) {
      prefetch_row<Element>(right, right_rows[later + i]);
      if (left_rows[later + i] != left_rows[later + i - 1]) prefetch_row<Element>(left, left_rows[later + i]);
      prefetch_row<Element>(next, right_rows[first + i]);
    }
    for (int64_t at = 0; at < whole; at += kStep) {
      KC_UNROLL_ALL
      for (int i = 0; i < kSideBySide; ++i) {
        sums[i] = multiply_add(load_whole(a[i] + at), load_whole(b[i] + at), sums[i]);
      }
    }
    for (int64_t at = whole; at < size; at += kStep) {
      const int64_t lanes = lesser(kStep, size - at);
      KC_UNROLL_ALL
      for (int i = 0; i < kSideBySide; ++i) {
        sums[i] = multiply_add(load_some(a[i] + at * left.stride, left.stride, lanes),
                               load_some(b[i] + at * right.stride, right.stride, lanes), sums[i]);
      }
    }
    KC_UNROLL_ALL
    for (int i = 0; i < kSideBySide; ++i) out[first + i] = scale * sum_of_lanes(sums[i]);
  }
}

template <class Element>
struct RowSummer {
  using Sum = SumOf<Element>;
  static constexpr int64_t kStep = kWidth<Element>;

  // The features from `first` on, while whole groups of this many vectors are left. Returns where it stopped.
  template <int Vectors>
  int64_t sum_groups(int64_t first) const {
    constexpr int64_t kInLine = kLineBytes / sizeof(Element);
    for (; first + Vectors * kStep <= x.size; first += Vectors * kStep) {
      for (int64_t row = 0; row < segments.rows; ++row) {
        VectorOf<Element> sums[Vectors] = {};
        for (int64_t entry = segments.bounds[row]; entry < segments.bounds[row + 1]; ++entry) {
          const Element* from = row_of<Element>(x, x_rows[entry]) + first;
          const Element* later = row_of<Element>(x, x_rows[entry + kLookahead]) + first;
          const VectorOf<Element> weight = splat(weights[entry]);
          KC_UNROLL_ALL
          for (int i = 0; i < Vectors; ++i) {
            if (i * kStep % kInLine == 0) prefetch(later + i * kStep);
            sums[i] = multiply_add(weight, load_whole(from + i * kStep), sums[i]);
          }
        }
        KC_UNROLL_ALL
        for (int i = 0; i < Vectors; ++i) {
          Sum* to = out.data + row * out.stride + first + i * kStep;
          out.is_streamed ? stream(to, sums[i]) : save(to, sums[i]);
        }
      }
    }
    if constexpr (Vectors > 1) return sum_groups<Vectors / 2>(first);
    return first;
  }

  void sum_some(int64_t first, int64_t lanes) const {
    for (int64_t row = 0; row < segments.rows; ++row) {
      VectorOf<Element> sums{};
      for (int64_t entry = segments.bounds[row]; entry < segments.bounds[row + 1]; ++entry) {
        prefetch(row_of<Element>(x, x_rows[entry + kLookahead]) + first * x.stride);
        const Element* from = row_of<Element>(x, x_rows[entry]) + first * x.stride;
        sums = multiply_add(splat(weights[entry]), load_some(from, x.stride, lanes), sums);
      }
      save_some(out.data + row * out.stride + first, sums, lanes);
    }
  }

  Segments segments;
  const Sum* weights;
  Features x;
  const int32_t* x_rows;
  SumRows<Sum> out;
};

template <class Element>
[[gnu::flatten]] void sum_rows(const Segments& segments, const SumOf<Element>* weights, const Features& x,
                               const int32_t* x_rows, const SumRows<SumOf<Element>>& out) {
  // Eight sums keep two pipes busy, and fit every path's registers.
  constexpr int kMostVectors = 8;
  const RowSummer<Element> summer{segments, weights, x, x_rows, out};
  for (int64_t first = x.stride == 1 ? summer.template sum_groups<kMostVectors>(0) : 0; first < x.size;
       first += kWidth<Element>) {
    summer.sum_some(first, lesser(kWidth<Element>, x.size - first));
  }
  if (out.is_streamed) finish_streams();
}

// A row writes past its end, over weights that the next rows are still to write.
template <class Sum>
[[gnu::flatten]] void normalize(const Segments& segments, const Sum* scores, Sum* weights, Spread<Sum>* spreads) {
  constexpr auto kStep = static_cast<int32_t>(kWidth<Sum>);
  constexpr auto kLowest = static_cast<Sum>(-__builtin_inf());
  for (int64_t row = 0; row < segments.rows; ++row) {
    const int32_t first = segments.bounds[row];
    const int32_t end = segments.bounds[row + 1];
    const auto scores_at = [&](int32_t at) { return first_lanes(load_whole(scores + at), end - at, kLowest); };
    VectorOf<Sum> tops = splat(kLowest);
    for (int32_t at = first; at < end; at += kStep) tops = most(scores_at(at), tops);
    const Sum top = most_of_lanes(tops);
    const Sum origin = top == kLowest ? 0 : top;
    VectorOf<Sum> totals{};
    for (int32_t at = first; at < end; at += kStep) {
      const VectorOf<Sum> powers = exp(scores_at(at) - origin);
      totals += powers;
      save(weights + at, powers);
    }
    const Sum total = sum_of_lanes(totals);
    const Sum divisor = total == 0 ? 1 : total;
    for (int32_t at = first; at < end; at += kStep) save(weights + at, load_whole(weights + at) / divisor);
    spreads[row] = {top, total};
  }
}

template <class Sum>
void exponentiate(Sum* values, int64_t count) {
  for (int64_t at = 0; at < count; at += kWidth<Sum>) save(values + at, exp(load_whole(values + at)));
}

template <class Sum>
[[gnu::flatten]] bool has_minus_infinity(const Sum* values, int64_t count) {
  VectorOf<Sum> tops{};
  for (int64_t at = 0; at < count; at += kWidth<Sum>)
    tops = most(first_lanes(-load_whole(values + at), static_cast<int32_t>(count - at), Sum{0}), tops);
  return most_of_lanes(tops) == static_cast<Sum>(__builtin_inf());
}

template <class Element>
constexpr SumKernels<SumOf<Element>> kFor{dots<Element>, sum_rows<Element>, normalize<SumOf<Element>>,
                                          exponentiate<SumOf<Element>>, has_minus_infinity<SumOf<Element>>};

}  // namespace

extern constexpr SparseKernels kSparseKernels{kFor<double>, kFor<float>, kFor<F16>, kFor<BF16>};

}  // namespace kernelc::cpu::KC_PATH
