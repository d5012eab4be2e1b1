// Tries the guard on one patch of a product (numerics/ozaki/sample.hpp), in f32, since FP64 units may be slow.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"

namespace kernelc::cuda {

// A run of terms of each of a patch's lines: each scaled entry, and its guard digit.
struct StagedPatch {
  static constexpr int kLines = 2 * numerics::kPatchSide;
  static constexpr int kLineThreads = kBlockThreads / kLines;
  static constexpr int kThreadTerms = 8;
  static constexpr int kTerms = kLineThreads * kThreadTerms;

  float2 terms[kLines][kTerms + 1];  // the gap puts the lines on different banks
  numerics::RowScale scales[kLines];
};

struct RejectedCount {
  int count;

  KC_HD void merge(const RejectedCount& other) { count += other.count; }
};

// The entry is in units of 2^(SampledSums::kUnit / 2). One far too small to count is raised, to stay above 0.
KC_HD float2 sampled_term(double entry, bool is_negated, const numerics::RowScale& scale, float digit_limit) {
  constexpr int kHalfUnit = numerics::SampledSums::kUnit / 2;
  constexpr int kDropped = 22;
  const numerics::Finite x = numerics::decompose(entry);
  if (x.mantissa == 0) return {0, 0};
  const int exponent =
      numerics::greater(numerics::lesser(x.exponent + kDropped + scale.shift - kHalfUnit, 32), -90);
  const float size =
      static_cast<float>(static_cast<uint32_t>(x.mantissa >> kDropped)) * numerics::power_of_two(exponent);
  const float digit = floorf(size * numerics::power_of_two(scale.magnitude_shift - scale.shift + kHalfUnit));
  return {x.negative != is_negated ? -size : size, fminf(digit, digit_limit) + numerics::SampledSums::kPresent};
}

// How many of the patch's entries the guard would reject. The whole block must call it, and all get the count.
KC_HD int rejected_in_device_patch(const ScaleArguments& job, const numerics::Choice& choice, int patch) {
  using numerics::kPatchEntries;
  using numerics::kPatchSide;
  __shared__ StagedPatch staged;
  const numerics::Scheme& scheme = job.tables->scheme;
  const int own_line = threadIdx.x / StagedPatch::kLineThreads;
  const int own_term = threadIdx.x % StagedPatch::kLineThreads;
  const numerics::SampledLine line = job.sampled.line(patch, job.patches, own_line);
  // Other blocks write the scales, so they are worked out again.
  const bool of_b = own_line >= kPatchSide;
  const numerics::RowScale scale = numerics::scale_row(scheme, (of_b ? job.b.summaries : job.a.summaries)[line.row],
                                                       of_b ? choice.budget[1] : choice.budget[0], job.size_k);
  if (own_term == 0) staged.scales[own_line] = scale;
  const auto digit_limit = static_cast<float>(numerics::magnitude_limit(scheme));

  // Each entry's terms are shared among several threads.
  constexpr int kShares = kBlockThreads / kPatchEntries;
  const int row = threadIdx.x / kPatchSide % kPatchSide;
  const int column = kPatchSide + threadIdx.x % kPatchSide;
  const int first_shared = threadIdx.x / kPatchEntries * (StagedPatch::kTerms / kShares);
  numerics::SampledSums sums;
  // A thread's terms are an even number apart, so they are all the same part of a complex line.
  const double* next = line.at(own_term);
  const int64_t distance = (StagedPatch::kLineThreads >> line.pairs) * line.stride;
  const bool is_negated = line.is_negated(own_term);
  // Each turn loads one run and sums the one before.
#pragma unroll 1
  for (int64_t left = job.size_k;; left -= StagedPatch::kTerms) {
    const int own_left = static_cast<int>(numerics::lesser<int64_t>(left, StagedPatch::kTerms)) - own_term;
    double entries[StagedPatch::kThreadTerms];
#pragma unroll
    for (int i = 0; i < StagedPatch::kThreadTerms; ++i, next += distance)
      entries[i] = i * StagedPatch::kLineThreads < own_left ? *next : 0.0;
    if (left < job.size_k) {
#pragma unroll 16
      for (int i = 0; i < StagedPatch::kTerms / kShares; ++i) {
        const float2 a = staged.terms[row][first_shared + i];
        const float2 b = staged.terms[column][first_shared + i];
        sums = {fmaf(a.x, b.x, sums.product), fmaf(a.y, b.y, sums.magnitudes)};
      }
    }
    if (left <= 0) break;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < StagedPatch::kThreadTerms; ++i)
      staged.terms[own_line][own_term + i * StagedPatch::kLineThreads] =
          sampled_term(entries[i], is_negated, scale, digit_limit);
    __syncthreads();
  }

  sums = merge_in_groups(sums, kShares, kPatchEntries);
  int rejected = numerics::chance_of_rejection(numerics::Contract::kStandard, choice, sums, staged.scales[row],
                                               staged.scales[column], job.size_k) > 0
                     ? 1
                     : 0;
  // A complex entry is rejected with both its parts.
  rejected |= __shfl_xor_sync(kWholeWarp, rejected, job.sampled.is_complex ? 1 : 0);
  return merge_in_groups(RejectedCount{rejected}, kPatchEntries, 1).count;
}

}  // namespace kernelc::cuda
