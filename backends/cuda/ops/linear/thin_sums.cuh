// The ways in which a warp multiplies 16 rows of a by the vectors of b.
//
// Terms come in chunks of 32. Lane 4g + q has rows g and g + 8, and of each chunk the terms q, q + 4, ... Its
// results are those rows for the vectors 2q and 2q + 1, as the tensor cores lay them out.
#pragma once

#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/device/slices.cuh"
#include "backends/cuda/ops/linear/thin_arguments.hpp"

namespace kernelc::cuda {

inline constexpr int kChunkK = 32;
inline constexpr int kChunkSteps = 8;
inline constexpr int kSegmentChunks = ThinArguments::kSegmentK / kChunkK;

using ThinChunk = double[2][kChunkSteps];

// Some terms of b in shared memory.
template <int Vectors>
struct Segment {
  // The gaps keep different chunks, and different vectors, on different banks.
  static constexpr int kChunkPitch = kChunkK + 4;

  KC_HD double& at(int vector, int chunk, int term) { return terms[vector][chunk * kChunkPitch + term]; }
  // This lane's term.
  KC_HD double& at_step(int vector, int chunk, int step) { return at(vector, chunk, 4 * step + lane_index() % 4); }

  double terms[Vectors][kSegmentChunks * kChunkPitch + 4];
};

// Slices replace the terms.
template <int Vectors>
struct SlicedSegment : Segment<Vectors> {
  uint64_t magnitudes[Vectors][kWarpThreads + 4];  // [chunk][q]
  int tops[Vectors];
};

template <int Vectors>
class NativeSums {
 public:
  using Terms = Segment<Vectors>;

  KC_HD explicit NativeSums(int64_t /*terms*/) {}
  KC_HD static void prepare(Terms& /*segment*/, int /*vectors*/) {}

  KC_HD void add(const ThinChunk& a, Terms& b, int chunk, int /*vectors*/) {
#pragma unroll
    for (int step = 0; step < kChunkSteps; ++step) {
      const double term = b.at_step(Vectors == 1 ? 0 : lane_index() / 4, chunk, step);
      if constexpr (Vectors == 1) {
        sums_[0] = fma(a[0][step], term, sums_[0]);
        sums_[2] = fma(a[1][step], term, sums_[2]);
      } else {
        F64Operand::multiply(sums_, {{a[0][step], a[1][step]}}, {{term}}, 0);
      }
    }
  }

  KC_HD void end_segment(Terms& /*b*/, int /*vectors*/) {}

  // The whole warp must call it. False if the guard rejects the sum.
  KC_HD bool result(int i, double& sum) const {
    sum = sums_[i];
    if constexpr (Vectors == 1) {
      for (int apart = 1; apart < 4; apart *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, apart);
    }
    return true;
  }

 private:
  double sums_[4] = {};
};

// Each vector has one scale for a segment. A row's scale holds until the segment ends or a larger term comes. The
// integer sums then move to FP64 ones, which takes one addition for hundreds of terms.
template <int Vectors, class Unit>
class SlicedSums {
 public:
  using Terms = SlicedSegment<Vectors>;

  // Half of the contract's bound is left for the roundings of those additions.
  KC_HD explicit SlicedSums(int64_t terms) : tolerance_(static_cast<float>(terms) * 0x1p-54F) {}

  // Each warp turns one vector into slices. The whole block must call it.
  KC_HD static void prepare(Terms& segment, int vectors) {
    const int vector = warp_index();
    const int chunk = lane_index() / 4;
    if (vector < vectors) {
      double terms[kChunkSteps];
#pragma unroll
      for (int step = 0; step < kChunkSteps; ++step) terms[step] = segment.at_step(vector, chunk, step);
      const int top = top_of(__reduce_max_sync(kWholeWarp, key_of(terms)));
      uint64_t magnitudes = 0;
#pragma unroll
      for (int step = 0; step < kChunkSteps; ++step) {
        const Slices slices = split(terms[step], top, step, magnitudes).reversed();
        // The sign takes the place of the last bit, which is in the highest byte.
        const uint64_t packed =
            kSigned ? slices.bytes : (slices.bytes & ~kSignPlace) | (slices.negative ? kSignPlace : 0);
        segment.at_step(vector, chunk, step) = numerics::double_from(packed);
      }
      segment.magnitudes[vector][lane_index()] = magnitudes;
      if (lane_index() == 0) segment.tops[vector] = top;
    }
    __syncthreads();
  }

