// The residue ops, entry by entry against the plain model, and their fallback against exact sums.
#include "tests/cpu/harness.hpp"
#include "tests/support/model_gemm.hpp"

namespace kernelc::cpu::test {
namespace {

using numerics::Contract;
using numerics::Scheme;
using numerics::Units;

Scheme int8(Contract contract, int bits = 0) { return numerics::make_scheme(Units::kInt8, 30, contract, bits); }

std::vector<Scheme> all_schemes() {
  return {int8(Contract::kStandard),
          int8(Contract::kExact),
          int8(Contract::kBits, 8),
          int8(Contract::kBits, 64),
          numerics::make_scheme(Units::kFp8, 24, Contract::kStandard, 0),
          numerics::make_scheme(Units::kFp8, 24, Contract::kExact, 0),
          numerics::make_scheme(Units::kFp8, 14, Contract::kBits, 40)};
}

numerics::RowSummary plain_summary(const Dense& x, int64_t i) {
  numerics::RowSummary row;
  for (int64_t t = 0; t < x.columns; ++t) row.add(x(i, t), t < numerics::kHeadTerms);
  return row;
}

bool meets_contract(const Scheme& scheme, double product, const Dense& a, int64_t i, const Dense& b, int64_t j) {
  if (scheme.contract == Contract::kStandard) return is_close(product, a, i, b, j);
  const auto step = [&](const Dense& x, int64_t row) {
    return scheme.contract == Contract::kExact ? numerics::kLeastExponent : plain_summary(x, row).top - scheme.bits;
  };
  return numerics::bits_of(product) == numerics::bits_of(exact_dot(a, i, b, j, step(a, i), step(b, j)));
}

void expect_contract(const Scheme& scheme, const Problem& problem, const Outcome& outcome) {
  for (size_t n = 0; n < problem.a.size(); ++n) {
    const Dense& out = outcome.out[n];
    for (int64_t i = 0; i < out.rows; ++i) {
      for (int64_t j = 0; j < out.columns; ++j) {
        ASSERT_TRUE(meets_contract(scheme, out(i, j), problem.a[n], i, problem.b[n], j))
            << "batch " << n << ", row " << i << ", column " << j << ": " << out(i, j);
      }
    }
  }
}

class ResidueOps : public OnEachPath {
 protected:
  // The same moduli, verdicts and bits as the model; then the contract. Returns the share rejected.
  static double check(const Scheme& scheme, const Problem& problem) {
    SCOPED_TRACE(::testing::Message() << "digits to " << scheme.digit_limit << ", contract "
                                      << static_cast<int>(scheme.contract) << ", bits " << scheme.bits);
    const auto model = kernelc::testing::ModelGemm(scheme, problem.a[0], problem.b[0]).run();
    const Outcome outcome = run_residues(machine(), scheme, problem);
    Dense expected(problem.a[0].rows, problem.b[0].rows);
    uint64_t rejected = 0;
    for (size_t e = 0; e < model.entries.size(); ++e) {
      expected.values[e] = model.entries[e].accepted ? model.entries[e].product : kUnwritten;
      rejected += model.entries[e].accepted ? 0 : 1;
    }
    EXPECT_TRUE(same_bits(outcome.before_fallback, {expected}));
    EXPECT_EQ(outcome.counters[KC_COUNTER_MODULI], model.choice.count);
    EXPECT_EQ(outcome.counters[KC_COUNTER_PRODUCTS], numerics::products_taken(scheme, model.choice));
    EXPECT_EQ(outcome.counters[KC_COUNTER_ENTRIES], model.entries.size());
    EXPECT_EQ(outcome.counters[KC_COUNTER_REJECTED], rejected);
    expect_contract(scheme, problem, outcome);
    return model.rejected_share();
  }

  static void check_all(const Problem& problem) {
    for (const Scheme& scheme : all_schemes()) check(scheme, problem);
  }

  // Each entry has an exponent of its own, from -range to range.
  Dense wild(int64_t rows, int64_t columns, int range) {
    return RandomMatrices::filled(rows, columns,
                                  [&] { return std::ldexp(random_.normal(), random_.integer(-range, range)); });
  }

