// The lists of moduli, their digits, and reconstruction at the edge of each prefix's range.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "numerics/ozaki/digits.hpp"
#include "numerics/ozaki/reconstruction.hpp"

namespace kernelc::numerics {
namespace {

class Schemes : public ::testing::TestWithParam<std::pair<Units, int>> {
 protected:
  const Scheme scheme_ = make_scheme(GetParam().first, GetParam().second, Contract::kExact, 0);
};

INSTANTIATE_TEST_SUITE_P(All, Schemes,
                         ::testing::Values(std::pair(Units::kInt8, 30), std::pair(Units::kFp8, 14),
                                           std::pair(Units::kFp8, 24)));

TEST_P(Schemes, ModuliAreCoprimeAndTheirCapacityIsTrue) {
  double bits = 0;
  for (int i = 0; i < scheme_.count; ++i) {
    for (int j = 0; j < i; ++j) EXPECT_EQ(std::gcd(scheme_.moduli[i], scheme_.moduli[j]), 1);
    bits += std::log2(scheme_.moduli[i]);
    EXPECT_LT(scheme_.capacity[i], (bits - 1) * kBit - 0.9);
    EXPECT_GT(scheme_.capacity[i], (bits - 1) * kBit - 3);
  }
  EXPECT_LT(bits, 32 * kProductLimbs - 1);
}

TEST_P(Schemes, OneInstructionStaysInTheUnitsExactRange) {
  EXPECT_GE(exact_terms(scheme_.digit_limit, GetParam().second), 32);
}

TEST_P(Schemes, DigitProductsGiveEveryProductOfResidues) {
  for (int i = 0; i < scheme_.count; ++i) {
    const int modulus = scheme_.moduli[i];
    const int radix = scheme_.radices[i];
    std::vector<DigitTriple> table(modulus);
    if (radix != 0) {
      ASSERT_TRUE(fill_digit_table(modulus, radix, scheme_.digit_limit, table.data())) << modulus;
    }
    std::vector<std::array<int, 3>> digits;
    for (int residue = 0; residue < modulus; ++residue) {
      digits.push_back(radix == 0
                           ? std::array{single_digit(residue, modulus, scheme_.digit_limit), 0, 0}
                           : std::array<int, 3>{table[residue].low, table[residue].high, table[residue].sum});
      for (const int digit : digits.back()) ASSERT_TRUE(is_digit(digit, scheme_.digit_limit)) << modulus;
    }
    for (int x = 0; x < modulus; ++x) {
      for (int y = x % 7; y < modulus; y += 7) {
        int total = -x * y;
        for (int p = 0; p < 3; ++p) total += digits[x][p] * digits[y][p] * product_weight(modulus, radix, p);
        ASSERT_EQ(total % modulus, 0) << x << " times " << y << " modulo " << modulus;
      }
    }
  }
}

void expect_rebuilt(const Scheme& scheme, int count, const Wide<kProductLimbs>& size, bool negative) {
  const Basis basis = make_basis(scheme, count);
  CrtSum sum;
  for (int i = 0; i < count; ++i) {
    const uint32_t modulus = scheme.moduli[i];
    sum.add(basis, i, (negative ? modulus - remainder(size, modulus) : remainder(size, modulus)) % modulus);
  }
  const Wide<kProductLimbs> rebuilt = sum.finish(basis);
  const Wide<kProductLimbs> wanted = negate_if(negative, size);
  EXPECT_TRUE(std::ranges::equal(rebuilt.limb, wanted.limb)) << count << " moduli";
}

TEST_P(Schemes, EveryPrefixRebuildsItsLargestIntegers) {
  for (int count = 1; count <= scheme_.count; ++count) {
    const double bits = static_cast<double>(scheme_.capacity[count - 1]) / kBit;
    const int shift = std::max(static_cast<int>(bits) - 50, 0);
    const auto largest = widen<kProductLimbs>(static_cast<uint64_t>(std::exp2(bits - shift)), shift);
    for (const bool negative : {false, true}) {
      expect_rebuilt(scheme_, count, largest, negative);
      expect_rebuilt(scheme_, count, {{1}}, negative);
    }
  }
}

TEST(Scheme, NormalDataTakesTheDocumentedProducts) {
  EXPECT_EQ(expected_products(make_scheme(Units::kInt8, 30, Contract::kStandard, 0), 4096), 14);
  EXPECT_EQ(expected_products(make_scheme(Units::kFp8, 24, Contract::kStandard, 0), 4096), 27);
  EXPECT_EQ(expected_products(make_scheme(Units::kFp8, 14, Contract::kStandard, 0), 4096), 31);
}

}  // namespace
}  // namespace kernelc::numerics
