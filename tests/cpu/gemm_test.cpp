// The native GEMM, against exact sums.
#include <cfenv>
#include <latch>

#include "tests/cpu/harness.hpp"

namespace kernelc::cpu::test {
namespace {

class Native : public OnEachPath {
 protected:
  // Small integers make every order of summation exact, so any wrong index shows.
  Problem integers(int64_t m, int64_t n, int64_t k, int batches = 1) {
    Problem problem;
    for (int i = 0; i < batches; ++i) {
      problem.a.push_back(random_.integers(m, k, 99));
      problem.b.push_back(random_.integers(n, k, 99));
    }
    return problem;
  }

  static void expect_exact(const Problem& problem, int threads = 3) {
    std::vector<Dense> expected;
    for (size_t n = 0; n < problem.a.size(); ++n) {
      const Dense& a = problem.a[n];
      const Dense& b = problem.b[n];
      Dense& out = expected.emplace_back(a.rows, b.rows);
      for (int64_t i = 0; i < a.rows; ++i) {
        for (int64_t j = 0; j < b.rows; ++j) {
          double sum = 0;
          for (int64_t t = 0; t < a.columns; ++t) sum += a(i, t) * b(j, t);
          out(i, j) = problem.finish(sum, n, i, j);
        }
      }
    }
    EXPECT_TRUE(same_bits(run_native(machine(threads), problem), expected))
        << problem.a[0].rows << " x " << problem.b[0].rows << " x " << problem.a[0].columns;
  }

  RandomMatrices random_{1};
};

TEST_P(Native, TakesEveryOrderOfEachOperand) {
  Problem problem = integers(29, 53, 267);
  for (int i = 0; i < 27; ++i) {
    problem.orders = {kOrders[i % 3], kOrders[i / 3 % 3], kOrders[i / 9]};
    expect_exact(problem);
  }
}

TEST_P(Native, TakesThinAndEmptyShapes) {
  constexpr int64_t kShapes[][3] = {{1, 1, 1},     {5, 7, 0},      {1, 1, 5000},  {1, 130, 600},
                                    {130, 1, 600}, {2, 77, 33},    {77, 3, 513},  {90, 70, 1},
                                    {8, 24, 256},  {1100, 9, 300}, {3, 4200, 20}, {150, 170, 530}};
  for (const auto& [m, n, k] : kShapes) {
    Problem problem = integers(m, n, k);
    expect_exact(problem);
    problem.orders[1] = Order::kRows;
    expect_exact(problem);
  }
}

// A product this small is not packed, and the same rows within a large one are.
TEST_P(Native, GivesASmallProductTheBitsOfALargeOne) {
  constexpr int64_t kRows = 11;
  constexpr int64_t kTerms = 37;
  for (int64_t n = 3; n < 60; ++n) {
    Problem large{{random_.normal(2500, kTerms)}, {random_.normal(n, kTerms)}};
    large.alpha = 0.3;
    large.orders[1] = Order::kColumns;
    Problem small = large;
    small.a = {Dense(kRows, kTerms)};
    std::copy_n(large.a[0].values.begin(), kRows * kTerms, small.a[0].values.begin());
    Dense expected(kRows, n);
    std::copy_n(run_native(machine(), large)[0].values.begin(), kRows * n, expected.values.begin());
    EXPECT_TRUE(same_bits(run_native(machine(), small), {expected})) << n;
  }
}

TEST_P(Native, TakesBatches) {
  expect_exact(integers(3, 4, 5, 3000));
  expect_exact(integers(40, 50, 300, 4));
}

TEST_P(Native, AppliesTheEpilogueOnceEvenInPlace) {
  Problem problem = integers(61, 75, 600);
  problem.alpha = 0.3;
  expect_exact(problem);
  problem.c = {random_.normal(61, 75)};
  problem.beta = -1.7;
  for (const Order order : kOrders) {
    problem.orders[2] = order;
    for (const bool in_place : {false, true}) {
      problem.in_place = in_place;
      expect_exact(problem);
    }
  }
}

TEST_P(Native, FitsItsScratchWithManyThreads) {
  Problem problem = integers(210, 200, 260);
  problem.c = {random_.normal(210, 200)};
  problem.in_place = true;
  expect_exact(problem, 500);
}

TEST_P(Native, GivesInfinitiesAndNanOnlyWhereTheyBelong) {
  Problem problem = integers(19, 31, 300);
  problem.a[0](2, 7) = INFINITY;
  problem.a[0](18, 299) = NAN;
  problem.b[0](30, 280) = -INFINITY;
  problem.b[0](4, 7) = 0;
  expect_exact(problem);
}

TEST_P(Native, MeetsTheContractWithTheSameBitsAtEveryThreadCount) {
  const Problem problem{{random_.spread(70, 700, 2)}, {random_.spread(90, 700, 2)}};
  const std::vector<Dense> alone = run_native(machine(1), problem);
  for (int64_t i = 0; i < 70; ++i) {
    for (int64_t j = 0; j < 90; ++j) ASSERT_TRUE(is_close(alone[0](i, j), problem.a[0], i, problem.b[0], j));
  }
  for (const int threads : {2, 5, 16}) EXPECT_TRUE(same_bits(run_native(machine(threads), problem), alone));
}

// Gives this thread and its helpers a strange arithmetic.
void disturb_arithmetic(const Machine& machine, bool disturbed) {
  std::latch all_have_come(machine.threads);
  const auto disturb = [&](int /*thread*/) {
    all_have_come.arrive_and_wait();
    std::fesetround(disturbed ? FE_UPWARD : FE_TONEAREST);
#ifdef __x86_64__
    constexpr unsigned kFlushing = 0x8040;
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~kFlushing) | (disturbed ? kFlushing : 0));
#endif
  };
  run_on_threads(machine, machine.threads, ThreadWork(&disturb));
}

TEST_P(Native, AndResiduesIgnoreAndKeepTheHostsArithmetic) {
  Problem problem{{random_.normal(100, 200)}, {random_.normal(100, 200)}};
  for (int64_t t = 0; t < 200; ++t) problem.a[0](99, t) *= 0x1p-1030;
  const auto scheme = numerics::make_scheme(numerics::Units::kInt8, 30, numerics::Contract::kStandard, 0);
  const auto both = [&] {
    return std::vector{run_native(machine(), problem)[0], run_residues(machine(), scheme, problem).out[0]};
  };
  const std::vector<Dense> expected = both();
  disturb_arithmetic(machine(), true);
  const std::vector<Dense> found = both();
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  disturb_arithmetic(machine(), false);
  EXPECT_TRUE(same_bits(found, expected));
}

TEST_P(Native, NamesItsPathAndRefusesShapesThatDontFit) {
  const Tensor x({Dense(2, 2)}, Order::kRows);
  const Tensor out({Dense(2, 2)}, Order::kRows);
  const Tensor longer({Dense(2, 3)}, Order::kRows);
  const plan::Op gemm = fp64_op("gemm");
  EXPECT_EQ(launch(machine(), gemm, {x.operand(), x.operand()}, {out.operand()}),
            "gemm_f64_" + std::string(GetParam().name));
  EXPECT_THROW(launch(machine(), gemm, {x.operand(), longer.operand()}, {out.operand()}), plugin::Failure);
}

KC_TEST_ON_EACH_PATH(Native);

}  // namespace
}  // namespace kernelc::cpu::test
