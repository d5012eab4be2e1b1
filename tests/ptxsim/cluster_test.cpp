// Clusters: multicast, arrivals in another block, and the faults that they make possible.
#include "tests/ptxsim/kernels/planted.hpp"
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

class Clusters : public testing::Test {
 protected:
  static constexpr int kRounds = 3;
  static constexpr size_t kBytes = size_t{512} * kRounds;

  CUresult run(Planted planted, unsigned blocks = 4) const {
    return module_.launch("share", {blocks}, in_, out_, int{kRounds}, planted);
  }

  Device device_{90};
  Module module_{device_.compile("cluster.cu")};
  Buffer<uint8_t> in_{random_bits<uint8_t>(kBytes, 1)};
  Buffer<uint8_t> out_{4 * kBytes};
};

TEST_F(Clusters, AMulticastReachesBothBlocksAndIsReadOnce) {
  const std::vector<uint8_t> sent = in_.read();
  std::vector<uint8_t> expected;
  for (int block = 0; block < 4; ++block) expected.insert(expected.end(), sent.begin(), sent.end());
  for_each_schedule([&] {
    ptxsim_reset_counters();
    check(cuMemsetD8(out_.address(), 0, 4 * kBytes));
    check(run(Planted::kNothing));
    EXPECT_EQ(out_.read(), expected);
    ptxsim_counters counters;
    ptxsim_read_counters("share", &counters);
    EXPECT_EQ(counters.global_load_bytes, 2 * kBytes);
  });
}

TEST_F(Clusters, FaultsAreReported) {
  expect_fault(run(Planted::kNoWaitForEmpty), CUDA_ERROR_LAUNCH_FAILED, {"of the cluster has exited"});
  expect_fault(run(Planted::kNoBarrierAfterInit), CUDA_ERROR_ILLEGAL_INSTRUCTION, {"not initialised yet"});
  expect_fault(run(Planted::kNothing, 3), CUDA_ERROR_INVALID_VALUE, {"clusters of 2 blocks"});
  for_each_schedule(
      [&] { expect_fault(run(Planted::kEarlyRelease), CUDA_ERROR_LAUNCH_FAILED, {"race on shared memory"}); });
}

}  // namespace
}  // namespace kernelc::ptxsim
