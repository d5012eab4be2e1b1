// RunningSum against the long accumulator, which is exact.
#include "numerics/exact/running_sum.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cfloat>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::numerics {
namespace {

using Numbers = std::vector<double>;
constexpr int kGroup = RunningSum::kGroupTerms;

// Groups go to `lanes` sums in turn, which are then merged.
RunningSum running_sum(const Numbers& a, const Numbers& b, size_t lanes = 1) {
  std::vector<RunningSum> sums(lanes);
  for (size_t first = 0; first < a.size(); first += kGroup) {
    double numbers[2][kGroup] = {};
    for (size_t i = first; i < std::min(first + kGroup, a.size()); ++i) {
      numbers[0][i - first] = a[i];
      numbers[1][i - first] = b[i];
    }
    Limbs limbs[2][kGroup];
    to_limbs(numbers[0], limbs[0]);
    to_limbs(numbers[1], limbs[1]);
    sums[first / kGroup % lanes].add_group(limbs[0], limbs[1]);
  }
  for (size_t lane = 1; lane < lanes; ++lane) sums[0].merge(sums[lane]);
  return sums[0];
}

double dot(const Numbers& a, const Numbers& b) { return running_sum(a, b).rounded(); }

// The true sum less `got`, which is exact until it is rounded.
double error_of(double got, const Numbers& a, const Numbers& b) {
  std::array<int64_t, kAccumulatorDigits> digits{};
  const auto add = [&](int index, int64_t amount) { digits.at(index) += amount; };
  for (size_t i = 0; i < a.size(); ++i) add_term(a[i], kLeastExponent, b[i], kLeastExponent, add);
  add_term(got, kLeastExponent, -1, kLeastExponent, add);
  return round_digits(digits.data());
}

class RunningSums : public ::testing::Test {
 protected:
  using Draw = std::function<double(size_t)>;

  static Numbers drawn(size_t count, const Draw& draw) {
    Numbers numbers(count);
    for (size_t i = 0; i < count; ++i) numbers[i] = draw(i);
    return numbers;
  }

  double normal() { return std::normal_distribution()(engine_); }
  double uniform() { return std::uniform_real_distribution(1.0, 2.0)(engine_); }
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(engine_); }

  std::mt19937_64 engine_{3};  // NOLINT(bugprone-random-generator-seed): a test must repeat
};

TEST_F(RunningSums, MeetTheBoundThatIsProved) {
  const std::vector<Draw> draws{
      [&](size_t) { return normal(); },
      [&](size_t) { return std::nextafter(2.0, 0); },
      [&](size_t) { return -std::nextafter(2.0, 0); },
      [&](size_t) { return -1 - 0x1p-30; },  // its low limb is at the end of its range
      [&](size_t) { return std::ldexp(normal(), between(-500, 500)); },
      [&](size_t) { return std::ldexp(normal(), between(0, 1) == 0 ? between(-1074, -1020) : between(0, 400)); },
      [&](size_t) { return std::ldexp(normal(), -535); },
      [&](size_t) { return between(0, 7) == 0 ? normal() : -0.0; },
      [&](size_t i) { return std::ldexp(-uniform(), static_cast<int>(i / 16)); },
      [&](size_t i) { return i == 0 ? 1 : std::ldexp(uniform(), -28); }};
  for (const Draw& of_a : draws) {
    for (const Draw& of_b : draws) {
      for (const size_t count : {1, 2, 16, 17, 100, 1500}) {
        const Numbers a = drawn(count, of_a);
        const Numbers b = drawn(count, of_b);
        long double magnitudes = 0;
        for (size_t i = 0; i < count; ++i) magnitudes += std::abs(static_cast<long double>(a[i]) * b[i]);
        for (const size_t lanes : {1, 32}) {
          ASSERT_LE(std::abs(error_of(running_sum(a, b, lanes).rounded(), a, b)),
                    (0.44L * count + 1) * 0x1p-53L * magnitudes + DBL_TRUE_MIN);
        }
      }
    }
  }
}

// Truncating the terms would fail on the last two, where most terms are too small to count.
TEST_F(RunningSums, TypicalErrorIsNoWorseThanALoops) {
  const std::vector<Draw> draws{[&](size_t) { return normal(); }, [&](size_t) { return uniform(); },
                                [&](size_t) { return std::ldexp(normal(), between(-100, 0)); },
                                [&](size_t) { return std::ldexp(uniform(), between(-100, 0)); }};
  for (const Draw& draw : draws) {
    for (const size_t count : {4, 64, 2000}) {
      double ours = 0;
      double loops = 0;
      for (int trial = 0; trial < 100; ++trial) {
        const Numbers a = drawn(count, draw);
        const Numbers b = drawn(count, draw);
        double loop = 0;
        double magnitudes = 0;
        for (size_t i = 0; i < count; ++i) {
          loop += a[i] * b[i];
          magnitudes += std::abs(a[i] * b[i]);
        }
        ours += std::abs(error_of(dot(a, b), a, b)) / magnitudes;
        loops += std::abs(error_of(loop, a, b)) / magnitudes;
      }
      EXPECT_LE(ours, loops) << count;
    }
  }
}

TEST_F(RunningSums, IntegersAndProductsWithPowersOfTwoAreExact) {
  for (int trial = 0; trial < 1000; ++trial) {
    const Numbers a = drawn(100, [&](size_t) { return between(-(1 << 22), 1 << 22); });
    const Numbers b = drawn(100, [&](size_t) { return between(-(1 << 22), 1 << 22); });
    ASSERT_EQ(error_of(dot(a, b), a, b), 0);
    const double x = std::ldexp(normal(), between(-1074, 1020));
    ASSERT_EQ(dot({x, DBL_MAX}, {-1, 0}), -x);
  }
}

TEST_F(RunningSums, KeepTheEndsOfTheRange) {
  EXPECT_EQ(bits_of(dot({}, {})), 0);
  EXPECT_EQ(bits_of(dot({-0.0, 3, -3}, {DBL_MAX, 1, 1})), 0);
  EXPECT_EQ(bits_of(dot({-DBL_TRUE_MIN}, {DBL_TRUE_MIN})), kSignBit);
  EXPECT_EQ(dot({DBL_TRUE_MIN}, {0x1p1023}), 0x1p-51);
  EXPECT_EQ(dot({DBL_MAX, DBL_MAX, DBL_MAX}, {1, 1, -1}), DBL_MAX);
  EXPECT_EQ(dot({DBL_MAX}, {-DBL_MAX}), -INFINITY);
  for (const double other : {0.0, DBL_TRUE_MIN, DBL_MAX, HUGE_VAL}) {
    EXPECT_TRUE(running_sum({1, INFINITY}, {1, other}, 2).met_infinity());
    const RunningSum with_nan = running_sum({INFINITY, NAN}, {INFINITY, other}, 2);
    EXPECT_FALSE(with_nan.met_infinity());
    EXPECT_EQ(bits_of(with_nan.rounded()), kNanBits);
  }
}

TEST_F(RunningSums, TermsThatAreNotFeltChangeNothing) {
  for (const double sign : {1, -1}) {
    RunningSum sum = running_sum({1, -1}, {1, 1});
    const Limbs largest = Limbs::of(bits_of(std::nextafter(2.0, 0)));
    Limbs other = Limbs::of(bits_of(sign * std::nextafter(2.0, 0)));
    while (sum.feels(largest.exponent + other.exponent)) --other.exponent;
    sum.add(largest, other);
    EXPECT_EQ(sum.rounded(), 0);
  }
}

}  // namespace
}  // namespace kernelc::numerics
