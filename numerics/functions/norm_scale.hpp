// Keeps a layer norm or an RMS norm right where the squares of a row overflow or underflow. A norm is measured as
// it is first. Only if that leaves the safe range is the row measured again, times a power of two, which changes
// the result only through eps.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

template <class Real>
struct NormScale {
  static constexpr bool kIsDouble = sizeof(Real) == 8;
  // Above this, what the squares lose to underflow is far below one rounding of their mean.
  static constexpr auto kLeastSafe = static_cast<Real>(kIsDouble ? 0x1p-1000 : 0x1p-120);
  static constexpr auto kMostSafe = static_cast<Real>(kIsDouble ? 0x1p1023 : 0x1p127);
  // With these, the squares of 2^40 values of such a row add up to a normal number.
  static constexpr auto kDown = static_cast<Real>(kIsDouble ? 0x1p-600 : 0x1p-88);
  static constexpr auto kUp = static_cast<Real>(kIsDouble ? 0x1p600 : 0x1p100);

  // What to multiply a row by: 1 for an ordinary one. `variance` includes eps, and may be infinite or NaN.
  template <class Measured>
  KC_HD static Real of(Measured mean, Measured variance) {
    if (!(variance <= kMostSafe)) return kDown;
    if (variance >= kLeastSafe) return 1;
    // Around a larger mean, so small a variance means that all values are equal, and scaling them could overflow.
    constexpr auto kSmallMean = static_cast<Measured>(0x1p-16);
    return mean < kSmallMean && mean > -kSmallMean ? kUp : 1;
  }

  // The eps of the scaled row. It stays above 0, so that a row of equal values gives zeros.
  KC_HD static double scaled_eps(double eps, Real scale) {
    constexpr double kLeast = kIsDouble ? 0x1p-1074 : 0x1p-149;
    return eps > 0 ? greater(eps * scale * scale, kLeast) : eps;
  }
};

}  // namespace kernelc::numerics
