// Predicts, from a sample of a product's entries, how much of its work the fallback would do again.
//
// The fallback multiplies a crowded tile whole, so the sample is a number of *patches*, each of which is 8 rows by
// 8 columns of one tile. Where they lie depends on the sizes alone. A prediction decides speed, never a bound.
#pragma once

#include "numerics/ozaki/guard.hpp"

namespace kernelc::numerics {

inline constexpr int kPatchSide = 8;
inline constexpr int kPatchEntries = kPatchSide * kPatchSide;
inline constexpr int kSampledTileSide = 64;

// A row of a or a column of b, as real terms. Those of a complex b are ordered and signed for one part of the
// result.
struct SampledLine {
  const double* first;
  int64_t stride;
  int64_t row;  // counted through the whole batch
  int pairs;    // 1 if it is complex
  int swaps;
  int negates;

  KC_HD const double* at(int64_t term) const { return first + (term >> pairs) * stride + ((term & pairs) ^ swaps); }
  KC_HD bool is_negated(int64_t term) const { return (term & negates) != 0; }
};

struct SampledProduct {
  // Strides count doubles.
  struct Side {
    const double* data;
    int64_t batch_stride;
    int64_t row_stride;
    int64_t term_stride;
    int64_t rows;
  };

  Side a;
  Side b;
  int64_t batch;
  int64_t terms;  // real ones
  bool is_complex;

  // As many as are taken before each product.
  KC_HD int patches() const {
    const int64_t tiles = batch * divide_up(a.rows, kSampledTileSide) * divide_up(b.rows, kSampledTileSide);
    return tiles == 0 || terms == 0 ? 0 : static_cast<int>(lesser<int64_t>(greater<int64_t>(tiles, 16), 64));
  }

  // A patch's rows of a, and then its columns of b. If b is complex, each column comes twice, once for each part.
  //
  // The patches follow a Fibonacci lattice, which has neither gaps nor a period that a matrix could share.
  KC_HD SampledLine line(int patch, int count, int index) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const bool of_b = index >= kPatchSide;
    const int part = of_b && is_complex ? index % 2 : 0;
    const Side side = of_b ? b : a;
    const int64_t down = (2 * patch + 1) * batch * a.rows / (2 * int64_t{count});
    const int64_t matrix = down / a.rows;
    const auto across = static_cast<int64_t>(multiply_high(kGoldenRatio * (patch + 1), b.rows));
    const int64_t corner = (of_b ? across : down - matrix * a.rows) / kSampledTileSide * kSampledTileSide;

    uint64_t random = kGoldenRatio * (2 * kPatchSide * patch + index - part + 1);
    random = (random ^ random >> 32) * kGoldenRatio;
    const int band = (of_b && is_complex ? 2 : 1) * kSampledTileSide / kPatchSide;
    const int place = (index - part) % kPatchSide * (kSampledTileSide / kPatchSide) +
                      static_cast<int>(multiply_high(random, band));
    const int64_t row = corner + place * lesser<int64_t>(side.rows - corner, kSampledTileSide) / kSampledTileSide;
    return {side.data + matrix * side.batch_stride + row * side.row_stride,
            side.term_stride,
            matrix * side.rows + row,
            is_complex ? 1 : 0,
            part,
            of_b && is_complex ? 1 - part : 0};
  }
};

// Even data passes the guard, so it is not worth a sample.
KC_HD bool is_worth_sampling(const Choice& choice, const Demand& a, const Demand& b) {
  return choice.magnitude_terms > 0 && (a.uneven | b.uneven) != 0;
}

// What is summed for one entry, over all terms.
struct SampledSums {
  static constexpr int kUnit = 64;
  // Added to the guard digit of each entry that is not 0, so that only disjoint patterns have no magnitudes.
  static constexpr float kPresent = 0x1p-40F;

  float product = 0;  // of the scaled rows, in units of 2^kUnit
  float magnitudes = 0;

  KC_HD void merge(const SampledSums& other) {
    product += other.product;
    magnitudes += other.magnitudes;
  }
};

// What judge() would say of the entry. It is a chance between 0 and 1 only where that depends on the last bits.
KC_HD float chance_of_rejection(Contract contract, const Choice& choice, const SampledSums& sums, const RowScale& a,
                                const RowScale& b, int64_t size_k) {
  if (((a.flags | b.flags) & RowScale::kUnusable) != 0) return 1;
  const float error = rounding_error(a, b) * power_of_two(-SampledSums::kUnit);
  if (error == 0 || (choice.pattern_terms > 0 && sums.magnitudes == 0)) return 0;
  const float size = greater(sums.product, -sums.product);
  if (rounds_once(contract)) {
    const float last_place = float_from(bits_of(size) & 0x7F800000) * power_of_two(-52);
    return 2 * error >= last_place ? 1 : 2 * error / last_place;
  }
  if ((a.flags & b.flags & RowScale::kRelative) != 0) return 0;
  const auto digits = static_cast<uint32_t>(choice.magnitude_terms > 0 ? lesser(sums.magnitudes, 0x1p31F) : 0);
  const float magnitudes = static_cast<float>(decode_guard_sum(encode_guard_sum(digits))) *
                           power_of_two(a.shift - a.magnitude_shift - SampledSums::kUnit / 2) *
                           power_of_two(b.shift - b.magnitude_shift - SampledSums::kUnit / 2);
  return error <= tolerance_for(size_k) * greater(magnitudes, size) ? 0 : 1;
}

// Weighs residues against the fallback. Times are shares of what the fallback takes for the whole product.
struct SampleCosts {
  static constexpr int kWholeTile = kSampledTileSide * kSampledTileSide;

  float product;    // of one low-precision product, with its share of splitting and rebuilding
  int32_t crowded;  // a tile with so many rejected entries takes as long as the whole of it

#ifndef __CUDACC__
  // From the three costs of residue.scale, for a product that is not empty.
  static SampleCosts of(const Scheme& scheme, const SampledProduct& sizes, double split, double multiply_add,
                        double rebuild, int32_t crowded) {
    const auto over = [](double cost, int64_t size) { return cost / static_cast<double>(size); };
    const double of_a = scheme.prepared == Prepared::kA ? 0 : over(split, sizes.b.rows);
    const double of_b = scheme.prepared == Prepared::kB ? 0 : over(split, sizes.a.rows);
    const int64_t size_k = sizes.is_complex ? sizes.terms / 2 : sizes.terms;
    return {static_cast<float>(of_a + of_b + multiply_add + over(rebuild, size_k)), crowded};
  }
#endif

  // The time of a patch's tile, up to kWholeTile. It is an integer so that patches add up alike in any order.
  KC_HD int tile_time(int rejected) const {
    return lesser(rejected * (kWholeTile / kPatchEntries) * kWholeTile / crowded, int{kWholeTile});
  }

  KC_HD bool is_wasted(int products, int tile_times, int patches) const {
    const auto whole = static_cast<float>(patches * kWholeTile);
    return static_cast<float>(products) * product * whole > whole - static_cast<float>(tile_times);
  }
};

}  // namespace kernelc::numerics