  RandomMatrices random_{2};
};

TEST_P(ResidueOps, MatchTheModelOnNormalData) {
  const Problem problem{{random_.normal(19, 301)}, {random_.normal(53, 301)}};
  check_all(problem);
  EXPECT_EQ(check(int8(Contract::kStandard), problem), 0);
}

TEST_P(ResidueOps, MatchTheModelOnHeavyTails) {
  for (const double phi : {2.0, 6.0, 12.0}) {
    check_all({{random_.spread(14, 70, phi)}, {random_.spread(27, 70, phi)}});
  }
}

TEST_P(ResidueOps, MatchTheModelOnSparseData) {
  check_all({{random_.sparse(22, 150, 0.04, 9)}, {random_.sparse(50, 150, 0.04, 9)}});
}

TEST_P(ResidueOps, RoundTiesToEvenAtEveryMagnitude) {
  // Each result is 2^53 + a small integer, so half are ties; the last term may break the tie from far below.
  for (const int depth : {0, 10, 30, 45}) {
    Dense a(9, 3);
    Dense b(50, 3);
    for (int64_t i = 0; i < a.rows; ++i) {
      a(i, 0) = 0x1p26;
      a(i, 1) = random_.integer(-3, 3);
      a(i, 2) = std::ldexp(random_.integer(-1, 1), -depth);
    }
    for (int64_t j = 0; j < b.rows; ++j) {
      b(j, 0) = j % 2 == 0 ? 0x1p27 : -0x1p27;
      b(j, 1) = random_.integer(-9, 9);
      b(j, 2) = std::ldexp(random_.integer(-1, 1), -depth);
    }
    check_all({{a}, {b}});
  }
}

TEST_P(ResidueOps, CoverTheWholeRangeOfDoubles) {
  Problem problem{{random_.normal(12, 40)}, {random_.normal(12, 40)}};
  constexpr int kExponents[] = {-1070, -1040, -1022, -540, -520, -511, 0, 1, 490, 500, 505, 508};
  for (int64_t i = 0; i < 12; ++i) {
    for (int64_t t = 0; t < 40; ++t) {
      problem.a[0](i, t) = std::ldexp(problem.a[0](i, t), kExponents[i]);
      problem.b[0](i, t) = std::ldexp(problem.b[0](i, t), kExponents[i]);
    }
  }
  check_all(problem);
  for (int64_t t = 0; t < 40; ++t) problem.a[0](6, t) *= 0x1p1021;
  check(int8(Contract::kExact), problem);
}

TEST_P(ResidueOps, FallBackForInfinitiesAndNan) {
  Problem problem{{random_.sparse(13, 90, 0.7, 0)}, {random_.sparse(26, 90, 0.7, 0)}};
  problem.a[0](1, 5) = INFINITY;
  problem.a[0](12, 89) = NAN;
  problem.b[0](25, 0) = -INFINITY;
  problem.b[0](3, 5) = 0;
  check_all(problem);
}

TEST_P(ResidueOps, FallBackForFewEntriesAndForMany) {
  Problem few{{random_.normal(100, 60)}, {random_.normal(101, 60)}};
  // Where one row's huge entry meets a zero, the result is made of entries that were rounded away.
  few.a[0](97, 0) = 0x1p200;
  few.b[0](98, 0) = few.b[0](5, 0) = 0;
  Problem many{{wild(100, 270, 200)}, {wild(27, 270, 200)}};
  for (const Order order : {Order::kRows, Order::kColumns}) {
    few.orders = many.orders = {order, order, order};
    for (const Contract contract : {Contract::kStandard, Contract::kExact}) {
      const double share = check(int8(contract), few);
      EXPECT_GT(share, 0);
      EXPECT_LT(share, 0.02);
      EXPECT_GT(check(int8(contract), many), 0.3);
    }
  }
}

TEST_P(ResidueOps, TakeEveryOrderAndTinyShapes) {
  Problem problem{{random_.spread(51, 37, 1)}, {random_.spread(50, 37, 1)}};
  for (int i = 0; i < 3; ++i) {
    problem.orders = {kOrders[i], kOrders[(i + 2) % 3], kOrders[i]};
    check(int8(Contract::kStandard), problem);
  }
  check_all({{random_.normal(1, 1)}, {random_.normal(1, 1)}});
  check_all({{Dense(3, 0)}, {Dense(5, 0)}});
  check_all({{Dense(3, 9)}, {Dense(0, 9)}});
  check_all({{Dense(3, 9)}, {random_.normal(5, 9)}});
  check(int8(Contract::kStandard), {{random_.normal(2, 3)}, {random_.normal(3100, 3)}});
}

TEST_P(ResidueOps, KeepTheGuardsSumsWholeAcrossCacheBlocks) {
  check(int8(Contract::kStandard), {{random_.spread(67, 2100, 5)}, {random_.spread(3, 2100, 5)}});
}

TEST_P(ResidueOps, AddUpRunsOfTerms) {
  for (const Problem& whole : {Problem{{random_.normal(7, 700)}, {random_.normal(9, 700)}},
                               Problem{{random_.sparse(7, 700, 0.02, 9)}, {random_.sparse(9, 700, 0.02, 9)}}}) {
    Problem runs = whole;
    runs.run_k = 256;
    for (const Scheme& scheme : all_schemes()) {
      const Outcome outcome = run_residues(machine(), scheme, runs);
      expect_contract(scheme, runs, outcome);
      EXPECT_EQ(outcome.counters, run_residues(machine(), scheme, whole).counters);
    }
  }
}

TEST_P(ResidueOps, SumMoreTermsThanAnInt32Holds) {
  constexpr int64_t kTerms = (1 << 17) + 5000;
  // Constant rows give the same digit in every term, so nothing cancels.
  const Dense a = RandomMatrices::filled(1, kTerms, [] { return -0.1; });
  Dense b = RandomMatrices::filled(1, kTerms, [] { return 0.7; });
  b(0, 0) = 0x1.fffffffffffffp-90;
  const Problem problem{{a}, {b}};
  EXPECT_EQ(check(int8(Contract::kStandard), problem), 0);
}

TEST_P(ResidueOps, TakeBatches) {
  Problem problem;
  for (int n = 0; n < 5; ++n) {
    problem.a.push_back(n == 2 ? wild(11, 21, 200) : random_.normal(11, 21));
    problem.b.push_back(n == 2 ? wild(49, 21, 200) : random_.normal(49, 21));
  }
  for (const Scheme& scheme : all_schemes())
    expect_contract(scheme, problem, run_residues(machine(), scheme, problem));
}

TEST_P(ResidueOps, ApplyTheEpilogueOnceEvenInPlace) {
  Problem problem{{wild(20, 30, 90)}, {wild(60, 30, 90)}};
  for (const Contract contract : {Contract::kStandard, Contract::kExact}) {
    const Outcome plain = run_residues(machine(), int8(contract), problem);
    ASSERT_GT(plain.counters[KC_COUNTER_REJECTED], 0);
    ASSERT_LT(plain.counters[KC_COUNTER_REJECTED], plain.counters[KC_COUNTER_ENTRIES]);
    Problem full{problem.a, problem.b, {wild(20, 60, 170)}, 0.3, -1.7};
    Dense expected = plain.out[0];
    for (int64_t e = 0; e < std::ssize(expected.values); ++e) {
      expected.values[e] = full.finish(expected.values[e], 0, e / 60, e % 60);
    }
    for (const bool in_place : {false, true}) {
      full.in_place = in_place;
      EXPECT_TRUE(same_bits(run_residues(machine(), int8(contract), full).out, {expected}));
    }
  }
}

TEST_P(ResidueOps, GiveTheSameBitsAtEveryThreadCount) {
  const Problem problem{{random_.spread(130, 64, 14)}, {random_.spread(140, 64, 14)}};
  const Outcome alone = run_residues(machine(1), int8(Contract::kStandard), problem);
  ASSERT_GT(alone.counters[KC_COUNTER_REJECTED], 0);
  for (const int threads : {2, 7, 500}) {
    EXPECT_TRUE(same_bits(run_residues(machine(threads), int8(Contract::kStandard), problem).out, alone.out));
  }
}

TEST_P(ResidueOps, SummariseWithTightBounds) {
  Dense a = random_.sparse(60, 777, 0.6, 3);
  for (int64_t t = 0; t < a.columns; ++t) {
    a(0, t) = 0;
    a(1, t) *= 0x1p-1060;
    a(2, t) = std::ldexp(1, random_.integer(-1074, 1023));
    a(3, t) = random_.integer(-99, 99) * 48;
  }
  a(4, 700) = INFINITY;
  const Outcome outcome = run_residues(machine(), int8(Contract::kBits, 8), {{a}, {Dense(1, 777)}});
  for (int64_t i = 0; i < a.rows; ++i) {
    const numerics::RowSummary& found = outcome.summaries[i];
    const auto facts = [](const numerics::RowSummary& row) {
      return std::tuple(row.top, row.smallest, row.lowest_bit, row.nonzeros, row.non_finite);
    };
    ASSERT_EQ(facts(found), facts(plain_summary(a, i))) << "row " << i;
    std::array<double, 3> sums{};
    for (int64_t t = 0; t < a.columns; ++t) {
      const double size = std::isfinite(a(i, t)) ? std::ldexp(std::abs(a(i, t)), 30 - found.top) : 0;
      sums = {sums[0] + size, sums[1] + (t < numerics::kHeadTerms ? size : 0), sums[2] + size * size * 0x1p-30};
    }
    const std::array bounds{found.sum, found.head_sum, found.sum_of_squares};
    for (int which = 0; which < 3; ++which) {
      EXPECT_GE(bounds[which], sums[which]) << "row " << i;
      EXPECT_LE(bounds[which], sums[which] + 16) << "row " << i;
    }
  }
}

KC_TEST_ON_EACH_PATH(ResidueOps);

}  // namespace
}  // namespace kernelc::cpu::test
