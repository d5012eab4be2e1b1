// The FP64 kernels, at sizes that fill the GPU that KERNELC_BACKEND names: their results, and on the simulator what
// its counters say of them.
#include <gmock/gmock.h>

#include "tests/cuda/kernel_fixture.hpp"

namespace kernelc::testing {
namespace {

void expect_no_bank_conflicts(const char* kernel, ptxsim_shared_class fragments) {
  const ptxsim_counters counters = counters_of(kernel);
  EXPECT_GT(counters.shared_wavefronts[fragments], 0) << kernel;
  EXPECT_GT(counters.shared_wavefronts[PTXSIM_SHARED_CP_ASYNC], 0) << kernel;
  for (const uint64_t conflicts : counters.shared_bank_conflicts) EXPECT_EQ(conflicts, 0) << kernel;
}

TEST_F(Kernels, NativeProductOnLargeTiles) {
  const GemmOutcome outcome = run_both_ways(normal("native", "standard", 131, 197, 45, 3 * device_scale()));
  EXPECT_THAT(outcome.kernels, ::testing::HasSubstr("LargeF64Tile"));
  if (is_simulated()) expect_no_bank_conflicts("LargeF64Tile", PTXSIM_SHARED_LOAD);
}

TEST_F(Kernels, NativeProductOnSmallTilesInTheOtherOrientation) {
  GemmCase gemm = normal("native", "standard", 61, 131, 45, 7 * device_scale());
  gemm.layouts = {kTransposed, kTransposed};
  EXPECT_THAT(run_both_ways(gemm).kernels, ::testing::HasSubstr("SmallF64Tile"));
  if (is_simulated()) expect_no_bank_conflicts("SmallF64Tile", PTXSIM_SHARED_LOAD);
}

// 18 tile rows are one whole band of the tile order, and part of another.
TEST_F(Kernels, NativeProductCoversSeveralBandsOfTiles) {
  run_and_check(normal("native", "standard", 2200, 128 * device_scale() + 3, 3));
}

// A grid has at most 128 blocks for each multiprocessor.
TEST_F(Kernels, BlocksStrideOverMoreWorkThanTheGridHolds) {
  const int64_t batch = 600 * device_scale();
  run_and_check(normal("native", "standard", 2, 3, 9, batch));
  GemmCase gemm = normal("int8", "8", 1, 2, 3, batch);
  spoil_rows(gemm.a, batch - 10, batch);
  // The last infinity meets a number that 8 bits round to 0.
  gemm.b(gemm.b.rows - 1, (batch - 1) % 3) = 0x1p-20;
  run_and_check(gemm);
}

TEST_F(Kernels, OrdinaryResiduesHaveNoBankConflictsInTheLoopAndNoFp64) {
  for (const char* units : {"int8", "fp8"}) {
    // The terms go round the stages more than once.
    EXPECT_EQ(run_both_ways(normal(units, "standard", 131, 259, 330, device_scale())).fallback_fraction, 0);
    if (!is_simulated()) continue;
    if (!uses_tma(units)) expect_no_bank_conflicts("residue_product", PTXSIM_SHARED_LDMATRIX);
    const ptxsim_counters all = counters_of("");
    EXPECT_EQ(all.instructions[PTXSIM_FP64] + all.instructions[PTXSIM_TENSOR_FP64], 0) << units;
    EXPECT_EQ(counters_of("fallback_").global_store_bytes, 0) << units;
  }
}

TEST_F(Kernels, FewLongRowsAreSummarisedInParts) {
  run_both_ways(normal("int8", "exact", 3, 35, 9001));
  if (is_simulated()) {
    EXPECT_EQ(counters_of("merge_summaries").launches, 2);
  }
}

TEST_F(Kernels, FallbackTakesEntriesOrWholeTiles) {
  const bool is_native = architecture() == "sm_80" || architecture() == "sm_90" || architecture() == "sm_100";
  GemmCase gemm = normal("int8", "standard", 70, 131, 45, device_scale());
  for (int64_t first = 0; first < gemm.a.rows; first += 70) spoil_rows(gemm.a, first + 66, first + 67);
  EXPECT_GT(run_both_ways(gemm).fallback_fraction, 0);
  if (is_simulated()) {
    EXPECT_EQ(counters_of("fallback_").instructions[PTXSIM_FP64] > 0, is_native);
    EXPECT_EQ(counters_of("fallback_").instructions[PTXSIM_TENSOR_FP64], 0);
  }
  for (int64_t first = 0; first < gemm.a.rows; first += 70) spoil_rows(gemm.a, first + 10, first + 40);
  EXPECT_GT(run_both_ways(gemm).fallback_fraction, 0.4);
  if (is_simulated() && is_native) expect_no_bank_conflicts("fallback_native", PTXSIM_SHARED_LOAD);
}

// Row i of a has two huge terms that cancel, and they meet the first i + 1 rows of b. So the rows of the result
// have every number of rejected entries, and every size of group sums some.
TEST_F(Kernels, ExactFallbackTakesAnyNumberOfEntriesInARow) {
  constexpr int64_t kRows = 67;
  GemmCase gemm = normal("int8", "exact", kRows, kRows, 2 * kRows + 3, device_scale());
  for (int64_t first = 0; first < gemm.a.rows; first += kRows) {
    for (int64_t i = 0; i < kRows; ++i) {
      for (int64_t j = 0; j < kRows; ++j) {
        gemm.a(first + i, 2 * j) = i == j ? 0x1p300 : 0;
        gemm.a(first + i, 2 * j + 1) = -gemm.a(first + i, 2 * j);
        gemm.b(first + j, 2 * i + 1) = j <= i ? gemm.b(first + j, 2 * i) : 0;
      }
    }
  }
  EXPECT_NEAR(run_both_ways(gemm).fallback_fraction, 0.5, 0.05);
  if (is_simulated()) {
    EXPECT_EQ(counters_of("fallback_exact").instructions[PTXSIM_FP64], 0);
  }
}

}  // namespace
}  // namespace kernelc::testing
