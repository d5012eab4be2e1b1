// An instance beside a framework that holds most of a simulated GPU's memory, and captures calls in graphs. The
// simulator ends a capture at any wait or allocation.
#include <cuda.h>

#include <array>
#include <functional>
#include <kernelc/compiler.hpp>

#include "tests/runtime/support.hpp"

namespace kernelc::testing {
namespace {

using ::testing::Each;

// Four tiles of rows, so that a product can make do with less memory.
constexpr int64_t kRows = 512;
constexpr int64_t kSide = 4;
constexpr size_t kMatrixBytes = kRows * kSide * sizeof(double);

constexpr char kSumOfRows[] = R"(
!m = tensor<?x?xf64>
func.func @f(%a: !m, %n: index) -> !m {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%u = %a) -> (!m) {
    %at = arith.andi %i, %c1 : index
    %row = tensor.extract_slice %a[%at, 0] [1, 2] [1, 1] : !m to tensor<1x2xf64>
    %rows = kc.broadcast %row, %a : (tensor<1x2xf64>, !m) -> !m
    %next = arith.addf %u, %rows : !m
    scf.yield %next : !m
  }
  return %sum : !m
})";

class BesideAFramework : public ::testing::Test {
 protected:
  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_EQ(cuDevicePrimaryCtxRetain(&context, device_.location().device_id), CUDA_SUCCESS);
    ASSERT_EQ(cuCtxPushCurrent(context), CUDA_SUCCESS);
    ASSERT_EQ(cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    const std::vector ones(kRows * kSide, 1.0);
    device_.upload(ones_.get(), ones.data(), kMatrixBytes);
    device_.synchronize();
  }

  void TearDown() override {
    cuStreamDestroy(stream_);
    cuCtxPopCurrent(nullptr);
    cuDevicePrimaryCtxRelease(device_.location().device_id);
  }

  Function load(const std::string& source) {
    return {compile(context_, {source, "model.ir", {device_.architecture()}}), device_};
  }
  Function product() { return load(update_source("fp64 = \"int8\"", false)); }

  kc_value matrix(const std::shared_ptr<void>& memory) {
    return tensor_value({memory.get(), device_.location(), 2, {kDLFloat, 64, 1}, shape_.data()});
  }
  kc_value weights() {
    return tensor_value({ones_.get(), device_.location(), 2, {kDLFloat, 64, 1}, square_shape_.data()}, "b");
  }
  std::vector<kc_value> operands() { return {matrix(ones_), weights(), matrix(ones_)}; }

  std::shared_ptr<void> take_all_but(size_t bytes) const {
    size_t free = 0;
    size_t total = 0;
    EXPECT_EQ(cuMemGetInfo(&free, &total), CUDA_SUCCESS);
    return device_.allocate(free - bytes);
  }

  // It leaves zeros behind.
  std::vector<double> take_result() {
    std::vector<double> result(shape_[0] * shape_[1]);
    const size_t bytes = result.size() * sizeof(double);
    device_.synchronize(stream_);
    device_.download(result.data(), out_.get(), bytes);
    const std::vector zeros(result.size(), 0.0);
    device_.upload(out_.get(), zeros.data(), bytes);
    device_.synchronize();
    return result;
  }

