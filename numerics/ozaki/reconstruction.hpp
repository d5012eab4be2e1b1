// Rebuilds an integer from its residues by the Chinese remainder theorem, with direct weights.
#pragma once

#include "numerics/ozaki/images.hpp"
#include "numerics/ozaki/scheme.hpp"

namespace kernelc::numerics {

// For one prefix of the moduli, whose product is P.
struct Basis {
  Wide<kProductLimbs> weight[kMaxModuli];  // 1 modulo its own modulus, 0 modulo the others, and below P
  uint32_t share[kMaxModuli];              // weight / P, in units of 2^-32, rounded down
  Wide<kProductLimbs> minus_product;
};

// Under a complex scheme it rebuilds one part from combine_images(), since each weight also divides by
// part_factor().
KC_HD Basis make_basis(const Scheme& scheme, int count, int part = 0) {
  Basis basis{};
  Wide<kProductLimbs> product{{1}};
  for (int i = 0; i < count; ++i) {
    const auto modulus = static_cast<uint32_t>(scheme.moduli[i]);
    Wide<kProductLimbs> others{{1}};
    for (int j = 0; j < count; ++j) others = j == i ? others : multiply(others, scheme.moduli[j]);
    const uint32_t factor = scheme.is_complex ? part_factor(part, scheme.moduli[i]) : 1;
    const uint32_t rest = remainder(others, modulus) * factor % modulus;
    uint32_t inverse = 1;
    while (inverse < modulus && rest * inverse % modulus != 1) ++inverse;
    basis.weight[i] = multiply(others, inverse);
    basis.share[i] = static_cast<uint32_t>((uint64_t{inverse} << 32) / modulus);
    product = multiply(product, modulus);
  }
  basis.minus_product = negate_if(true, product);
  return basis;
}

struct CrtSum {
  uint64_t column[kProductLimbs] = {};
  uint64_t quotient = 0;  // the sum over P, in units of 2^-32

  // The residue is from 0 to its modulus.
  KC_HD void add(const Basis& basis, int modulus, uint32_t residue) {
    KC_UNROLL
    for (int i = 0; i < kProductLimbs; ++i) column[i] += uint64_t{residue} * basis.weight[modulus].limb[i];
    quotient += uint64_t{residue} * basis.share[modulus];
  }

  // The quotient is off by less than 2^-17, and the scheme's capacity keeps it further than that from a tie.
  KC_HD Wide<kProductLimbs> finish(const Basis& basis) const {
    const auto multiple = static_cast<uint32_t>((quotient + (uint64_t{1} << 31)) >> 32);
    Wide<kProductLimbs> result{};
    uint64_t carry = 0;
    KC_UNROLL
    for (int i = 0; i < kProductLimbs; ++i) {
      carry += column[i] + uint64_t{multiple} * basis.minus_product.limb[i];
      result.limb[i] = static_cast<uint32_t>(carry);
      carry >>= 32;
    }
    return result;
  }
};

}  // namespace kernelc::numerics
