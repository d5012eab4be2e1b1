// tcgen05 on a pair of blocks: right results under every schedule, and each planted fault reported.
#include "tests/ptxsim/formats.hpp"
#include "tests/ptxsim/kernels/planted.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

using enum Planted;

class Pairs : public testing::Test {
 protected:
  static constexpr int kTiles = 2, kSteps = 3;
  static constexpr size_t kRows = size_t{256} * kTiles, kColumns = 32, kDepth = size_t{128} * kSteps;

  CUresult run(Planted planted) const {
    return module_.launch(
        "pair_product", {2, 192},
        tensor_map(a_.address(), 1, {kDepth, kRows}, kDepth, {128, 128}, CU_TENSOR_MAP_SWIZZLE_128B),
        tensor_map(b_.address(), 1, {kDepth, kColumns}, kDepth, {128, 16}, CU_TENSOR_MAP_SWIZZLE_128B), c_,
        int{kTiles}, int{kSteps}, planted);
  }

  void expect_reported(Planted planted, const std::string& pattern) const {
    for_each_schedule([&] {
      EXPECT_NE(run(planted), CUDA_SUCCESS) << "fault " << static_cast<int>(planted);
      EXPECT_THAT(ptxsim_last_report(), testing::ContainsRegex(pattern)) << "fault " << static_cast<int>(planted);
      ptxsim_clear_report();
    });
  }

  Device device_{100};
  Module module_{device_.compile("pair.cu")};
  std::vector<float> a_values_ = small_numbers(kRows * kDepth, 1, 18),
                     b_values_ = small_numbers(kColumns * kDepth, 2, 17);
  Buffer<uint8_t> a_{kS8.encode(a_values_)}, b_{kS8.encode(b_values_)};
  Buffer<uint32_t> c_{kRows * kColumns};
};

TEST_F(Pairs, GiveTheRightProductAndLoadBOnce) {
  const auto expected = exact_product(kS8, a_values_, b_values_, kDepth);
  for_each_schedule([&] {
    ptxsim_reset_counters();
    check(cuMemsetD8(c_.address(), 1, 4 * expected.size()));
    check(run(kNothing));
    EXPECT_EQ(c_.read(), expected);
    ptxsim_counters counters;
    ptxsim_read_counters("pair_product", &counters);
    EXPECT_EQ(counters.global_load_bytes, (kRows + kTiles * kColumns) * kDepth);
    EXPECT_EQ(counters.tensor_multiply_adds, kRows * kColumns * kDepth);
  });
}

TEST_F(Pairs, ReportFaultsOfThePipeline) {
  expect_reported(kLoadForOneBlock, "mbarrier must be in the block that it writes");
  expect_reported(kTooFewBytes, "race on shared memory|deadlock");
  expect_reported(kEarlyRelease, "this write is not ordered after the read by an asynchronous.*tcgen05.mma");
  expect_reported(kNoMulticast, "deadlock");
  expect_reported(kNoWaitForLoad, "race on tensor memory.*tcgen05.ld.*tcgen05.mma");
  expect_reported(kNarrowProduct, "invalid or unsimulated N");
}

TEST_F(Pairs, ReportFaultsAtTheStartAndTheEnd) {
  expect_reported(kNoBarrierAfterInit, "before this warp can know that the peer block has started");
  expect_reported(kNoWaitForCommit, "exits without waiting for another block's access.*tcgen05.commit");
  expect_reported(kOtherWarpFrees, "by the same warp");
  expect_reported(kNoDealloc, "deadlock.*dealloc|without freeing its tensor memory");
  expect_reported(kFreeBeforeBarrier, "deadlock.*barrier.cluster|race on tensor memory.*dealloc");
}

TEST_F(Pairs, NeedEvenClustersAndOneGroupInAKernel) {
  expect_fault(module_.launch("pair_without_cluster", {2}), CUDA_ERROR_INVALID_CLUSTER_SIZE, {"an even size"});
  expect_fault(module_.launch("both_groups", {2}), CUDA_ERROR_INVALID_PTX, {"the same cta_group"});
}

}  // namespace
}  // namespace kernelc::ptxsim
