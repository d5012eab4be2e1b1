// Rounding, logarithms and the long accumulator, against the hardware and MPFR.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <array>
#include <cfloat>

#include "numerics/exact/long_accumulator.hpp"
#include "numerics/ozaki/guard.hpp"
#include "tests/support/hostile_data.hpp"
#include "tests/support/reference.hpp"

namespace kernelc::numerics {
namespace {

using testing::Matrix;
using testing::same_double;

double accumulate(const Matrix& a, int64_t i, const Matrix& b, int64_t j) {
  std::array<int64_t, kAccumulatorDigits> digits{};
  uint32_t specials = 0;
  for (int64_t t = 0; t < a.columns; ++t) {
    specials |= add_term(a(i, t), kLeastExponent, b(j, t), kLeastExponent,
                         [&](int index, int64_t amount) { digits.at(index) += amount; });
  }
  return specials != 0 ? special_sum(specials) : round_digits(digits.data());
}

Matrix row_of(const std::vector<double>& entries) {
  Matrix row(1, std::ssize(entries));
  row.values = entries;
  return row;
}

TEST(Binary64, OneProductRoundsAsTheHardwareDoes) {
  EXPECT_TRUE(rc::check([] {
    // Any bit pattern, so that overflow and subnormal results are common.
    const auto patterns = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>());
    for (int round = 0; round < 100; ++round) {
      const double a = double_from(*patterns);
      const double b = double_from(*patterns);
      RC_ASSERT(
          same_double(accumulate(row_of({a}), 0, row_of({b}), 0), is_zero(a) || is_zero(b) ? a * b + 0.0 : a * b));
    }
  }));
}

TEST(Binary64, RoundsAtTheEdgesOfTheRange) {
  EXPECT_EQ(round_to_double({1, -1075, false}), 0.0);
  EXPECT_EQ(round_to_double({3, -1075, false}), 0x1p-1073);
  EXPECT_EQ(round_to_double({(uint64_t{1} << 63) + 1, -1138, false}), 0x1p-1074);
  EXPECT_TRUE(same_double(round_to_double({1, -2000, true}), -0.0));
  EXPECT_TRUE(same_double(round_to_double({0, 0, true}), 0.0));
  EXPECT_EQ(round_to_double({(uint64_t{1} << 53) - 1, -1075, false}), DBL_MIN);
  EXPECT_EQ(round_to_double({(uint64_t{1} << 55) - 3, 969, false}), DBL_MAX);
  EXPECT_EQ(round_to_double({(uint64_t{1} << 55) - 2, 969, true}), -INFINITY);
}

TEST(Epilogue, RoundsBetaTimesCBeforeTheFusedStep) {
  const double c = 1 + 0x1p-52;
  EXPECT_EQ((Epilogue{-1, c, true}.apply(1 + 0x1p-51, c)), 0.0);
  EXPECT_EQ((Epilogue{c, -1, true}.apply(c, 1 + 0x1p-51)), 0x1p-104);
  EXPECT_TRUE(same_double(Epilogue{-1, 1, false}.apply(0.0, NAN), 0.0));
  EXPECT_EQ(bits_of(Epilogue{0, 1, false}.apply(INFINITY, 0)), kNanBits);
}

TEST(Logarithm, BoundsTheTrueOneClosely) {
  EXPECT_TRUE(rc::check([](uint64_t any) {
    for (const uint64_t x : {any | 1, (any >> 40) + 1, uint64_t{1} << (any % 64)}) {
      const long double truth = std::log2(static_cast<long double>(x)) * kBit;
      RC_ASSERT(log2_below(x) <= truth);
      RC_ASSERT(log2_above(x) > truth);
    }
  }));
}

TEST(GuardSum, NeverOverstatesAndKeepsZeroApart) {
  EXPECT_TRUE(rc::check([](uint32_t sum) {
    const uint32_t code = encode_guard_sum(sum);
    RC_ASSERT(code < 256U);
    RC_ASSERT(decode_guard_sum(code) <= sum);
    RC_ASSERT(decode_guard_sum(code) >= sum - sum / 8);
    RC_ASSERT(extend_guard_sum(code, 1) != 0U);
  }));
}

TEST(LongAccumulator, MatchesMpfrOverTheWholeRange) {
  testing::RandomMatrices random(1);
  for (const int span : {0, 540, 1020}) {
    const Matrix a = testing::hostile_rows(random, 40, 33, span);
    const Matrix b = testing::hostile_rows(random, 40, 33, span);
    for (int64_t i = 0; i < a.rows; ++i) {
      for (int64_t j = 0; j < b.rows; ++j) {
        ASSERT_PRED2(same_double, accumulate(a, i, b, j), testing::exact_dot(a, i, b, j));
      }
    }
  }
}

TEST(LongAccumulator, SurvivesProductsThatNoDoubleHolds) {
  const Matrix b = row_of({DBL_MAX, DBL_MAX, 0x1p-1074, 1});
  EXPECT_EQ(accumulate(row_of({DBL_MAX, -DBL_MAX, 0, 3}), 0, b, 0), 3);
  EXPECT_EQ(accumulate(row_of({0, 0, 0x1p-1074, 0x1p-1074}), 0, b, 0), 0x1p-1074);
  EXPECT_EQ(accumulate(row_of({DBL_MAX, 0, 0, -INFINITY}), 0, b, 0), -INFINITY);
  EXPECT_TRUE(std::isnan(accumulate(row_of({INFINITY, 0, 0, -INFINITY}), 0, b, 0)));
}

}  // namespace
}  // namespace kernelc::numerics
