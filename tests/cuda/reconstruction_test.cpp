// The kernels' reconstruction and guard, against the plain ones.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "numerics/ozaki/byte_reconstruction.hpp"
#include "numerics/ozaki/ordinary_guard.hpp"

namespace kernelc::numerics {
namespace {

using Integer = Wide<kProductLimbs>;

Scheme scheme_of(const std::vector<int>& moduli) {
  Scheme scheme{.count = static_cast<int32_t>(moduli.size())};
  std::ranges::copy(moduli, scheme.moduli);
  fill_capacities(scheme);
  return scheme;
}

// The compiler's three real lists, and others that a plan may hold: the most moduli, the largest, and mixed sizes.
std::vector<Scheme> schemes() {
  return {make_scheme(Units::kInt8, 30, Contract::kExact, 0),
          make_scheme(Units::kFp8, 24, Contract::kExact, 0),
          make_scheme(Units::kFp8, 14, Contract::kExact, 0),
          scheme_of({2,   3,   5,   7,   11,  13,  167, 173, 179, 181, 191, 193,
                     197, 199, 211, 223, 227, 229, 233, 239, 241, 251, 163, 157}),
          scheme_of({2047, 2045, 2043, 2041, 2039, 2029, 2027, 2021, 2017, 2011, 2003, 1999, 1997, 1993}),
          scheme_of({256, 257, 255, 251, 263, 7, 11})};
}

// In two groups of columns, as the kernel does it.
Integer rebuilt(const ByteBasis& basis, const std::vector<uint32_t>& residues) {
  ColumnSums<0, 7> high;
  ColumnSums<7, kProductColumns> low;
  for (int step = 0; step < kMaxModuli; ++step) {
    if (!basis.has_step(step)) continue;
    const bool shared = step % 2 == 0 && !basis.has_step(step + 1);
    const uint32_t bytes = residues[step] + (shared ? residues[step + 1] << 8 : 0);
    high.add(basis.weights[step], bytes, 0);
    low.add(basis.weights[step], bytes << 16, 1);
  }
  const uint32_t multiple = high.multiple(basis);
  const Integer raised = high.less(multiple, basis);
  return lower_integer(basis.bits <= 7 * kColumnBits ? raised : add(raised, low.less(multiple, basis)), basis.bits);
}

// Only the quotient is inexact, and it is nearest to a tie for the largest integers.
TEST(ByteReconstruction, GivesEveryPrefixItsIntegers) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat
  for (const Scheme& scheme : schemes()) {
    for (int count = 1; count <= scheme.count; ++count) {
      const ByteBasis basis = make_byte_basis(scheme, count);
      const double bits = static_cast<double>(scheme.capacity[count - 1]) / kBit;
      const int shift = std::max(static_cast<int>(bits) - 50, 0);
      const auto largest = static_cast<uint64_t>(std::exp2(bits - shift));
      std::vector<Integer> sizes{{}, widen<kProductLimbs>(lesser<uint64_t>(largest, 1), 0)};
      for (uint64_t i = 0; i < 100; ++i) {
        sizes.push_back(widen<kProductLimbs>(largest - lesser(largest, i), shift));
        sizes.push_back(widen<kProductLimbs>(random() % (largest + 1), static_cast<int>(random() % (shift + 1))));
      }
      for (size_t i = 0; i < 2 * sizes.size(); ++i) {
        const bool negative = i % 2 == 1;
        std::vector<uint32_t> residues(kMaxModuli);
        for (int m = 0; m < count; ++m) {
          const uint32_t rest = remainder(sizes[i / 2], scheme.moduli[m]);
          residues[m] = negative && rest != 0 ? scheme.moduli[m] - rest : rest;
        }
        ASSERT_TRUE(std::ranges::equal(rebuilt(basis, residues).limb, negate_if(negative, sizes[i / 2]).limb))
            << "integer " << i << " from " << count << " moduli, the first " << scheme.moduli[0];
      }
    }
  }
}

// Every pair of residues, beside neighbours that carry, that borrow, and that pass either on.
TEST(ByteReconstruction, CombinesTheImagesInEachByteOfAWord) {
  const Scheme scheme = make_scheme(Units::kInt8, 30, Contract::kExact, 0, /*is_complex=*/true);
  for (const int part : {0, 1}) {
    const ByteBasis basis = make_byte_basis(scheme, scheme.count, part);
    for (int i = 0; i < scheme.count; ++i) {
      const int modulus = scheme.moduli[i];
      for (int pair = 0; pair < modulus * modulus; ++pair) {
        const int x = pair / modulus;
        const int y = pair % modulus;
        const uint8_t first[] = {static_cast<uint8_t>(part == 0 ? modulus - 1 : 0), static_cast<uint8_t>(x),
                                 static_cast<uint8_t>(y), static_cast<uint8_t>(x)};
        const uint8_t second[] = {static_cast<uint8_t>(modulus - 1), first[2], first[1], first[2]};
        const uint32_t word = combine_words<uint8_t>(part, std::bit_cast<uint32_t>(first),
                                                     std::bit_cast<uint32_t>(second), basis.folds[i]);
        for (int byte = 0; byte < 4; ++byte) {
          ASSERT_EQ((word >> 8 * byte & 0xFF) % modulus, combine_images(part, first[byte], second[byte], modulus))
              << x << " and " << y << " modulo " << modulus;
        }
      }
    }
  }
}

// In the worst case, with every byte at its limit.
TEST(ByteReconstruction, KeepsItsQuotientInsideTheCapacitysMargin) {
  const double margin = (1 - std::exp2(-1.0 / kBit)) / 2;
  for (const Scheme& scheme : schemes()) {
    for (int count = 1; count <= scheme.count; ++count) {
      const ByteBasis basis = make_byte_basis(scheme, count);
      double columns[kProductColumns] = {};
      double product = std::exp2(kColumnBits - basis.bits);  // in units of column 0
      for (int m = 0; m < count; ++m) {
        product *= scheme.moduli[m];
        for (int i = 0; i < kProductColumns; ++i) {
          columns[i] += 255.0 * ((basis.weights[m][i] & 0xFFFF) + (basis.weights[m][i] >> 16));
        }
      }
      const double largest = *std::ranges::max_element(columns);
      const double multiples = (columns[0] + largest / 0xFFFF) / product + 1;
      EXPECT_LT(largest + multiples * 0xFFFF + 0x1p16, 0x1p32);
      const double dropped = (1 + largest * 0x1p-31) / product;
      const double by_reciprocal =
          multiples * std::abs(1 - std::ldexp(basis.reciprocal * product, -32 - ByteBasis::kQuotientBits));
      const double error = dropped + by_reciprocal + std::exp2(-ByteBasis::kQuotientBits);
      EXPECT_LT(error, 0x1p-12) << count << " moduli, the first " << scheme.moduli[0];
      EXPECT_LT(error, margin / 4);
    }
  }
}

class OrdinaryEntries : public ::testing::Test {
 protected:
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }

