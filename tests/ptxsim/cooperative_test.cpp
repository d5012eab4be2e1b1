// Cooperative launches, whose blocks may wait for each other.
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

class Cooperative : public testing::Test {
 protected:
  CUresult launch(unsigned blocks, int planted, CUstream stream = nullptr) const {
    CUdeviceptr data = data_.address();
    std::array<void*, 2> arguments{&data, &planted};
    CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
    attribute.value.cooperative = 1;
    const CUlaunchConfig config{blocks, 1, 1, kThreads, 1, 1, kSharedBytes, stream, &attribute, 1};
    check(cuMemsetD32Async(data, 0, kWords, stream));
    return cuLaunchKernelEx(&config, module_.function("adds_neighbours"), arguments.data(), nullptr);
  }

  unsigned most_blocks() const {
    int each = 0;
    int multiprocessors = 0;
    CUdevice device = 0;
    check(cuCtxGetDevice(&device));
    check(cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    check(cuOccupancyMaxActiveBlocksPerMultiprocessor(&each, module_.function("adds_neighbours"), kThreads,
                                                      kSharedBytes));
    return each * multiprocessors;
  }

  void expect_sums(unsigned blocks) const {
    const std::vector<int> data = data_.read();
    for (unsigned i = 0; i < blocks; ++i)
      EXPECT_EQ(data[1 + i], i + 3 * ((i + 1) % blocks) + 3 * ((i + 2) % blocks) + (i + 3) % blocks);
  }

  static constexpr unsigned kThreads = 64;
  static constexpr unsigned kSharedBytes = 40 << 10;
  static constexpr size_t kWords = 1024;
  Device device_{90};
  Module module_{device_.compile("cooperative.cu")};
  Buffer<int> data_{kWords};
};

TEST_F(Cooperative, BlocksWaitForLaterOnes) {
  for_each_schedule([&] {
    check(launch(most_blocks(), 0));
    expect_sums(most_blocks());
  });
}

TEST_F(Cooperative, AllBlocksMustFitAtOnce) {
  expect_fault(launch(most_blocks() + 1, 0), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, {"cooperating blocks"});
}

TEST_F(Cooperative, ABarrierWithoutItsFenceIsARace) {
  for_each_schedule([&] { expect_fault(launch(4, 1), CUDA_ERROR_LAUNCH_FAILED, {"race on global memory"}); });
}

TEST_F(Cooperative, ABarrierThatABlockMissesIsADeadlock) {
  expect_fault(launch(4, 2), CUDA_ERROR_LAUNCH_TIMEOUT, {"deadlock", "cooperative.cu:"});
}

TEST_F(Cooperative, CanBeCaptured) {
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec instantiated = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(launch(7, 0, stream));
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiate(&instantiated, graph, 0));
  for (int replay = 0; replay < 2; ++replay) {
    check(cuGraphLaunch(instantiated, stream));
    expect_sums(7);
  }
  check(cuGraphExecDestroy(instantiated));
  check(cuGraphDestroy(graph));
  check(cuStreamDestroy(stream));
}

}  // namespace
}  // namespace kernelc::ptxsim