  KC_HD void add(const ThinChunk& a, Terms& b, int chunk, int vectors) {
    follow_largest(a, b, vectors);
    typename Unit::Sum sums[Vectors][4] = {};
    uint64_t magnitudes[2] = {};
#pragma unroll
    for (int step = 0; step < kChunkSteps; ++step) {
      const Slices upper = split(a[0][step], tops_[0], step, magnitudes[0]);
      const Slices lower = split(a[1][step], tops_[1], step, magnitudes[1]);
#pragma unroll
      for (int vector = 0; vector < Vectors; ++vector) {
        if (vector > 0 && vector >= vectors) break;
        const uint64_t packed = numerics::bits_of(b.at_step(vector, chunk, step));
        const Slices slices{kSigned ? packed : packed & ~kSignPlace, !kSigned && (packed & kSignPlace) != 0};
        Unit::multiply(sums[vector], upper, lower, slices.for_column(lane_index() / 4));
      }
    }
    typename Unit::Sum bounds[4] = {};
    const int mine = numerics::lesser(lane_index() / 4, vectors - 1);
    Unit::multiply(bounds, {magnitudes[0]}, {magnitudes[1]}, {b.magnitudes[mine][4 * chunk + lane_index() % 4]});
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      bounds_[i] += Unit::whole(bounds[i]);
#pragma unroll
      for (int vector = 0; vector < Vectors; ++vector) columns_[vector][i] += Unit::whole(sums[vector][i]);
    }
    terms_ += kChunkK;
  }

  KC_HD void end_segment(Terms& b, int vectors) {
    rebuild(b, vectors);
    tops_[0] = tops_[1] = kTopOfZeros;
  }

  KC_HD bool result(int i, double& sum) const {
    sum = results_[i].sum;
    return results_[i].slack >= 0 && numerics::is_finite(sum);
  }

 private:
  static constexpr bool kSigned = kSameType<Unit, Int8Slices>;
  static constexpr uint64_t kSignPlace = uint64_t{1} << 56;
  static constexpr int kTopOfZeros = numerics::Normalized::kTopOfZero;
  static constexpr int kTopOfNonFinite = numerics::Normalized::kTopOfNonFinite;
  static constexpr int kMagnitudeBits = 7;
  // For each term, in full-scale products: the slices that are dropped, and the bits lost in splitting and
  // rebuilding.
  static constexpr float kError = 0x1p-57F;

  // The guard: what the contract allows, by a lower bound on |a||b|, less what may have been lost.
  struct Result {
    double sum = 0;
    float slack = 0;  // in units of 2^top
    int top = 2 * kTopOfZeros;

    KC_HD void add(const numerics::Finite& part, float part_slack, int part_top) {
      const int higher = numerics::greater(top, part_top);
      const auto scaled = [&](float x, int from) {
        // Far below the top, a shortfall is kept too large, and a surplus is dropped.
        constexpr int kLeast = -60;
        return from - higher < kLeast && x > 0
                   ? 0
                   : x * numerics::power_of_two(numerics::greater(from - higher, kLeast));
      };
      slack = part_top >= kTopOfNonFinite / 2 ? nanf("") : scaled(slack, top) + scaled(part_slack, part_top);
      top = higher;
      sum += numerics::round_to_double(part);
    }
  };

