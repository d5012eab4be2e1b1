// Sums one patch of a sample on the host, where FP64 arithmetic is cheap.
#pragma once

#include <cmath>

#include "numerics/ozaki/sample.hpp"

namespace kernelc::numerics {

// How many of the patch's entries the guard would reject. scale_of(side, row) gives a row's RowScale.
template <class ScaleOf>
float rejected_in_patch(const Scheme& scheme, const Choice& choice, const SampledProduct& product, int patch,
                        int patches, const ScaleOf& scale_of) {
  constexpr int kLines = 2 * kPatchSide;
  SampledLine lines[kLines];
  RowScale scales[kLines];
  double halves[kLines][2];  // of the scale, which a double may not hold
  double to_digit[kLines];
  for (int i = 0; i < kLines; ++i) {
    lines[i] = product.line(patch, patches, i);
    scales[i] = scale_of(i / kPatchSide, lines[i].row);
    halves[i][0] = std::ldexp(1.0, scales[i].shift / 2);
    halves[i][1] = std::ldexp(1.0, scales[i].shift - scales[i].shift / 2);
    // Under Contract::kBits there are no guard digits, and no shift for them.
    to_digit[i] = std::ldexp(1.0, lesser(scales[i].magnitude_shift - scales[i].shift, 64));
  }

  const double limit = magnitude_limit(scheme);
  double products[kPatchSide][kPatchSide] = {};
  float magnitudes[kPatchSide][kPatchSide] = {};
  for (int64_t term = 0; term < product.terms; ++term) {
    double values[kLines];
    float digits[kLines];
    for (int i = 0; i < kLines; ++i) {
      const double x = (scales[i].flags & RowScale::kUnusable) != 0 ? 0 : *lines[i].at(term);
      values[i] = (lines[i].is_negated(term) ? -x : x) * halves[i][0] * halves[i][1];
      const auto digit = static_cast<int>(lesser(limit, std::abs(values[i]) * to_digit[i]));
      digits[i] = x == 0 ? 0 : static_cast<float>(digit) + SampledSums::kPresent;
    }
    for (int i = 0; i < kPatchSide; ++i) {
      for (int j = 0; j < kPatchSide; ++j) {
        products[i][j] += values[i] * values[kPatchSide + j];
        magnitudes[i][j] += digits[i] * digits[kPatchSide + j];
      }
    }
  }

  const auto chance = [&](int i, int j) {
    const SampledSums sums{static_cast<float>(std::ldexp(products[i][j], -SampledSums::kUnit)), magnitudes[i][j]};
    return chance_of_rejection(scheme.contract, choice, sums, scales[i], scales[kPatchSide + j], product.terms);
  };
  float rejected = 0;
  for (int i = 0; i < kPatchSide; ++i) {
    // A complex entry is rejected with both its parts.
    for (int j = 0; j < kPatchSide; ++j)
      rejected += greater(chance(i, j), product.is_complex ? chance(i, j ^ 1) : 0);
  }
  return rejected;
}

}  // namespace kernelc::numerics