  // Of `length` bits. Many are ties, or a unit from one, or round up to a power of two.
  Integer size_of(int length) {
    const uint64_t any = random_() | uint64_t{1} << 63;
    const uint64_t kinds[] = {any, (any >> 11 << 11) | 0x400, ~uint64_t{0} << between(9, 12), uint64_t{1} << 63};
    const uint64_t leading = kinds[between(0, 3)];
    if (length <= 64) return length <= 0 ? Integer{} : widen<kProductLimbs>(leading >> (64 - length), 0);
    const Integer last = widen<kProductLimbs>(between(0, 1), between(0, length - 64));
    return add(widen<kProductLimbs>(leading, length - 64), negate_if(between(0, 1) == 1, last));
  }

  // Returns whether the ordinary guard accepts it.
  static bool agrees(Contract contract, int bits, const Integer& integer, const RowScale& a, const RowScale& b,
                     uint32_t code, bool disjoint, int64_t size_k) {
    const Verdict plain = judge(contract, integer, a, b, {decode_guard_sum(code), disjoint}, tolerance_for(size_k));
    const Verdict got = OrdinaryGuard(contract, size_k, bits)
                            .judge(detail::raise_integer(integer, bits), GuardScale::of(contract, a),
                                   GuardScale::of(contract, b), code, disjoint);
    if (!got.accepted) return false;
    EXPECT_TRUE(plain.accepted);
    EXPECT_EQ(bits_of(got.product), bits_of(plain.product));
    return true;
  }

