// Attention on tensor cores: a warp takes a piece of a window, 16 slots at a time.
//
// Rows of k go from global memory straight into the operands of mma.sync, 16 bytes a lane, while those of v are on
// their way to shared memory. Wide loads shuffle the features. q's are shuffled like k's, which changes no score,
// and the stores put v's back in order.
#pragma once

#include "backends/cuda/device/mainloop/mma_operands.cuh"
#include "backends/cuda/ops/sparse/attention/scores.cuh"
#include "backends/cuda/ops/sparse/walk.cuh"

namespace kernelc::cuda::sparse {

template <class T>
KC_HD void multiply_add(float (&sums)[4], const NarrowOperand::Fragment& a, uint32_t b_low, uint32_t b_high) {
  FloatOperand<kSameType<T, F16> ? Element::kF16 : Element::kBf16>::multiply(sums, a, {{b_low, b_high}}, 0);
}

// NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
// Adds zero times the pair, so that a probe of 0 stays 0 for as long as the pairs are finite.
template <class T>
KC_HD void probe_pair(uint32_t& probe, uint32_t pair) {
  if constexpr (kSameType<T, F16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(probe) : "r"(pair), "r"(0));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(probe) : "r"(pair), "r"(0));
  }
}
// NOLINTEND(bugprone-branch-clone)

// A lane has two rows of the window, 8 apart, and shares them with three others. Of a step's slots it has four.
inline constexpr int kRowLanes = 4;
inline constexpr int kLaneSlots = 4;

KC_HD int window_row(int half) { return lane_index() / kRowLanes + 8 * half; }
KC_HD int step_slot(int row_lane, int i) { return 2 * row_lane + i % 2 + i / 2 * 8; }

// Turns one row's scores into weights that fit the 16-bit type. For f16, a power of two brings the largest weight
// so far to about 2^14, so that large ones don't overflow and small ones keep their bits.
template <class Types>
struct RowWeights {
  static constexpr bool kLifts = kSameType<typename Types::Element, F16>;
  static constexpr int kLiftBits = 14;
  // The bits of -0, which tell a masked entry from one whose weight has underflowed to +0.
  static constexpr uint32_t kMaskedWeight = 0x80000000;

  KC_HD static bool is_masked(float weight) {
    return Types::kSoftmax && numerics::bits_of(weight) == kMaskedWeight;
  }

  // Returns the factor that the earlier sums must take.
  KC_HD float weigh(float (&scores)[kLaneSlots], const bool (&present)[kLaneSlots]) {
    float largest = minus_infinity();
#pragma unroll
    for (int i = 0; i < kLaneSlots; ++i) {
      if (!present[i]) scores[i] = Types::kSoftmax ? minus_infinity() : 0;
      largest = fmaxf(largest, Types::kSoftmax ? scores[i] : fabsf(scores[i]));
    }
    float factor = 1;
    if constexpr (Types::kSoftmax) {
      factor = norm.raise(maximum_of_lanes(largest, kRowLanes));
#pragma unroll
      for (float& score : scores) {
        score = score == minus_infinity() ? numerics::float_from(kMaskedWeight) : norm.weight(score);
        norm.total += score;
      }
    } else if constexpr (kLifts) {
      const int before = lift_bits();
      norm.maximum = fmaxf(norm.maximum, maximum_of_lanes(largest, kRowLanes));
      factor = power_of_two(lift_bits()) * power_of_two(-before);
    }
#pragma unroll
    for (float& score : scores) score *= power_of_two(lift_bits());
    return factor;
  }

  KC_HD int lift_bits() const {
    if (!kLifts) return 0;
    if (Types::kSoftmax) return kLiftBits;
    const int exponent = static_cast<int>(numerics::bits_of(fmaxf(norm.maximum, 0)) >> 23 & 0xFF) - 127;
    return lesser(kLiftBits - exponent, 126);
  }

  KC_HD static float power_of_two(int exponent) { return numerics::float_from((exponent + 127) << 23); }

  Norm<float> norm = Norm<float>::empty();
};

template <class Types>
class WindowPiece {
 public:
  KC_HD WindowPiece(const AttentionArguments& job, const Lines& lines, const Task& task)
      : job_(job), lines_(lines), task_(task) {}

