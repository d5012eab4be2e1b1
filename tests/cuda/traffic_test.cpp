// The passes around the residue product move little more than they must, by the simulator's count of sectors.
#include "numerics/ozaki/row_summary.hpp"
#include "numerics/ozaki/scheme.hpp"
#include "tests/cuda/kernel_fixture.hpp"

namespace kernelc::testing {
namespace {

constexpr double kAllowed = 1.1;

double moved_bytes(const char* kernel) {
  constexpr int kSectorBytes = 32;
  ptxsim_counters counters{};
  KC_DRIVER(ptxsim_read_counters)(kernel, &counters);
  return static_cast<double>(counters.global_load_sectors + counters.global_store_sectors) * kSectorBytes;
}

void expect_near_the_least(const char* pass, double moved, double least) {
  ::testing::Test::RecordProperty(pass, std::to_string(moved / least));
  EXPECT_GE(moved, least) << pass;
  EXPECT_LE(moved, kAllowed * least) << pass;
}

// The units, and whether a, b and the result are transposed. Untransposed, a's terms are contiguous and b's are
// not.
class Traffic : public Kernels, public ::testing::WithParamInterface<std::tuple<std::string, bool>> {
 protected:
  void SetUp() override {
    if (!is_simulated()) GTEST_SKIP() << "it reads the simulator's counters";
  }

  static const std::string& units() { return std::get<0>(GetParam()); }

  GemmCase oriented(int64_t m, int64_t n, int64_t k) {
    GemmCase gemm = normal(units(), "standard", m, n, k);
    if (std::get<1>(GetParam())) gemm.layouts = {kTransposed, kTransposed, kTransposed};
    return gemm;
  }
};

// Only a is large, so that each orientation is judged alone.
TEST_P(Traffic, OfSummarizeAndSplit) {
  constexpr int64_t kRows = 256;
  constexpr int64_t kTerms = 2048;
  const GemmOutcome outcome = run(oriented(kRows, 16, kTerms));
  const int exact_bits = architecture() == "sm_90" ? 14 : 24;
  const numerics::Scheme scheme =
      numerics::make_scheme(units() == "int8" ? numerics::Units::kInt8 : numerics::Units::kFp8, exact_bits,
                            numerics::Contract::kStandard, 0);
  const double entries = (kRows + 16) * kTerms;
  expect_near_the_least("summarize", moved_bytes("summarize_rows") + moved_bytes("merge_summaries"),
                        entries * sizeof(double));
  // A byte for each product, and for the guard's over the head of each row.
  const double digit_bytes =
      numerics::products_before(scheme, outcome.moduli) + double{numerics::kHeadTerms} / kTerms;
  expect_near_the_least("split", moved_bytes("split_rows"), entries * (sizeof(double) + digit_bytes));
}

TEST_P(Traffic, OfReconstructAndTheProductsStores) {
  constexpr int64_t kSide = 192;
  GemmCase gemm = oriented(kSide, kSide, 128);
  for (const double beta : {0, 2}) {
    gemm.beta = beta;
    gemm.c = random_.normal(kSide, kSide);
    reset_counters();
    const GemmOutcome outcome = run_and_check(gemm);
    ASSERT_EQ(outcome.fallback_fraction, 0);
    // Each modulus has a slot, and so has the guard's product of magnitudes.
    const double residue_bytes = (outcome.moduli + 1) * (units() == "int8" ? 1 : 2);
    const double result_bytes = beta == 0 ? 8 : 16;
    expect_near_the_least("reconstruct", moved_bytes("reconstruct_entries"),
                          kSide * kSide * (residue_bytes + result_bytes));
    const ptxsim_counters product = counters_of("residue_product");
    EXPECT_EQ(product.global_store_sectors * 32, product.global_store_bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(BothOrientations, Traffic,
                         ::testing::Combine(::testing::Values("int8", "fp8"), ::testing::Bool()));

}  // namespace
}  // namespace kernelc::testing
