// Complex residues, by the 2M method.
//
// Where r² is -1 modulo a modulus, both re + r · im and re - r · im turn products of complex integers into products
// of residues. These are an entry's two *images*, numbered 0 and 1. The real part is their sum over 2, and the
// imaginary part their difference over 2r. So a complex product takes two real ones for each modulus.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// The least, or 0 if there is none: every prime factor of the modulus must be 1 modulo 4.
KC_HD int root_of_minus_one(int modulus) {
  for (int root = 2; root < modulus; ++root) {
    if (root * root % modulus == modulus - 1) return root;
  }
  return 0;
}

// The images' sum for the real part, or their difference for the imaginary part, from 0 to modulus - 1.
KC_HD int combine_images(int part, int first, int second, int modulus) {
  return (first + (part == 0 ? second : modulus - second)) % modulus;
}

// combine_images gives the part times this.
KC_HD int part_factor(int part, int modulus) { return part == 0 ? 2 : 2 * root_of_minus_one(modulus); }

}  // namespace kernelc::numerics
