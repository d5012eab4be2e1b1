// The residue product on the TMA loops, in the tile that KERNELC_VARIANT names.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/cuda/kernel_fixture.hpp"
#include "tests/support/hostile_data.hpp"

namespace kernelc::testing {
namespace {

class Variant : public Kernels, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const char* name = std::getenv("KERNELC_VARIANT");
    ASSERT_NE(name, nullptr);
    size_t digits = 0;
    rows_ = std::stoi(name, &digits);
    columns_ = std::stoi(name + digits + 1);
    const int widest = architecture() == "sm_90" && GetParam() == "fp8" ? 128 : 256;
    if (!uses_tma(GetParam()) || (columns_ != widest && (rows_ > 128 || 2 * columns_ != widest)))
      GTEST_SKIP() << "this GPU does not offer that tile for these units";
  }

  ptxsim_counters product_counters() const { return counters_of(fmt::format("DigitsELi{}E", columns_).c_str()); }

  void expect_that_it_ran(const GemmOutcome& outcome) const {
    // On wgmma, pairs run the same kernel.
    const std::string blocks = architecture() == "sm_90" ? "" : fmt::format(", {}", rows_ / 128);
    EXPECT_THAT(outcome.kernels, ::testing::HasSubstr(fmt::format("Digits, {}{}>", columns_, blocks)));
    if (!is_simulated()) return;
    const ptxsim_counters counters = product_counters();
    EXPECT_GT(counters.tensor_multiply_adds, 0);
    // GemmOperands reach the tensor cores through TMA and descriptors alone, so no warp can meet a bank conflict.
    EXPECT_EQ(
        counters.shared_wavefronts[PTXSIM_SHARED_LDMATRIX] + counters.shared_wavefronts[PTXSIM_SHARED_CP_ASYNC], 0);
    for (const uint64_t conflicts : counters.shared_bank_conflicts) EXPECT_EQ(conflicts, 0);
  }

  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

// Each block takes a dozen tiles or more. Three steps to a tile go round every number of stages at a different
// place each time. One warpgroup has no rows in the lower tiles, nor has a pair's second block.
TEST_P(Variant, BlocksTakeManyRaggedTilesAndTheStagesWrap) {
  const GemmOutcome outcome =
      run_both_ways(normal(GetParam(), "standard", rows_ + 19, columns_ + 67, 300, device_scale()));
  EXPECT_EQ(outcome.fallback_fraction, 0);
  expect_that_it_ran(outcome);
}

TEST_P(Variant, TheStagesWrapWithinOneTileOfABatch) {
  expect_that_it_ran(run_both_ways(normal(GetParam(), "20", 67, 5, 1200, 2 * device_scale())));
}

// Two blocks that each loaded all of b would load 1.33 or 1.5 times as much.
TEST_P(Variant, ATileLoadsEachOfItsRowsOnce) {
  reset_counters();
  expect_that_it_ran(run_and_check(normal(GetParam(), "8", rows_, columns_, 1024)));
  if (!is_simulated()) return;
  const ptxsim_counters counters = product_counters();
  const uint64_t least = counters.tensor_multiply_adds / rows_ + counters.tensor_multiply_adds / columns_;
  EXPECT_GE(counters.global_load_bytes, least);
  EXPECT_LT(counters.global_load_bytes, least + least / 4);
}

// More terms than one pass may take.
TEST_P(Variant, LongSumsOfLargeDigitsStayExact) {
  const Matrix x =
      nearly_constant_rows(32, GetParam() == "fp8" && architecture() != "sm_90" ? 16384 + 200 : 65536 + 200);
  expect_that_it_ran(run_and_check({GetParam(), "8", x, x}));
}

INSTANTIATE_TEST_SUITE_P(Units, Variant, ::testing::Values("int8", "fp8"));

}  // namespace
}  // namespace kernelc::testing
