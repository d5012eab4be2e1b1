// The three contracts on residues, on data that tries the choice of moduli, the guard and both fallbacks.
#include <cfloat>

#include "tests/ops/ozaki/gemm_case.hpp"
#include "tests/support/hostile_data.hpp"

namespace kernelc::testing {
namespace {

class Residues : public ::testing::TestWithParam<std::string> {
 protected:
  RandomMatrices random_{11};
};

INSTANTIATE_TEST_SUITE_P(On, Residues, ::testing::Values("int8", "fp8"),
                         [](const auto& info) { return info.param; });

TEST_P(Residues, HostileRowsMeetEveryContract) {
  for (const char* contract : {"standard", "exact", "8", "37", "64"}) {
    for (const int64_t terms : {3, 300}) {
      run_and_check(
          {GetParam(), contract, hostile_rows(random_, 37, terms, 400), hostile_rows(random_, 21, terms, 400)});
    }
  }
}

TEST_P(Residues, TheModuliFollowTheData) {
  const auto moduli = [&](const Matrix& a, const Matrix& b) {
    const GemmOutcome outcome = run_and_check({GetParam(), "standard", a, b});
    EXPECT_LE(outcome.fallback_fraction, 0.01);
    return outcome.moduli;
  };
  const int integers = moduli(random_.integers(20, 700, 9), random_.integers(20, 700, 9));
  const int normal = moduli(random_.normal(20, 700), random_.normal(20, 700));
  const int heavy_tails = moduli(random_.spread(20, 700, 3), random_.spread(20, 700, 3));
  EXPECT_LE(integers, 4);
  EXPECT_LT(integers, normal);
  EXPECT_LT(normal, heavy_tails);
}

TEST_P(Residues, APreparedFactorMeetsEveryContractInFewerLaunches) {
  for (const char* contract : {"standard", "exact", "30"}) {
    GemmCase gemm{GetParam(), contract, hostile_rows(random_, 46, 300, 400), hostile_rows(random_, 22, 300, 400),
                  2};
    const int64_t unprepared = run(gemm).launches;
    for (const int side : {0, 1}) {
      gemm.bound = side;
      EXPECT_LT(run_and_check(gemm).launches, unprepared);
    }
  }
}

TEST_P(Residues, TheModuliFollowTheOtherFactorOfAPreparedOne) {
  GemmCase gemm{GetParam(), "standard", random_.normal(300, 700), random_.normal(20, 700)};
  const int unprepared = run(gemm).moduli;
  gemm.bound = 1;
  const GemmOutcome whole = run_and_check(gemm);
  EXPECT_EQ(whole.moduli, unprepared);
  EXPECT_EQ(whole.fallback_fraction, 0);

  gemm.workspace_limit = whole.workspace_bytes * 3 / 4;
  gemm.a = random_.integers(300, 700, 9);
  const GemmOutcome tiled = run_and_check(gemm);
  EXPECT_LT(tiled.moduli, unprepared);
  EXPECT_GT(tiled.launches, whole.launches);
}

TEST_P(Residues, StructuralZerosDoNotFallBack) {
  const Matrix a = random_.sparse(150, 600, 0.01, 30);
  const Matrix b = random_.sparse(140, 600, 0.01, 30);
  for (const char* contract : {"standard", "exact"}) {
    // About 6% of the entries have terms that meet.
    const double fallen = run_and_check({GetParam(), contract, a, b}).fallback_fraction;
    EXPECT_GT(fallen, 0);
    EXPECT_LT(fallen, 0.07);
  }
}

TEST_P(Residues, WholeTilesFallBackInPlace) {
  GemmCase gemm{GetParam(), "", random_.normal(150, 40), random_.normal(135, 40)};
  for (int64_t t = 0; t < 40; ++t) {
    for (int64_t i = 0; i < 140; ++i) gemm.a(i, t) = std::ldexp(gemm.a(i, t), static_cast<int>(10 * t));
    for (int64_t j = 0; j < 135; ++j) gemm.b(j, t) = std::ldexp(gemm.b(j, t), static_cast<int>(-10 * t));
  }
  gemm.alpha = -0.7;
  gemm.beta = 1.3;
  gemm.c = random_.normal(150, 135);
  for (const char* contract : {"standard", "exact"}) {
    gemm.contract = contract;
    const double fallen = run_and_check(gemm).fallback_fraction;
    EXPECT_GT(fallen, 0.9);
    EXPECT_LT(fallen, 1);
  }
}

TEST_P(Residues, InfinitiesAndNanFollowIeee) {
  GemmCase gemm{GetParam(), "", random_.normal(9, 50), random_.normal(9, 50)};
  gemm.a(1, 4) = INFINITY;
  gemm.a(2, 49) = NAN;
  gemm.b(3, 4) = 0;
  gemm.b(5, 7) = -INFINITY;
  for (const char* contract : {"standard", "exact"}) {
    gemm.contract = contract;
    run_and_check(gemm);
  }
  // The infinity meets the entry as it was given, though rounding would make that zero.
  gemm.contract = "12";
  gemm.b(6, 4) = -1e-30;
  const Matrix result = run(gemm).result;
  EXPECT_EQ(result(1, 6), -INFINITY);
  EXPECT_TRUE(std::isnan(result(1, 3)));
  EXPECT_TRUE(std::isfinite(result(0, 6)));
}

TEST_P(Residues, ExactResultsReachBothEndsOfTheRange) {
  Matrix a(4, 2);
  a.values = {DBL_MAX, DBL_MAX, DBL_MAX, -DBL_MAX, 0x1p-1074, 0x3p-1074, -0x1p-1074, 0};
  Matrix b(4, 2);
  b.values = {1, 1, 0.5, 0.5, 0.5, 0, DBL_MAX, DBL_MAX};
  run_and_check({GetParam(), "exact", a, b});
  run_and_check({GetParam(), "exact", hostile_rows(random_, 20, 9, 1020), hostile_rows(random_, 20, 9, 1020)});
}

TEST_P(Residues, ConstantRowsOutlastEveryAccumulator) {
  // More terms than int32 can sum. Some of the constants have the largest digits for most moduli.
  constexpr int64_t kTerms = (1 << 17) + 300;
  Matrix a(6, kTerms);
  for (int64_t i = 0; i < a.rows; ++i) std::fill_n(&a(i, 0), kTerms, std::array{127, -125, 123, 119, -31, 17}[i]);
  EXPECT_EQ(run_and_check({GetParam(), "exact", a, a}).fallback_fraction, 0);
}

}  // namespace
}  // namespace kernelc::testing
