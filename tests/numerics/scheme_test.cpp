// The lists of moduli, their digits, and reconstruction at the edge of each prefix's range.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "numerics/ozaki/digits.hpp"
#include "numerics/ozaki/reconstruction.hpp"

namespace kernelc::numerics {
namespace {

class Schemes : public ::testing::TestWithParam<std::tuple<std::pair<Units, int>, bool>> {
 protected:
  const std::pair<Units, int> unit_ = std::get<0>(GetParam());
  const Scheme scheme_ = make_scheme(unit_.first, unit_.second, Contract::kExact, 0, std::get<1>(GetParam()));
};

INSTANTIATE_TEST_SUITE_P(All, Schemes,
                         ::testing::Combine(::testing::Values(std::pair(Units::kInt8, 30),
                                                              std::pair(Units::kFp8, 14),
                                                              std::pair(Units::kFp8, 24)),
                                            ::testing::Bool()));

TEST_P(Schemes, ModuliAreCoprimeAndTheirCapacityIsTrue) {
  double bits = 0;
  for (int i = 0; i < scheme_.count; ++i) {
    for (int j = 0; j < i; ++j) EXPECT_EQ(std::gcd(scheme_.moduli[i], scheme_.moduli[j]), 1);
    bits += std::log2(scheme_.moduli[i]);
    EXPECT_LT(scheme_.capacity[i], (bits - 1) * kBit - 0.9);
    EXPECT_GT(scheme_.capacity[i], (bits - 1) * kBit - 2 - parts_of(scheme_));
  }
  EXPECT_LT(bits, 32 * kProductLimbs - 1);
}

TEST_P(Schemes, OneInstructionStaysInTheUnitsExactRange) {
  EXPECT_GE(exact_terms(scheme_.digit_limit, unit_.second), 32);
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
  for (int part = 0; part < parts_of(scheme); ++part) {
    const Basis basis = make_basis(scheme, count, part);
    CrtSum sum;
    for (int i = 0; i < count; ++i) {
      const int modulus = scheme.moduli[i];
      const auto rest = static_cast<int>(remainder(size, modulus));
      int residue = (negative ? modulus - rest : rest) % modulus;
      if (scheme.is_complex) {
        // The other part is 7.
        const int real = part == 0 ? residue : 7;
        const int rooted = (part == 0 ? 7 : residue) * root_of_minus_one(modulus) % modulus;
        residue = combine_images(part, (real + rooted) % modulus, (real + modulus - rooted) % modulus, modulus);
      }
      sum.add(basis, i, residue);
    }
    EXPECT_TRUE(std::ranges::equal(sum.finish(basis).limb, negate_if(negative, size).limb)) << count << " moduli";
  }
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
  EXPECT_EQ(expected_products(make_scheme(Units::kInt8, 30, Contract::kStandard, 0, true), 4096), 30);
  EXPECT_EQ(expected_products(make_scheme(Units::kFp8, 24, Contract::kStandard, 0, true), 4096), 60);
  EXPECT_EQ(expected_products(make_scheme(Units::kFp8, 14, Contract::kStandard, 0, true), 4096), 68);
}

}  // namespace
}  // namespace kernelc::numerics
