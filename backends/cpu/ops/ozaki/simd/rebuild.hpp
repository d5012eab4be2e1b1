// Rebuilds a tile from its residues, rounds it and guards it. A lane gets a verdict here only where that is sure to
// be numerics::judge's; the few others are marked as undecided.
#pragma once

#include "backends/cpu/ops/ozaki/simd/residues.hpp"
#include "numerics/ozaki/choice.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr auto kLimbUnit = static_cast<double>(int64_t{1} << kLimbBits);

// An integer is head + tail. The tail is exact below 2^53, and otherwise within 2^-51 of its own size.
struct TwoParts {
  Doubles head;
  Doubles tail;
};

// Takes the multiple of the moduli's product out of the weighted sums.
template <int Limbs>
[[gnu::always_inline]] inline TwoParts integer_from(const Doubles (&sums)[Limbs], const LimbBasis& basis) {
  Doubles rough = sums[Limbs - 1];
  KC_UNROLL_ALL
  for (int l = Limbs - 2; l >= 0; --l) rough = multiply_add(rough, splat(kLimbUnit), sums[l]);
  const Doubles multiple = nearest_multiple(rough * basis.inverse_product, 1);

  // After the carries the limbs don't overlap, so each addition's error can be recovered in two steps.
  Doubles limb[Limbs];
  Doubles carry{};
  double place = 1;
  KC_UNROLL_ALL
  for (int l = 0; l < Limbs; ++l, place *= kLimbUnit) {
    const Doubles whole = multiply_add(multiple, splat(basis.minus_product[l]), sums[l]) + carry;
    const Doubles above = l + 1 < Limbs ? nearest_multiple(whole, kLimbUnit) : Doubles{};
    limb[l] = (whole - above) * place;
    carry = above * (1 / kLimbUnit);
  }
  TwoParts integer{limb[Limbs - 1], Doubles{}};
  KC_UNROLL_ALL
  for (int l = Limbs - 2; l > 0; --l) {
    const Doubles head = integer.head + limb[l];
    integer.tail += limb[l] - (head - integer.head);
    integer.head = head;
  }
  integer.tail += limb[0];
  return integer;
}

struct LaneVerdicts {
  Doubles products;
  Longs accepted;
  Longs rejected;
};

// For the entries of one row, from one column on.
[[gnu::always_inline]] inline LaneVerdicts judge_lanes(const TwoParts& integer, const RebuildJob& job, int part,
                                                       int64_t row, int64_t column) {
  using numerics::RowScale;
  // Covers the rounding of the plain guard's floats.
  constexpr double kDoubt = 0x1p-20;
  const int64_t word = part * job.plane_words + row / kWordBytes * kDigitColumns + column;
  const int64_t a_flags = job.a.flags[row];
  const auto b_flags = load<Longs>(job.b.flags + column);

  Doubles error = (b_flags & RowScale::kRounded) != 0 ? splat(job.a.half_sum[row]) : Doubles{};
  if ((a_flags & RowScale::kRounded) != 0) error += load<Doubles>(job.b.half_sum + column);
  if (job.pattern != nullptr) error = keep_if(byte_of(load<Ints>(job.pattern + word), row % kWordBytes) > 0, error);

  const Doubles value = integer.head + integer.tail;
  const Doubles tail_size = magnitude(integer.tail);
  Doubles margin = tail_size < 0x1p53 ? Doubles{} : tail_size * 0x1p-50;
  Longs accepted = ~Longs{};
  Longs rejected = ((b_flags | a_flags) & RowScale::kUnusable) != 0;
  if (!numerics::rounds_once(job.contract)) {
    Doubles size = magnitude(value);
    if (job.magnitudes != nullptr) {
      const Doubles sum = decode_guard(byte_of(load<Ints>(job.magnitudes + word), row % kWordBytes));
      size = most(size, sum * job.a.guard_unit[row] * load<Doubles>(job.b.guard_unit + column));
    }
    error = (b_flags & a_flags & RowScale::kRelative) != 0 ? Doubles{} : error;
    accepted = error <= size * (job.tolerance * (1 - kDoubt));
    rejected |= error > size * (job.tolerance * (1 + kDoubt));
  } else {
    margin = error > 0 ? (error + 1) * (1 + kDoubt) + tail_size * 0x1p-50 : margin;
  }
  accepted &= integer.head + (integer.tail + margin) == integer.head + (integer.tail - margin);

  // Unscaling is a change of exponent, unless the result leaves the normal range.
  const Longs shift = load<Longs>(job.b.shift + column) + job.a.shift[row];
  const Longs exponent = ((Longs(value) >> 52) & 0x7FF) - shift;
  const Longs zero = value == 0;
  accepted &= zero | ((exponent > 1) & (exponent < 0x7FF));
  return {Doubles((Longs(value) - (shift << 52)) & ~zero), accepted & ~rejected, rejected};
}

