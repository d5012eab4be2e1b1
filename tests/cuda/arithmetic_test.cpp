// The kernels' faster forms of numerics' arithmetic, against the plain ones.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <span>

#include "backends/cuda/device/divider.hpp"
#include "backends/cuda/ops/ozaki/layouts.hpp"
#include "numerics/ozaki/guard.hpp"
#include "numerics/ozaki/summary_run.hpp"
#include "numerics/ozaki/unpacked_entry.hpp"
#include "tests/support/hostile_data.hpp"

namespace kernelc::numerics {
namespace {

constexpr uint32_t kLargestModulus = 2047;

// A reciprocal's error grows with x, and shows first just below a multiple of the modulus.
TEST(Divisor, IsExactAtBothEndsOfItsRange) {
  for (uint32_t modulus = 2; modulus <= kLargestModulus; ++modulus) {
    const Divisor divisor = make_divisor(modulus);
    for (uint32_t inward = 0; inward <= modulus; ++inward) {
      for (const uint32_t x : {inward, (1U << 31) + (1U << 20) - inward}) {
        ASSERT_EQ(divisor.reduce(x), x % modulus) << x << " mod " << modulus;
      }
      for (const int64_t x : {int64_t{inward} - (1 << 30), (1 << 30) + (1 << 19) - int64_t{inward}}) {
        ASSERT_EQ(divisor.reduce_signed(x), (x % modulus + modulus) % modulus) << x << " mod " << modulus;
      }
    }
  }
}

// The quotient never falls as the sum grows. So if it is right at both ends of each run of sums that share a
// nearest multiple, it is right for every sum.
TEST(PlaceValues, GiveEverySumItsNearestResidue) {
  for (int modulus = 2; modulus <= int{kLargestModulus}; ++modulus) {
    const PlaceValues places = make_place_values(modulus);
    const int sums = modulus <= PlaceValues::kMostForTwoSums ? 2 : 1;
    const int largest_sum = sums * int{PlaceValues::kSumBound} * modulus;
    const int reach = (modulus - 1) / 2;
    bool right = places.nearest_residue(0) == 0 && places.nearest_residue(reach) == reach;
    for (int multiple = modulus; multiple < largest_sum + modulus; multiple += modulus) {
      right &=
          places.nearest_residue(multiple - reach) == -reach && places.nearest_residue(multiple + reach) == reach;
    }
    ASSERT_TRUE(right) << modulus;
  }
}

template <int Limbs>
Wide<Limbs> lifted(const ScaledEntry& entry) {
  Wide<Limbs> result{};
  std::copy_n(negate_if(entry.negative, entry.size).limb, Limbs, result.limb);
  result.limb[Limbs - 1] ^= 1U << 31;
  return result;
}

template <int Limbs>
void expect_plain_residues() {
  testing::RandomMatrices random(1);
  const auto word = [&] { return static_cast<uint32_t>(random.integer(INT32_MIN, INT32_MAX)); };
  std::vector<Wide<kEntryLimbs>> sizes{{}, {{1}}, {{~0U, ~0U, ~0U}}};
  for (int i = 0; i < 20; ++i) sizes.push_back({{word(), word(), word()}});
  for (Wide<kEntryLimbs>& size : sizes) {
    size.limb[Limbs - 1] >>= 1;
    if (Limbs == 2) size.limb[2] = 0;
  }
  for (int modulus = 2; modulus <= int{kLargestModulus}; ++modulus) {
    const PlaceValues places = make_place_values(modulus);
    for (size_t i = 0; i < 2 * sizes.size(); ++i) {
      const ScaledEntry entry{sizes[i / 2], i % 2 == 1};
      const int residue = residue_of(entry, modulus);
      ASSERT_EQ(places.sum_by_halves(lifted<Limbs>(entry)) % modulus, residue) << modulus;
      if (modulus <= 256) {
        ASSERT_EQ(places.sum_by_bytes(lifted<Limbs>(entry)) % modulus, residue) << modulus;
      }
    }
  }
}

TEST(PlaceValues, GiveThePlainResidues) {
  expect_plain_residues<2>();
  expect_plain_residues<3>();
}

// Fractions with a tie at every place, and with its neighbours, under every shift that a budget allows.
TEST(UnpackedEntry, IsScaledAsAPlainEntryIs) {
  constexpr uint64_t kFraction = (uint64_t{1} << 52) - 1;
  std::vector<uint64_t> fractions;
  for (uint64_t bit = 1; bit <= kFraction + 1; bit *= 2) {
    fractions.insert(fractions.end(), {bit, 3 * bit, bit - 1, bit + 1, 3 * bit - 1, -bit});
  }
  for (const uint64_t sign_and_field : {0x000, 0x800, 0x001, 0x802, 0x3FF, 0xBFF, 0xFFE}) {
    for (const uint64_t fraction : fractions) {
      const double entry = double_from(sign_and_field << 52 | (fraction & kFraction));
      const UnpackedEntry unpacked(entry);
      ASSERT_EQ(unpacked.is_zero(), is_zero(entry));
      const int top = decompose(entry).exponent + bit_length(decompose(entry).mantissa);
      for (int length = -15; length <= kMaxBudget / kBit && length - top <= 1078; ++length) {
        const RowScale scale{length - top, length - top};
        const ScaledEntry plain = scale_entry(entry, scale);
        const RowShifts shifts(scale);
        ASSERT_TRUE(std::ranges::equal(unpacked.lifted<3>(shifts).limb, lifted<3>(plain).limb) &&
                    (length * kBit > kTwoLimbBudget ||
                     std::ranges::equal(unpacked.lifted<2>(shifts).limb, lifted<2>(plain).limb)) &&
                    static_cast<int>(unpacked.magnitude(shifts, 127)) == magnitude_digit(entry, scale, 127))
            << std::hexfloat << entry << " scaled to " << length << " bits";
      }
    }
  }
}

TEST(UnpackedEntry, IsZeroInAnUnusableRow) {
  using Limits = std::numeric_limits<double>;
  const RowShifts shifts(RowScale{900, 900, 0, RowScale::kUnusable});
  for (const double entry : {1.0, -Limits::max(), Limits::infinity(), double_from(~uint64_t{0})}) {
    EXPECT_TRUE(std::ranges::equal(UnpackedEntry(entry).lifted<3>(shifts).limb, lifted<3>({}).limb));
    EXPECT_EQ(UnpackedEntry(entry).magnitude(shifts, 127), 0);
  }
}

double normal_value(uint32_t bits, int exponent_bits, int fraction_bits) {
  const int exponent =
      static_cast<int>(bits >> fraction_bits) % (1 << exponent_bits) - (1 << (exponent_bits - 1)) + 1;
  const double size = std::ldexp(1 + std::ldexp(bits % (1U << fraction_bits), -fraction_bits), exponent);
  return bits >> (exponent_bits + fraction_bits) == 1 ? -size : size;
}

TEST(DigitCodes, HoldEveryFp8DigitExactly) {
  EXPECT_EQ(cuda::E4m3Digits::code(0), 0);
  EXPECT_EQ(cuda::F16Digits::code(0), 0);
  for (int digit = -32; digit <= 32; ++digit) {
    if (digit == 0 || !is_digit(digit, 32)) continue;
    EXPECT_EQ(normal_value(cuda::E4m3Digits::code(digit), 4, 3), digit);
    EXPECT_EQ(normal_value(cuda::F16Digits::code(digit) << 6, 5, 10), digit);
  }
}

void expect_sums_between(const RowSummary& got, const RowSummary& plain, std::span<const double> row) {
  long double sum = 0;
  long double head_sum = 0;
  long double squares = 0;
  for (size_t t = 0; t < row.size(); ++t) {
    const long double size = std::ldexp(static_cast<long double>(std::abs(row[t])), RowSummary::kSumBits - got.top);
    sum += size;
    head_sum += t < kHeadTerms ? size : 0;
    squares += std::ldexp(size * size, -RowSummary::kSumBits);
  }
  EXPECT_GE(got.sum, sum);
  EXPECT_GE(got.head_sum, head_sum);
  EXPECT_GE(got.sum_of_squares, squares);
  // Each entry is rounded up by a unit at most, and its square by three.
  EXPECT_LE(got.sum, plain.sum + row.size());
  EXPECT_LE(got.head_sum, plain.head_sum + row.size());
  EXPECT_LE(got.sum_of_squares, plain.sum_of_squares + 3 * row.size());
}

TEST(OrdinaryRuns, SummariseAsSingleEntriesDo) {
  constexpr int kRun = 8;
  constexpr int kTerms = 320;
  testing::RandomMatrices random(2);
  const testing::Matrix x = testing::hostile_rows(random, 300, kTerms, 800);
  for (int64_t i = 0; i < x.rows; ++i) {
    RowSummary plain;
    RowSummary by_runs;
    for (int first = 0; first < kTerms; first += kRun) {
      double run[kRun];
      for (int t = 0; t < kRun; ++t) plain.add(run[t] = x(i, first + t), first < kHeadTerms);
      ASSERT_TRUE(add_ordinary_run(by_runs, run, first < kHeadTerms));
    }
    const auto exact_fields = [](const RowSummary& row) {
      return std::tuple(row.top, row.smallest, row.lowest_bit, row.nonzeros, row.non_finite);
    };
    ASSERT_EQ(exact_fields(by_runs), exact_fields(plain)) << "row " << i;
    expect_sums_between(by_runs, plain, std::span(x.values).subspan(i * kTerms, kTerms));
  }
}

TEST(OrdinaryRuns, LeaveOtherNumbersToThePlainForm) {
  using Limits = std::numeric_limits<double>;
  for (const double other : {Limits::denorm_min(), -Limits::infinity(), Limits::quiet_NaN()}) {
    RowSummary row;
    EXPECT_FALSE(add_ordinary_run(row, {1.0, other, 0.0}, true));
    EXPECT_EQ(row.nonzeros, 0);
    EXPECT_EQ(row.top, RowSummary().top);
  }
}

TEST(Divider, IsExactAroundItsFirstAndLastMultiples) {
  constexpr uint32_t kLargest = (1U << 31) - 1;
  for (int64_t divisor = 1; divisor <= kLargest; divisor += 1 + divisor / 4096) {
    const auto divider = cuda::Divider::by(divisor);
    const int64_t last = kLargest / divisor * divisor;
    for (const uint32_t x : {int64_t{0}, divisor - 1, divisor, last - 1, last, int64_t{kLargest}}) {
      ASSERT_EQ(x / divider, x / divisor) << x << " / " << divisor;
      ASSERT_EQ(x % divider, x % divisor) << x << " mod " << divisor;
    }
  }
}

}  // namespace
}  // namespace kernelc::numerics
