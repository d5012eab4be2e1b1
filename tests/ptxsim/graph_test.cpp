// Capture and replay, and what a capture forbids.
#include <thread>

#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

using testing::ElementsAre;

class Graphs : public testing::Test {
 protected:
  Graphs() { check(cuStreamCreate(&stream_, CU_STREAM_DEFAULT)); }
  ~Graphs() override { cuStreamDestroy(stream_); }

  CUresult add(uint32_t amount) {
    CUdeviceptr address = total_.address();
    std::array<void*, 2> arguments{&address, &amount};
    return cuLaunchKernel(module_.function("add"), 1, 1, 1, 1, 1, 1, 0, stream_, arguments.data(), nullptr);
  }

  Device device_{80};
  Module module_{R"(.version 8.8
    .target sm_80
    .address_size 64
    .entry add(.param .u64 total, .param .u32 amount) {
      .reg .u64 %to;
      .reg .u32 %more;
      ld.param.u64 %to, [total];
      ld.param.u32 %more, [amount];
      red.global.add.u32 [%to], %more;
    })"};
  Buffer<uint32_t> total_{std::vector<uint32_t>{1}};
  CUstream stream_ = nullptr;
  CUgraph graph_ = nullptr;
};

TEST_F(Graphs, CapturedWorkRunsOnlyWhenItIsReplayedAndKeepsItsParameters) {
  check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  check(add(10));
  check(add(100));
  check(cuStreamEndCapture(stream_, &graph_));
  EXPECT_THAT(total_.read(), ElementsAre(1));
  CUgraphExec instantiated = nullptr;
  check(cuGraphInstantiate(&instantiated, graph_, 0));
  check(cuGraphDestroy(graph_));
  for (int replay = 0; replay < 2; ++replay) check(cuGraphLaunch(instantiated, stream_));
  EXPECT_THAT(total_.read(), ElementsAre(221));
  check(cuGraphExecDestroy(instantiated));
}

TEST_F(Graphs, WaitingAndAllocatingEndACapture) {
  CUdeviceptr memory = 0;
  uint32_t word = 0;
  const std::vector<std::pair<std::function<CUresult()>, CUresult>> forbidden{
      {[&] { return cuStreamSynchronize(stream_); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {cuCtxSynchronize, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemAlloc(&memory, 8); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemFree(total_.address()); }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED},
      {[&] { return cuMemcpyDtoH(&word, total_.address(), sizeof word); }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT}};
  for (const auto& [call, result] : forbidden) {
    check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    expect_fault(call(), result, {"while a stream is being captured"});
    EXPECT_EQ(add(1), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(cuStreamEndCapture(stream_, &graph_), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_EQ(graph_, nullptr);
  }
  check(add(1));
  EXPECT_THAT(total_.read(), ElementsAre(2));
}

TEST_F(Graphs, ACaptureThatIsLocalToAThreadLetsOthersAllocate) {
  check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  std::thread([] {
    const Device device(80);
    const Buffer<char> buffer(8);
  }).join();
  EXPECT_EQ(cuStreamEndCapture(stream_, &graph_), CUDA_SUCCESS);
  check(cuGraphDestroy(graph_));
}

TEST_F(Graphs, NodesThatCouldRunAtOnceAreRefused) {
  check(cuGraphCreate(&graph_, 0));
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  const CUDA_MEMSET_NODE_PARAMS fill{.dst = total_.address(), .elementSize = 4, .width = 1, .height = 1};
  CUgraphNode node = nullptr;
  check(cuGraphAddMemsetNode(&node, graph_, nullptr, 0, &fill, context));
  expect_fault(cuGraphAddMemsetNode(&node, graph_, nullptr, 0, &fill, context), CUDA_ERROR_NOT_SUPPORTED,
               {"chain"});
  check(cuGraphDestroy(graph_));
}

}  // namespace
}  // namespace kernelc::ptxsim
