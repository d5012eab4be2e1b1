// The terms of a complex product, as two real products of twice as many terms.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// Parts are numbered 0 for the real and 1 for the imaginary. Part p of a · b is the sum, over both h, of a's part h
// times b's part h ^ p, with some of those terms negated.
struct Conjugation {
  bool a = false;
  bool b = false;

  KC_HD bool negates(int part, int a_part) const {
    const bool of_a = a_part == 1;
    const bool of_b = (a_part ^ part) == 1;
    return (of_a && of_b) != ((of_a && a) != (of_b && b));
  }
};

}  // namespace kernelc::numerics
