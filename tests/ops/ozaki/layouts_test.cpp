// Any size, batch and strides, and tiles under a small workspace.
#include <algorithm>

#include "tests/ops/ozaki/gemm_case.hpp"

namespace kernelc::testing {
namespace {

class Layouts : public ::testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  GemmCase normal_case(int64_t batch, int64_t m, int64_t n, int64_t k) {
    return {GetParam().first, GetParam().second, random_.normal(batch * m, k), random_.normal(batch * n, k), batch};
  }

  void add_c(GemmCase& gemm) {
    gemm.alpha = 0.3;
    gemm.beta = -1.7;
    gemm.c = random_.normal(gemm.a.rows, gemm.b.rows / gemm.batch);
  }

  Layout any_layout() {
    Layout layout{.step = random_.integer(1, 2), .padding = random_.integer(0, 3)};
    for (int turns = random_.integer(0, 5); turns > 0; --turns) std::ranges::next_permutation(layout.order);
    for (bool& reversed : layout.reversed) reversed = random_.integer(0, 3) == 0;
    return layout;
  }

  RandomMatrices random_{5};
};

INSTANTIATE_TEST_SUITE_P(On, Layouts,
                         ::testing::Values(std::pair("native", "standard"), std::pair("int8", "standard"),
                                           std::pair("fp8", "exact")),
                         [](const auto& info) { return std::string(info.param.first); });

TEST_P(Layouts, AnyStrides) {
  for (int round = 0; round < 12; ++round) {
    GemmCase gemm =
        normal_case(random_.integer(1, 3), random_.integer(1, 45), random_.integer(1, 45), random_.integer(1, 70));
    if (round % 2 == 0) add_c(gemm);
    gemm.layouts = {any_layout(), any_layout(), any_layout()};
    run_and_check(gemm);
  }
}

TEST_P(Layouts, SeveralTilesWithRaggedEdgesInBothOrders) {
  GemmCase gemm = normal_case(1, 261, 270, 530);
  run_and_check(gemm);
  gemm.layouts.fill({.order = {0, 2, 1}});
  run_and_check(gemm);
}

TEST_P(Layouts, ThinShapesAndLongBatches) {
  run_and_check(normal_case(1, 1, 700, 90));
  run_and_check(normal_case(1, 700, 1, 90));
  run_and_check(normal_case(1, 2, 3, 9000));
  run_and_check(normal_case(40, 3, 2, 4));
}

TEST_P(Layouts, NoTermsLeaveBetaTimesC) {
  GemmCase gemm = normal_case(2, 5, 7, 0);
  run_and_check(gemm);
  add_c(gemm);
  run_and_check(gemm);
}

TEST_P(Layouts, ASmallWorkspaceCutsEveryAxis) {
  if (GetParam().first == std::string("native")) GTEST_SKIP() << "a native product has no intermediates to tile";
  GemmCase gemm = normal_case(2, 140, 270, 1100);
  add_c(gemm);
  // Zeros and a wide row bring in both of the guard's products, which must add up over the runs of terms too.
  for (int64_t t = 0; t < 1100; ++t) {
    gemm.a(139, t) = t < 800 ? 0 : std::ldexp(gemm.a(139, t), static_cast<int>(t % 100));
    gemm.b(269, t) = t < 700 ? gemm.b(269, t) : 0;
    gemm.b(3, t) = t < 900 ? gemm.b(3, t) : 0;
  }
  const GemmOutcome whole = run(gemm);
  gemm.workspace_limit = whole.workspace_bytes / 6;
  const GemmOutcome tiled = run_and_check(gemm);
  EXPECT_LE(tiled.workspace_bytes, gemm.workspace_limit);
  EXPECT_GT(tiled.launches, 2 * whole.launches);
  EXPECT_LT(tiled.fallback_fraction, 0.01);
}

}  // namespace
}  // namespace kernelc::testing
