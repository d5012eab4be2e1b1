// What the tests of the FP64 kernels share. Values are checked on any GPU, and counters on the simulator.
#pragma once

#include <algorithm>
#include <limits>

#include "tests/cuda/gpu.hpp"
#include "tests/ops/ozaki/gemm_case.hpp"
#include "tests/support/reference.hpp"

namespace kernelc::testing {

inline bool uses_tma(const std::string& units) {
  return architecture() == "sm_90" || architecture() == "sm_100" || architecture() == "sm_110" ||
         (architecture() == "sm_103" && units == "fp8");
}

inline constexpr Layout kTransposed{.order = {0, 2, 1}};

inline void set_schedule(ptxsim_completion completion, uint64_t seed) {
  if (!is_simulated()) return;
  KC_DRIVER(ptxsim_set_completion)(completion);
  KC_DRIVER(ptxsim_set_seed)(seed);
}

// Checks the result, which a second run must repeat to the bit. The simulator makes the first with late completion,
// and the second with early completion and shuffled warps. Its counters are those of one run.
inline GemmOutcome run_both_ways(const GemmCase& gemm) {
  set_schedule(PTXSIM_COMPLETE_LATE, 0);
  GemmOutcome late = run_and_check(gemm);
  reset_counters();
  set_schedule(PTXSIM_COMPLETE_EARLY, 7);
  EXPECT_TRUE(std::ranges::equal(run(gemm).result.values, late.result.values, same_double));
  return late;
}

class Kernels : public ::testing::Test {
 protected:
  void TearDown() override {
    set_schedule(PTXSIM_COMPLETE_LATE, 0);
    reset_counters();
    expect_no_simulator_report();
  }

  GemmCase normal(const std::string& fp64, const std::string& contract, int64_t m, int64_t n, int64_t k,
                  int64_t batch = 1) {
    return {fp64, contract, random_.normal(batch * m, k), random_.normal(batch * n, k), batch};
  }

  // Each of these rows makes the guard reject a whole row of results.
  static void spoil_rows(Matrix& x, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) x(i, i % x.columns) = std::numeric_limits<double>::infinity();
  }

  RandomMatrices random_{5};
};

}  // namespace kernelc::testing
