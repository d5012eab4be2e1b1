// Compiled CUDA C++ on every architecture, against the host.
#include <cfenv>
#include <cmath>
#include <numeric>

#include "tests/ptxsim/kernels/portable.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

using portable::u64;
using testing::ElementsAre;

// NVRTC has one code generator up to sm_90 and another from sm_100 on.
class Ordinary : public testing::TestWithParam<int> {
 protected:
  Device device_{GetParam()};
  Module module_{device_.compile("ordinary.cu")};
};
INSTANTIATE_TEST_SUITE_P(Targets, Ordinary, testing::Values(80, 100));

TEST_P(Ordinary, ArithmeticMatchesTheHostWhateverItsRoundingMode) {
  constexpr size_t kThreads = 1000;
  const auto in = random_bits<u64>(2 * kThreads, 1);
  std::vector<u64> expected(kThreads * portable::kResults);
  for (size_t i = 0; i < kThreads; ++i)
    portable::compute(in[2 * i], in[2 * i + 1], &expected[i * portable::kResults]);
  const Buffer<u64> out(expected.size());
  std::fesetround(FE_UPWARD);
  const CUresult result = module_.launch("arithmetic", {10, 100}, Buffer(in), out);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  check(result);
  const auto actual = out.read();
  for (size_t i = 0; i < actual.size(); ++i)
    ASSERT_EQ(actual[i], expected[i]) << "result " << i % portable::kResults;
}

TEST_P(Ordinary, TheMathLibraryKeepsItsErrorBounds) {
  std::vector<double> in(64);
  for (size_t i = 0; i < in.size(); ++i) in[i] = (i - 31.3) / 7;
  const Buffer<double> out(12 * in.size());
  check(module_.launch("math_library", {1, 64}, Buffer(in), out));
  const auto actual = out.read();
  for (size_t i = 0; i < in.size(); ++i) {
    const double x = in[i];
    const float y = x;
    const double* got = &actual[12 * i];
    for (const double expected : {std::sin(x * 1e9), std::exp(x), std::log(std::abs(x)), std::pow(std::abs(x), 1.7),
                                  1 / std::sqrt(std::abs(x)), std::ldexp(x, -1050), std::fmod(x, 0.3)}) {
      EXPECT_DOUBLE_EQ(*got++, expected) << x;
    }
    for (const float expected :
         {std::cos(y * 1e6F), std::exp(y), std::erf(y), std::tanh(y), std::log2(std::abs(y))}) {
      EXPECT_FLOAT_EQ(*got++, expected) << x;
    }
  }
}

TEST_P(Ordinary, GenericPointersReachEveryStateSpace) {
  const struct {
    char tag = 5;
    int values[6] = {6, 7, 8};
  } table;
  const Buffer<int> out(12);
  check(module_.launch("state_spaces", {1, 2, 8}, table, out));
  EXPECT_THAT(out.read(), ElementsAre(7, 30, 0, 100, 1000, -5, 30, 2, 100, 1000, 7, 10));
}

TEST_P(Ordinary, LanesExchangeValuesAndReconverge) {
  const Buffer<unsigned> out(size_t{9} * 64);
  check(module_.launch("warp_exchange", {1, 64}, out));
  const auto actual = out.read();
  for (size_t thread = 0; thread < 64; ++thread) {
    const unsigned lane = thread % 32;
    EXPECT_THAT(
        std::vector(&actual[9 * thread], &actual[9 * thread] + 9),
        ElementsAre(lane % 8 < 3 ? lane : lane - 3, lane % 16 > 12 ? lane : lane + 3, lane ^ 5, lane / 4 * 4 + 2,
                    0xfU << (lane / 4 * 4), lane < 16 ? 120 : 376, ~0U, 16, lane < 20 ? 0xaaaaa : ~0U));
  }
}

TEST_P(Ordinary, AtomicsAddUpAcrossBlocks) {
  const auto in = random_bits<unsigned char>(size_t{200} * 96, 2);
  std::vector<unsigned> expected(16);
  for (const unsigned char value : in) ++expected[value % 16];
  for_each_schedule([&] {
    const Buffer bins(std::vector<unsigned>(16));
    const Buffer<unsigned> total(1);
    check(module_.launch("histogram", {200, 96}, Buffer(in), bins, Buffer(std::vector<unsigned>(1)), total));
    EXPECT_EQ(bins.read(), expected);
    EXPECT_THAT(total.read(), ElementsAre(in.size()));
  });
}

TEST_P(Ordinary, SpinningThreadsLetOthersRun) {
  const Buffer<unsigned> out(1);
  check(module_.launch("take_turns", {1, 64}, out));
  EXPECT_THAT(out.read(), ElementsAre(48321600));
}

TEST_P(Ordinary, ASeedShufflesTheWarpsReproducibly) {
  const auto order = [&](uint64_t seed) {
    ptxsim_set_seed(seed);
    const Buffer out(std::vector<unsigned>(9));
    check(module_.launch("arrival_order", {1, 256}, out));
    return out.read();
  };
  EXPECT_THAT(order(0), ElementsAre(8, 0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(0));
  EXPECT_NE(order(1), order(2));
}

TEST_P(Ordinary, CountsSectorsConflictsAndInstructions) {
  const Buffer<float> in(1024);
  const Buffer<double> out(32);
  for (const auto& [stride, sectors, conflicts] :
       {std::tuple(1, 4, 0), {2, 8, 1}, {3, 12, 0}, {32, 32, 31}, {-1, 4, 0}, {0, 1, 0}}) {
    ptxsim_reset_counters();
    check(module_.launch("strided", {}, in, out, stride));
    ptxsim_counters counters;
    ASSERT_EQ(ptxsim_read_counters("stride", &counters), 1);
    EXPECT_STREQ(ptxsim_kernel_name(0), "strided");
    EXPECT_EQ(counters.launches, 1);
    EXPECT_EQ(counters.global_load_bytes, 128);
    EXPECT_EQ(counters.global_load_sectors, sectors);
    EXPECT_EQ(counters.global_store_bytes, 256);
    EXPECT_EQ(counters.global_store_sectors, 8);
    EXPECT_EQ(counters.shared_bank_conflicts[PTXSIM_SHARED_STORE], conflicts);
    EXPECT_EQ(counters.shared_wavefronts[PTXSIM_SHARED_LOAD], 1);
    EXPECT_EQ(counters.instructions[PTXSIM_FP64], 2);
    EXPECT_EQ(counters.blocks, 1);
    EXPECT_EQ(counters.busiest_block_instructions,
              std::reduce(std::begin(counters.instructions), std::end(counters.instructions)));
  }
}

}  // namespace
}  // namespace kernelc::ptxsim