  KC_HD void run() {
    Slot next = fetch(task_.piece.begin);
#pragma unroll 1
    for (uint32_t first = task_.piece.begin; first < task_.piece.end; first += kWindowRows) {
      const Slot slot = next;
      next = fetch(first + kWindowRows);
      step(first, slot);
    }
    finish<0>();
    finish<1>();
  }

 private:
  using T = typename Types::Element;
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr bool kAligned = Types::kWidth > 1;
  using BandSums = float[kWidth][4];
  // Aligned, so that shared memory moves it in one instruction.
  struct alignas(kVectorBytes) Octet : Run<T, kWidth> {};
  struct Weights {
    float of[2][kLaneSlots];
  };

  // One load of a warp covers a band of features: 4 vectors of a row of q or k, or 8 of a row of v.
  static constexpr int kKeyBand = kRowLanes * kWidth;
  static constexpr int kKeyBands = kWindowFeatures / kKeyBand;
  static constexpr int kValueBand = 2 * kKeyBand;
  static constexpr int kValueBands = kWindowFeatures / kValueBand;
  static constexpr int kBandOctets = kValueBand / kWidth;

  KC_HD static int row_lane() { return lane_index() % kRowLanes; }
  KC_HD int32_t row(int half) const {
    const int64_t row = int64_t{task_.piece.line} * kWindowRows + window_row(half);
    return row < job_.targets.rows ? static_cast<int32_t>(row) : -1;
  }

  // Lanes n and n + 16 hold slot n of a step.
  KC_HD Slot fetch(uint32_t first) const {
    const uint32_t slot = first + lane_index() % kWindowRows;
    return slot < task_.piece.end ? lines_.slots.in(job_.work.format)[slot] : Slot{-1, 0};
  }

  KC_HD Octet load(const Features& x, int32_t row, int feature) const {
    return {load_vector<T, kWidth, kAligned>(x, row, task_.head, feature)};
  }

  KC_HD void stage(Octet& to, const Features& x, int32_t row, int feature) const {
    if constexpr (kAligned) {
      // The address must be aligned even where nothing is read, and a single row may have any stride.
      copy_async<kVectorBytes>(__cvta_generic_to_shared(&to), x.at<T>(greater(row, 0), task_.head) + feature,
                               row >= 0 && feature < x.size);
    } else {
      to = load(x, row, feature);
    }
  }

  KC_HD static void await_staging() {
    if constexpr (kAligned) {
      commit_copies();
      await_copies<0>();
    }
  }

  // Registers are short, so each lane keeps its part of q in shared memory. No other lane reads it.
  KC_HD static Octet& query(int band, int half) {
    __shared__ Octet queries[kKeyBands][2][kThreads];
    return queries[band][half][threadIdx.x];
  }

  KC_HD void stage_queries(int first_feature) const {
#pragma unroll 1
    for (int i = 0; i < 2 * kKeyBands && first_feature + i / 2 * kKeyBand < job_.q.size; ++i) {
      stage(query(i / 2, i % 2), job_.q, row(i % 2), first_feature + i / 2 * kKeyBand + row_lane() * kWidth);
    }
  }