// Two integers at a time, which share their words: those of two rows, or both parts of one.
inline constexpr int kAtOnce = 2;

template <int Parts, int Limbs>
[[gnu::always_inline]] inline void add_weights(const RebuildJob& job, int64_t first_row, int64_t column,
                                               Doubles (&totals)[kAtOnce][Limbs]) {
  const LimbBasis* basis = job.basis;
  Doubles sums[kAtOnce][Limbs] = {};
  const Word* words = job.residues + first_row / kWordBytes * kDigitColumns + column;
  const Ints shift = static_cast<int32_t>(first_row % kWordBytes * 8) - Ints{};
#pragma GCC unroll 2
  for (int plane = 0; plane < basis->planes; ++plane, words += Parts * job.plane_words) {
    const Ints bytes = load<Ints>(words) >> shift;
    Doubles residues[kAtOnce] = {byte_of(bytes, 0)};
    if constexpr (Parts == 1) {
      residues[1] = byte_of(bytes, 1);
    } else {
      const Doubles second = byte_of(load<Ints>(words + job.plane_words) >> shift, 0);
      residues[1] = residues[0] - second;
      residues[0] += second;
    }
    KC_UNROLL_ALL
    for (int i = 0; i < kAtOnce; ++i) {
      KC_UNROLL_ALL
      for (int l = 0; l < Limbs; ++l)
        sums[i][l] = multiply_add(residues[i], splat(basis[i % Parts].weight[plane][l]), sums[i][l]);
    }
  }
  KC_UNROLL_ALL
  for (int i = 0; i < kAtOnce * Limbs; ++i) totals[i / Limbs][i % Limbs] = sums[i / Limbs][i % Limbs];
}

// Each stage is a long chain of dependent steps, so it has a loop of its own, whose rounds the processor can
// overlap.
template <int Parts, int Limbs>
void rebuild_rows(const RebuildJob& job, int64_t first_row, RebuiltTile* __restrict tiles) {
  constexpr int64_t kVectors = kDigitColumns / kLanes;
  const int64_t vectors = divide_up(job.columns, kLanes);
  Doubles sums[kVectors][kAtOnce][Limbs];
  for (int64_t v = 0; v < vectors; ++v) add_weights<Parts>(job, first_row, v * kLanes, sums[v]);

  TwoParts integers[kVectors][kAtOnce];
  for (int64_t v = 0; v < vectors; ++v) {
    KC_UNROLL_ALL
    for (int i = 0; i < kAtOnce; ++i) integers[v][i] = integer_from(sums[v][i], *job.basis);
  }

  const uint64_t present = (uint64_t{1} << job.columns) - 1;
  for (int i = 0; i < kAtOnce; ++i) {
    const int64_t row = first_row + i / Parts;
    RebuiltTile& tile = tiles[i % Parts];
    uint64_t accepted = 0;
    uint64_t rejected = 0;
    for (int64_t v = 0; v < vectors; ++v) {
      const LaneVerdicts verdicts = judge_lanes(integers[v][i], job, i % Parts, row, v * kLanes);
      save(tile.products + row * kDigitColumns + v * kLanes, verdicts.products);
      accepted |= lane_bits(verdicts.accepted) << (v * kLanes);
      rejected |= lane_bits(verdicts.rejected) << (v * kLanes);
    }
    tile.rejected[row] = present & rejected;
    tile.undecided[row] = present & ~(accepted | rejected);
  }
}

template <int Parts>
void rebuild_parts(const RebuildJob& job, RebuiltTile* tiles) {
  // There are more planes than the processor's own prefetcher follows.
  constexpr int64_t kTileWords = kTileRows / kWordBytes * kDigitColumns;
  for (int64_t plane = 0; plane < int64_t{Parts} * job.basis->planes; ++plane) {
    prefetch(job.residues + plane * job.plane_words + 2 * kTileWords, kTileWords);
  }
  for (int part = 0; part < Parts; ++part) {
    const int64_t ahead = part * job.plane_words + 2 * kTileWords;
    if (job.magnitudes != nullptr) prefetch(job.magnitudes + ahead, kTileWords);
    if (job.pattern != nullptr) prefetch(job.pattern + ahead, kTileWords);
  }
  const auto rows =
      job.basis->limbs == kMostLimbs ? rebuild_rows<Parts, kMostLimbs> : rebuild_rows<Parts, kMostLimbs - 1>;
  for (int64_t row = 0; row < job.rows; row += kAtOnce / Parts) rows(job, row, tiles);
}

inline void rebuild(const RebuildJob& job, RebuiltTile* tiles) {
  job.parts == 1 ? rebuild_parts<1>(job, tiles) : rebuild_parts<2>(job, tiles);
}

}  // namespace kernelc::cpu::KC_PATH