  std::mt19937_64 random_{2};  // NOLINT(bugprone-random-generator-seed): a test must repeat
};

TEST_F(OrdinaryEntries, AreRoundedAsOthersAreOverTheWholeRange) {
  for (int round = 0; round < 100000 && !HasFailure(); ++round) {
    const int bits = between(2, 159);
    const int length = std::max(bits - 2 - between(0, 40), 0);
    const Integer integer = negate_if(between(0, 1) == 1, size_of(length));
    const int ends[] = {-1022, 0, 1024};
    const int top = ends[round % 3] + between(-3, 3);
    const int shift = between(-1000, 1000);
    const bool accepted = agrees(Contract::kExact, bits, integer, {shift}, {length - top - shift}, 0, false, 1);
    if (length == 0 || (bits - length < 30 && top > -1020 && top < 1023)) {
      EXPECT_TRUE(accepted);
    }
  }
}

TEST_F(OrdinaryEntries, IncludeSmallIntegersUnderTheNormwiseContract) {
  constexpr Contract kContract = Contract::kNormwise;
  for (int round = 0; round < 100000 && !HasFailure(); ++round) {
    const int bits = between(2, 159);
    const int length = between(0, bits - 2);
    const Integer integer = negate_if(between(0, 1) == 1, size_of(length));
    const RowScale row{between(-400, 400), 0, 1, RowScale::kRounded | RowScale::kRelative};
    const GuardScale scale = GuardScale::of(kContract, row);
    const Verdict got =
        OrdinaryGuard(kContract, 1, bits).judge_normwise(detail::raise_integer(integer, bits), scale, scale);
    EXPECT_TRUE(got.accepted || bits - length > 126);
    if (got.accepted) {
      EXPECT_EQ(bits_of(got.product), bits_of(judge(kContract, integer, row, row, {}, 0).product));
    }
  }
}

// The errors lie within a few roundings of each limit.
TEST_F(OrdinaryEntries, PassNoMoreEasilyThanOthers) {
  int accepted = 0;
  constexpr int kRounds = 200000;
  for (int round = 0; round < kRounds && !HasFailure(); ++round) {
    const int bits = between(60, 159);
    const Integer size = size_of(round % 16 == 0 ? 0 : bits - 2 - between(0, 34));
    const int64_t size_k = between(1, 1 << between(0, 30));
    const uint32_t code = between(0, 239);
    RowScale a{between(-50, 50)};
    RowScale b{between(-50, 50)};
    a.magnitude_shift = a.shift - between(0, bits / 2 - 16);
    b.magnitude_shift = b.shift - between(0, bits / 2 - 16);
    const double bound =
        std::max(round_to_double(leading_bits(size)),
                 std::ldexp(decode_guard_sum(code), a.shift - a.magnitude_shift + b.shift - b.magnitude_shift));
    a.sum = float_from(bits_of(static_cast<float>(bound * tolerance_for(size_k)) + 0x1p-100F) + between(-3, 3));
    b.sum = float_from(bits_of(a.sum) + between(-3, 3));
    const bool any_flags = round % 2 == 0;
    a.flags = any_flags ? between(0, 7) : RowScale::kRounded;
    b.flags = any_flags ? between(0, 7) : RowScale::kRounded;
    const auto contract = static_cast<Contract>(any_flags ? between(0, 2) : 0);
    const bool passed = agrees(contract, bits, negate_if(between(0, 1) == 1, size), a, b, code,
                               any_flags && between(0, 3) == 0, size_k);
    accepted += passed && !any_flags ? 1 : 0;
  }
  EXPECT_GT(accepted, kRounds / 50);
  EXPECT_LT(accepted, kRounds / 3);
}

TEST_F(OrdinaryEntries, PassByEveryGuardSumExactlyAsFarAsItReaches) {
  for (uint32_t code = 1; code < 240; ++code) {
    const float limit = static_cast<float>(decode_guard_sum(code)) * tolerance_for(4097) * 0x1p100F;
    for (const uint32_t beyond : {0, 1}) {
      const RowScale row{50, 0, float_from(bits_of(limit) + beyond), RowScale::kRounded};
      EXPECT_EQ(agrees(Contract::kStandard, 110, {}, row, row, code, false, 4097), beyond == 0) << code;
    }
  }
}

}  // namespace
}  // namespace kernelc::numerics