  KC_HD void multiply_keys(bool is_first_step, const Slot& slot, float (&products)[2][4]) const {
    // Wide loads of all bands are in flight together. Narrow ones are many instructions, and go a band at a time.
    constexpr int kBands = kAligned ? kKeyBands : 1;
    const int32_t columns[] = {__shfl_sync(kWholeWarp, slot.column, window_row(0)),
                               __shfl_sync(kWholeWarp, slot.column, window_row(1))};
#pragma unroll 1
    for (int first = 0; first < job_.q.size; first += kBands * kKeyBand) {
      const bool stages = (is_first_step || job_.q.size > kWindowFeatures) && first % kWindowFeatures == 0;
      if (stages) stage_queries(first);
      Octet keys[kBands][2];
#pragma unroll
      for (int i = 0; i < 2 * kBands; ++i) {
        keys[i / 2][i % 2] = load(job_.k, columns[i % 2], first + i / 2 * kKeyBand + row_lane() * kWidth);
      }
      if (stages) await_staging();
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        if (first + band * kKeyBand >= job_.q.size) break;
        const int staged = kAligned ? band : first / kKeyBand % kKeyBands;
        const Octet upper = query(staged, 0);
        const Octet lower = query(staged, 1);
#pragma unroll
        for (int word = 0; word < 4; word += 2) {
          const NarrowOperand::Fragment a{upper.words[word], lower.words[word], upper.words[word + 1],
                                          lower.words[word + 1]};
          multiply_add<T>(products[0], a, keys[band][0].words[word], keys[band][0].words[word + 1]);
          multiply_add<T>(products[1], a, keys[band][1].words[word], keys[band][1].words[word + 1]);
        }
      }
    }
  }

  // Where a row has no entry, this is some other entry's, so that the fused expression needs no branch around it.
  KC_HD int32_t place_of(uint32_t slot, uint32_t rows, int row) const {
    const uint32_t first = lines_.first_entries.in(job_.work.format)[lesser(slot, task_.piece.end - 1)];
    const int rank = (rows >> row & 1) != 0 ? __popc(rows & ((1U << row) - 1)) : 0;
    return lines_.places.in(job_.work.format)[first + rank];
  }

  KC_HD void weigh(uint32_t first, const Slot& slot, const float (&products)[2][4], Weights& weights) {
    bool present[2][kLaneSlots];
#pragma unroll
    for (int i = 0; i < kLaneSlots; ++i) {
      const uint32_t rows = __shfl_sync(kWholeWarp, slot.rows, step_slot(row_lane(), i));
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        present[half][i] = (rows >> window_row(half) & 1) != 0;
        Score<Types> score(job_, place_of(first + step_slot(row_lane(), i), rows, window_row(half)), task_.head);
        weights.of[half][i] = score.of(products[i / 2][2 * half + i % 2]);
      }
    }
    const float factors[] = {rows_[0].weigh(weights.of[0], present[0]), rows_[1].weigh(weights.of[1], present[1])};
    if (!__any_sync(kWholeWarp, factors[0] != 1 || factors[1] != 1)) return;