  // It orders magnitudes by their exponents, and is 0 only for zeros.
  KC_HD static uint32_t key_of(const double (&terms)[kChunkSteps]) {
    uint32_t key = 0;
    uint32_t lows = 0;
#pragma unroll
    for (const double term : terms) {
      key = max(key, static_cast<uint32_t>(numerics::bits_of(term) >> 32) & 0x7FFFFFFF);
      lows |= static_cast<uint32_t>(numerics::bits_of(term));
    }
    return key | (lows != 0 ? 1 : 0);
  }

  // Every magnitude is below 2^top.
  KC_HD static int top_of(uint32_t key) {
    const int field = static_cast<int>(key >> 20);
    return key == 0 ? kTopOfZeros : field == 0x7FF ? kTopOfNonFinite : max(field, 1) - 1022;
  }

  // It also puts the leading bits in a byte of `magnitudes`.
  KC_HD static Slices split(double term, int top, int step, uint64_t& magnitudes) {
    const uint64_t bits = numerics::bits_of(term);
    const int field = static_cast<int>(bits >> 52) & 0x7FF;
    const uint64_t mantissa = bits << 11 & ~numerics::kSignBit | (field != 0 ? numerics::kSignBit : 0);
    const uint64_t fixed =
        mantissa >> min(static_cast<uint32_t>(top + 1022 - max(field, 1)) + 64 - Unit::kBits, 63U);
    magnitudes |= fixed >> (Unit::kBits - kMagnitudeBits) << (8 * step);
    return Unit::split(fixed, (bits >> 63) != 0);
  }

  KC_HD void follow_largest(const ThinChunk& a, Terms& b, int vectors) {
    int tops[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t key = key_of(a[half]);
      for (int apart = 1; apart < 4; apart *= 2) key = max(key, __shfl_xor_sync(kWholeWarp, key, apart));
      tops[half] = top_of(key);
    }
    if (!__any_sync(kWholeWarp, tops[0] > tops_[0] || tops[1] > tops_[1])) return;
    if (terms_ > 0) rebuild(b, vectors);
    // A spare bit saves most later moves.
#pragma unroll
    for (int half = 0; half < 2; ++half) tops_[half] = tops[half] == kTopOfZeros ? kTopOfZeros : tops[half] + 1;
  }

  KC_HD void rebuild(Terms& b, int vectors) {
    const int place = lane_index() % 4;
    const int term_bits = 32 - __clz(terms_ - 1);
    int64_t mine[4] = {};
#pragma unroll
    for (int i = 0; i < 2 * Vectors; ++i) {
      const int vector = i / 2;
      int32_t* two = columns_[vector] + (i % 2 == 0 ? 0 : 2);
      int64_t sum = share_of_columns<Unit>(two[0], two[1], place, term_bits);
      for (int apart = 1; apart < 4; apart *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, apart);
      if (vector / 2 == place) mine[2 * (i % 2) + vector % 2] = sum;
      two[0] = two[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < 4; i += Vectors == 1 ? 2 : 1) {
      const int vector_top = b.tops[numerics::lesser(2 * place + i % 2, vectors - 1)];
      const int top = tops_[i / 2] + vector_top;
      const float slack =
          static_cast<float>(bounds_[i]) * numerics::power_of_two(-2 * kMagnitudeBits) * tolerance_ -
          static_cast<float>(terms_) * kError;
      const bool negative = mine[i] < 0;
      if (top > kTopOfZeros / 2)
        results_[i].add({static_cast<uint64_t>(negative ? -mine[i] : mine[i]), top + term_bits - 62, negative},
                        slack * 0x1p53F, top);
      bounds_[i] = 0;
    }
    terms_ = 0;
  }

  float tolerance_;
  int32_t columns_[Vectors][4] = {};
  int32_t bounds_[4] = {};  // the products of the magnitudes, rounded down
  int tops_[2] = {kTopOfZeros, kTopOfZeros};
  int terms_ = 0;  // that those hold
  Result results_[4];
};

}  // namespace kernelc::cuda