  void capture_and_replay(const std::function<void()>& launch, const std::function<void()>& between = [] {}) {
    CUgraph graph = nullptr;
    CUgraphExec replayable = nullptr;
    ASSERT_EQ(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    launch();
    ASSERT_EQ(cuStreamEndCapture(stream_, &graph), CUDA_SUCCESS);
    ASSERT_EQ(cuGraphInstantiate(&replayable, graph, 0), CUDA_SUCCESS);
    between();
    ASSERT_EQ(cuGraphLaunch(replayable, stream_), CUDA_SUCCESS);
    device_.synchronize(stream_);
    cuGraphExecDestroy(replayable);
    cuGraphDestroy(graph);
  }

  Context context_;
  Device device_{context_, "sim:sm_90"};
  std::array<int64_t, 2> shape_{kRows, kSide};
  std::array<int64_t, 2> square_shape_{kSide, kSide};
  std::shared_ptr<void> ones_ = device_.allocate(kMatrixBytes);
  std::shared_ptr<void> out_ = device_.allocate(kMatrixBytes);
  CUstream stream_ = nullptr;
};

TEST_F(BesideAFramework, ALentWorkspaceIsNotLimitedByFreeMemory) {
  const Function function = product();
  const size_t bytes = Instance(function).workspace_size(operands());
  const std::shared_ptr<void> lent = device_.allocate(bytes);
  Instance instance(function);
  const std::shared_ptr<void> cached = take_all_but(1024);
  EXPECT_EQ(instance.workspace_size(operands()), bytes);
  instance.launch(operands(), std::array{matrix(out_)}, stream_, lent.get(), bytes);
  EXPECT_THAT(take_result(), Each(kSide + 1));

  // What would be derived from it is not lent, and has no room.
  instance.bind(weights());
  const std::array others{matrix(ones_), matrix(ones_)};
  ASSERT_LE(instance.workspace_size(others), bytes);
  instance.launch(others, std::array{matrix(out_)}, stream_, lent.get(), bytes);
  EXPECT_THAT(take_result(), Each(kSide + 1));
}

TEST_F(BesideAFramework, AnInstancesOwnWorkspaceGrowsOnceMemoryIsFreeAgain) {
  Instance instance(product());
  const size_t bytes = instance.workspace_size(operands());
  const std::string whole = "\"workspace_bytes\": " + std::to_string(bytes);
  const auto report_of_call = [&] {
    instance.launch(operands(), std::array{matrix(out_)}, stream_);
    EXPECT_THAT(take_result(), Each(kSide + 1));
    return instance.report();
  };
  std::shared_ptr<void> cached = take_all_but(1024);
  EXPECT_THAT(refusal(KC_ERROR_OUT_OF_MEMORY, report_of_call), HasSubstr("needs a workspace"));
  cached.reset();
  cached = take_all_but(bytes);
  EXPECT_THAT(report_of_call(), Not(HasSubstr(whole)));
  cached.reset();
  EXPECT_THAT(report_of_call(), HasSubstr(whole));
}

TEST_F(BesideAFramework, AWarmedUpCallIsCapturedOnAnotherStreamInAnotherWorkspace) {
  shape_[0] = 9;
  Instance instance(product());
  instance.bind(weights());
  const std::array arguments{matrix(ones_), matrix(ones_)};
  const size_t bytes = instance.workspace_size(arguments);
  const std::array lent{device_.allocate(bytes), device_.allocate(bytes)};
  for (int call = 0; call < 3; ++call)
    instance.launch(arguments, std::array{matrix(out_)}, nullptr, lent[0].get(), bytes);
  EXPECT_THAT(take_result(), Each(kSide + 1));
  capture_and_replay([&] { instance.launch(arguments, std::array{matrix(out_)}, stream_, lent[1].get(), bytes); });
  EXPECT_THAT(take_result(), Each(kSide + 1));
}

TEST_F(BesideAFramework, AGraphOutlivesALargerCallAndAnUnbinding) {
  shape_[0] = 9;
  Instance instance(product());
  instance.bind(weights());
  const std::array arguments{matrix(ones_), matrix(ones_)};
  instance.prepare(arguments, stream_);
  const auto outgrow = [&] {
    instance.unbind("b");
    shape_[0] = kRows;
    instance.launch(operands(), std::array{matrix(out_)}, stream_);
    EXPECT_THAT(take_result(), Each(kSide + 1));
    shape_[0] = 9;
  };
  capture_and_replay([&] { instance.launch(arguments, std::array{matrix(out_)}, stream_); }, outgrow);
  EXPECT_THAT(take_result(), Each(kSide + 1));
}

TEST_F(BesideAFramework, ALongLoopThatUsesItsIndexIsCapturedWhole) {
  shape_ = {2, 2};
  int64_t count = 4301;
  Instance instance(load(kSumOfRows));
  std::array arguments{matrix(ones_), tensor_value({&count, {kDLCPU, 0}, 0, {kDLInt, 64, 1}})};
  arguments[1].kind = KC_VALUE_SCALAR;
  instance.prepare(arguments, stream_);
  capture_and_replay([&] { instance.launch(arguments, std::array{matrix(out_)}, stream_); });
  EXPECT_THAT(take_result(), Each(count + 1));
}

}  // namespace
}  // namespace kernelc::testing