#pragma unroll
    for (int band = 0; band < kValueBands; ++band) {
      if (!has_band(band)) break;
#pragma unroll
      for (int i = 0; i < kWidth * 4; ++i) sums_[band][i / 4][i % 4] *= factors[i % 4 / 2];
    }
  }

  KC_HD int value_feature(int band, int octet) const {
    return task_.chunk * kWindowFeatures + band * kValueBand + octet * kWidth;
  }
  KC_HD bool has_band(int band) const { return band == 0 || value_feature(band, 0) < job_.v.size; }

  // Which octet of a band of v lands in an even or odd column of the accumulators of a row's lane.
  KC_HD static int octet_of(int odd, int lane) { return odd * kRowLanes + lane; }

  // The swizzle puts the same octet of the four lanes' slots on different banks.
  KC_HD static Octet& value(int band, int slot, int octet) {
    __shared__ Octet values[kWarps][kValueBands][kWindowRows][kBandOctets];
    return values[threadIdx.x / kWarpThreads][band][slot][octet ^ (slot / 2 % kRowLanes)];
  }

  KC_HD void stage_values(const Slot& slot) const {
    const int octet = lane_index() % kBandOctets;
    __syncwarp();
#pragma unroll(kAligned ? kValueBands : 1)
    for (int band = 0; band < kValueBands; ++band) {
      if (!has_band(band)) break;
#pragma unroll(kAligned ? kLaneSlots : 2)
      for (int i = 0; i < kLaneSlots; ++i) {
        const int n = i * (kWarpThreads / kBandOctets) + lane_index() / kBandOctets;
        stage(value(band, n, octet), job_.v, __shfl_sync(kWholeWarp, slot.column, n), value_feature(band, octet));
      }
    }
  }

  KC_HD static void multiply_values(const Weights& weights, const Octet (&v)[kLaneSlots], BandSums& sums) {
    const NarrowOperand::Fragment a{
        narrow_pair<T>(weights.of[0][0], weights.of[0][1]), narrow_pair<T>(weights.of[1][0], weights.of[1][1]),
        narrow_pair<T>(weights.of[0][2], weights.of[0][3]), narrow_pair<T>(weights.of[1][2], weights.of[1][3])};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const uint32_t halves = i % 2 == 0 ? 0x5410 : 0x7632;
      multiply_add<T>(sums[i], a, __byte_perm(v[0].words[i / 2], v[1].words[i / 2], halves),
                      __byte_perm(v[2].words[i / 2], v[3].words[i / 2], halves));
    }
  }

  // Zero times an infinity or NaN is NaN, so tensor cores would spread it to rows that lack or mask that entry.
  KC_HD void add_slot_by_slot(int band, const Slot& slot, Weights weights) {
#pragma unroll 1
    for (int n = 0; n < kWindowRows; ++n) {
      const int owner = n % kRowLanes;
      const int source = step_slot(owner, n / kRowLanes);
      const uint32_t rows = __shfl_sync(kWholeWarp, slot.rows, source) >> window_row(0);
      const float upper = __shfl_sync(kWholeWarp, weights.of[0][0], owner, kRowLanes);
      const float lower = __shfl_sync(kWholeWarp, weights.of[1][0], owner, kRowLanes);
      const bool has_upper = (rows & 1) != 0 && !RowWeights<Types>::is_masked(upper);
      const bool has_lower = (rows >> 8 & 1) != 0 && !RowWeights<Types>::is_masked(lower);
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const Octet x = value(band, source, octet_of(odd, row_lane()));
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          float (&sums)[4] = sums_[band][i];
          if (has_upper) sums[odd] = fma(upper, widen(x[i]), sums[odd]);
          if (has_lower) sums[2 + odd] = fma(lower, widen(x[i]), sums[2 + odd]);
        }
      }
      if (owner == kRowLanes - 1) {
        shift_down(weights.of[0]);
        shift_down(weights.of[1]);
      }
    }
  }

  KC_HD void add_values(int band, const Slot& slot, const Weights& weights) {
    const int column = window_row(0);
    Octet v[kLaneSlots];
    uint32_t probes[kLaneSlots] = {};
#pragma unroll
    for (int i = 0; i < kLaneSlots; ++i) {
      v[i] = value(band, step_slot(row_lane(), i), octet_of(column % 2, column / 2));
#pragma unroll
      for (const uint32_t pair : v[i].words) probe_pair<T>(probes[i], pair);
    }
    if (__any_sync(kWholeWarp, (probes[0] | probes[1] | probes[2] | probes[3]) != 0)) {
      return add_slot_by_slot(band, slot, weights);
    }
    multiply_values(weights, v, sums_[band]);
    // A result that is wider than the operands would show the rounding of the weights.
    if constexpr (sizeof(typename Types::Out) > sizeof(T)) {
      Weights rest;
#pragma unroll
      for (int i = 0; i < 2 * kLaneSlots; ++i) {
        const float weight = weights.of[i / kLaneSlots][i % kLaneSlots];
        rest.of[i / kLaneSlots][i % kLaneSlots] = isfinite(weight) ? weight - widen(narrow<T>(weight)) : 0;
      }
      multiply_values(rest, v, sums_[band]);
    }
  }

  KC_HD void step(uint32_t first, const Slot& slot) {
    stage_values(slot);
    float products[2][4] = {};
    multiply_keys(first == task_.piece.begin, slot, products);
    Weights weights;
    weigh(first, slot, products, weights);
    await_staging();
    __syncwarp();
#pragma unroll
    for (int band = 0; band < kValueBands; ++band) {
      if (has_band(band)) add_values(band, slot, weights);
    }
  }

  template <int Half>
  KC_HD void finish() {
    Norm<float> norm = rows_[Half].norm;
    if constexpr (Types::kSoftmax) norm.total = sum_of_lanes(norm.total, kRowLanes);
    if (row(Half) < 0) return;
    const bool partial = task_.piece.hub >= 0;
    const Destination to{partial, partial ? task_.index * kWindowRows + window_row(Half) : row(Half), task_.head};
    float factor = RowWeights<Types>::power_of_two(-rows_[Half].lift_bits());
    if constexpr (Types::kSoftmax) factor *= to.close(job_.targets, norm, task_.chunk == 0 && row_lane() == 0);
#pragma unroll
    for (int part = 0; part < 2 * kValueBands; ++part) {
      to.store_sums<typename Types::Out, kWidth, kAligned>(
          job_.targets, value_feature(part / 2, octet_of(part % 2, row_lane())),
          [&](int i) { return sums_[part / 2][i][2 * Half + part % 2] * factor; });
    }
  }

  const AttentionArguments& job_;
  const Lines& lines_;
  const Task& task_;
  RowWeights<Types> rows_[2];
  BandSums sums_[kValueBands] = {};
};

}  // namespace kernelc::cuda::sparse
