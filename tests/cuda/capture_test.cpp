// A host that captures an expert layer in a CUDA graph of its own. The simulator ends a capture at any wait or
// allocation, and its fresh memory is poisoned, so padding that reached a result would show.
#include <gmock/gmock.h>

#include <cmath>
#include <kernelc/compiler.hpp>
#include <numeric>
#include <optional>
#include <random>
#include <thread>

#include "numerics/narrow/narrow_float.hpp"
#include "tests/cuda/gpu.hpp"

namespace kernelc::testing {
namespace {

using numerics::BF16;

constexpr int64_t kTokens = 70;
constexpr int64_t kFeatures = 32;
constexpr int64_t kExperts = 6;
constexpr int64_t kPicks = 2;

// The picks are an argument, so that a test can send every one to the same expert, or to none.
constexpr char kLayer[] = R"(
!rows = tensor<?x?xbf16>
!sums = tensor<?x?xf32>
!experts = tensor<6x?x?xbf16>
!picks = tensor<?x2xi32>
!offsets = tensor<7xi32>
func.func @layer(%x: !rows, %logits: tensor<?x2xf32>, %picks: !picks, %up: !experts, %down: !experts) -> !sums {
  %weights, %best = kc.route %logits {top_k = 2} : (tensor<?x2xf32>) -> (tensor<?x2xf32>, !picks)
  %rows, %offsets, %slots = kc.dispatch %x, %picks {num_experts = 6} : (!rows, !picks) -> (!rows, !offsets, !picks)
  %raised = kc.grouped_gemm %rows, %up, %offsets {trans_b} : (!rows, !experts, !offsets) -> !rows
  %active = math.absf %raised : !rows
  %lowered = kc.grouped_gemm %active, %down, %offsets {trans_b} : (!rows, !experts, !offsets) -> !sums
  %y = kc.combine %lowered, %slots, %weights : (!sums, !picks, tensor<?x2xf32>) -> !sums
  return %y : !sums
})";

template <class T>
struct Mirrored {
  Mirrored(const Device& device, uint8_t code, std::vector<int64_t> sizes)
      : shape(std::move(sizes)),
        host(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies())),
        memory(device.allocate(bytes())),
        value(tensor_value({memory.get(),
                            device.location(),
                            static_cast<int32_t>(shape.size()),
                            {code, 8 * sizeof(T), 1},
                            shape.data()})) {}

  size_t bytes() const { return host.size() * sizeof(T); }

  std::vector<int64_t> shape;
  std::vector<T> host;
  std::shared_ptr<void> memory;
  kc_value value;
};

class CapturedLayer : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    CUcontext context = nullptr;
    ASSERT_EQ(KC_DRIVER(cuDevicePrimaryCtxRetain)(&context, device_.location().device_id), CUDA_SUCCESS);
    ASSERT_EQ(KC_DRIVER(cuCtxPushCurrent)(context), CUDA_SUCCESS);
    ASSERT_EQ(KC_DRIVER(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
    randomise(up_);
    randomise(down_);
    upload(logits_);
    const std::array arguments{x_.value, logits_.value, picks_.value, up_.value, down_.value};
    instance_.prepare(arguments, stream_);

    CUgraph graph = nullptr;
    ASSERT_EQ(KC_DRIVER(cuStreamBeginCapture)(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    instance_.launch(arguments, std::array{y_.value}, stream_);
    ASSERT_EQ(KC_DRIVER(cuStreamEndCapture)(stream_, &graph), CUDA_SUCCESS);
    ASSERT_EQ(KC_DRIVER(cuGraphInstantiate)(&replayable_, graph, 0), CUDA_SUCCESS);
    KC_DRIVER(cuGraphDestroy)(graph);
  }

  void TearDown() override {
    KC_DRIVER(cuGraphExecDestroy)(replayable_);
    KC_DRIVER(cuStreamDestroy)(stream_);
    KC_DRIVER(cuCtxPopCurrent)(nullptr);
    KC_DRIVER(cuDevicePrimaryCtxRelease)(device_.location().device_id);
    expect_no_simulator_report();
  }

  template <class Expert>
  void replay(const Expert& expert_of_pick) {
    for (int32_t pick = 0; pick < kTokens * kPicks; ++pick) picks_.host[pick] = expert_of_pick(pick);
    upload(picks_);
    randomise(x_);
    ASSERT_EQ(KC_DRIVER(cuGraphLaunch)(replayable_, stream_), CUDA_SUCCESS);
    device_.download(y_.host.data(), y_.memory.get(), y_.bytes(), stream_);
    device_.synchronize(stream_);
  }

  void expect_right_results() {
    const double limit = std::string_view(GetParam()) == "none" ? 0.01 : 0.15;
    for (int64_t token = 0; token < kTokens; ++token) {
      const std::vector<double> wanted = reference(token);
      double error = 0;
      double size = 0;
      for (int64_t i = 0; i < kFeatures; ++i) {
        error = std::hypot(error, y_.host[token * kFeatures + i] - wanted[i]);
        size = std::hypot(size, wanted[i]);
      }
      ASSERT_LE(error, limit * size) << "in token " << token;
    }
  }

  Context context_;
  Device device_{context_};
  Instance instance_{Function(
      compile(context_, {.source = kLayer, .architectures = {device_.architecture()}, .scaling = GetParam()}),
      device_)};

 private:
  template <class T>
  void upload(const Mirrored<T>& tensor) {
    device_.upload(tensor.memory.get(), tensor.host.data(), tensor.bytes(), stream_);
  }

  void randomise(Mirrored<BF16>& tensor) {
    std::ranges::generate(tensor.host, [&] { return BF16::nearest(normal_(random_)); });
    upload(tensor);
  }

  static std::vector<double> times(const Mirrored<BF16>& weights, int64_t expert, const std::vector<double>& x) {
    std::vector<double> y(kFeatures);
    for (int64_t i = 0; i < kFeatures * kFeatures; ++i)
      y[i / kFeatures] += weights.host[expert * kFeatures * kFeatures + i].to_float() * x[i % kFeatures];
    return y;
  }

  // The logits are 0, so the picks weigh the same. One that names no expert adds nothing.
  std::vector<double> reference(int64_t token) const {
    std::vector<double> x(kFeatures);
    std::vector<double> y(kFeatures);
    for (int64_t i = 0; i < kFeatures; ++i) x[i] = x_.host[token * kFeatures + i].to_float();
    for (const int32_t expert : std::span(picks_.host).subspan(token * kPicks, kPicks)) {
      if (expert < 0 || expert >= kExperts) continue;
      std::vector<double> hidden = times(up_, expert, x);
      for (double& feature : hidden) feature = std::abs(feature) / kPicks;
      std::ranges::transform(y, times(down_, expert, hidden), y.begin(), std::plus());
    }
    return y;
  }

  Mirrored<BF16> x_{device_, kDLBfloat, {kTokens, kFeatures}};
  Mirrored<float> logits_{device_, kDLFloat, {kTokens, kPicks}};
  Mirrored<int32_t> picks_{device_, kDLInt, {kTokens, kPicks}};
  Mirrored<BF16> up_{device_, kDLBfloat, {kExperts, kFeatures, kFeatures}};
  Mirrored<BF16> down_{device_, kDLBfloat, {kExperts, kFeatures, kFeatures}};
  Mirrored<float> y_{device_, kDLFloat, {kTokens, kFeatures}};
  CUstream stream_ = nullptr;
  CUgraphExec replayable_ = nullptr;
  std::mt19937_64 random_{5};  // NOLINT(bugprone-random-generator-seed): a test must repeat
  std::normal_distribution<float> normal_;
};

TEST_P(CapturedLayer, ReplaysOnAnyRoutingAndReportsABadOne) {
  replay([](int32_t pick) { return pick % kExperts; });
  expect_right_results();
  replay([](int32_t /*pick*/) { return 4; });
  expect_right_results();
  instance_.check_status();

  replay([](int32_t pick) { return pick < 99 ? pick % 2 : -7; });
  expect_right_results();
  EXPECT_THAT([&] { instance_.check_status(); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("entry 99")));

  replay([](int32_t pick) { return pick == 0 ? 5 : 2; });
  expect_right_results();
  instance_.check_status();
}

// Two launches, so that a repeated call is recorded as a graph.
constexpr char kCube[] = R"(
!m = tensor<?x?xf64>
func.func @cube(%x: !m) -> !m {
  %square = kc.gemm %x, %x {fp64 = "native"} : (!m, !m) -> !m
  %cube = kc.gemm %square, %x {fp64 = "native"} : (!m, !m) -> !m
  return %cube : !m
})";

// It holds memory, code and a graph.
class Bystander {
 public:
  Bystander(const Context& context, const Device& device)
      : device_(device),
        instance_(Function(compile(context, {.source = kCube, .architectures = {device.architecture()}}), device)) {
    std::ranges::fill(x_.host, 1);
    device.upload(x_.memory.get(), x_.host.data(), x_.bytes());
    for (int call = 0; call < 3; ++call) instance_.launch(std::array{x_.value}, std::array{y_.value});
    device.download(y_.host.data(), y_.memory.get(), y_.bytes());
    EXPECT_THAT(y_.host, ::testing::Each(16));
  }

 private:
  Device device_;
  Instance instance_;
  Mirrored<double> x_{device_, kDLFloat, {4, 4}};
  Mirrored<double> y_{device_, kDLFloat, {4, 4}};
};

TEST(HostsCapture, SurvivesFreesOnAnyThreadAndCallsOnAnother) {
  const Context context;
  const Device device(context);
  CUcontext primary = nullptr;
  CUstream stream = nullptr;
  ASSERT_EQ(KC_DRIVER(cuDevicePrimaryCtxRetain)(&primary, device.location().device_id), CUDA_SUCCESS);
  ASSERT_EQ(KC_DRIVER(cuCtxPushCurrent)(primary), CUDA_SUCCESS);
  ASSERT_EQ(KC_DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  const auto free_bytes = [] {
    size_t free = 0;
    size_t total = 0;
    EXPECT_EQ(KC_DRIVER(cuMemGetInfo)(&free, &total), CUDA_SUCCESS);
    return free;
  };
  const size_t before = free_bytes();
  std::optional<Bystander> garbage(std::in_place, context, device);

  ASSERT_EQ(KC_DRIVER(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
  garbage.reset();
  std::thread([&] { const Bystander passing(context, device); }).join();
  CUgraph graph = nullptr;
  EXPECT_EQ(KC_DRIVER(cuStreamEndCapture)(stream, &graph), CUDA_SUCCESS);

  // A real driver keeps memory of its own, and other processes may share its device.
  if (is_simulated()) {
    EXPECT_EQ(free_bytes(), before);
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  KC_DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  expect_no_simulator_report();
  KC_DRIVER(cuGraphDestroy)(graph);
  KC_DRIVER(cuStreamDestroy)(stream);
  KC_DRIVER(cuCtxPopCurrent)(nullptr);
  KC_DRIVER(cuDevicePrimaryCtxRelease)(device.location().device_id);
}

// Both products have one tile, so k is split. They have the same scratch, which is never zeroed.
constexpr char kTwoProducts[] = R"(
!m = tensor<?x?xf32>
func.func @twice(%x: !m, %w: !m) -> (!m, !m) {
  %y = kc.gemm %x, %w {trans_b} : (!m, !m) -> !m
  %z = kc.gemm %w, %x {trans_b} : (!m, !m) -> !m
  return %y, %z : !m, !m
})";

TEST(SplitProducts, NeedNoMemsetBetweenThemWhenRepeatedOrReplayed) {
  constexpr int64_t kTerms = 2048;
  const Context context;
  const Device device(context);
  Instance instance(
      Function(compile(context, {.source = kTwoProducts, .architectures = {device.architecture()}}), device));
  Mirrored<float> x(device, kDLFloat, {16, kTerms});
  Mirrored<float> w(device, kDLFloat, {24, kTerms});
  Mirrored<float> y(device, kDLFloat, {16, 24});
  Mirrored<float> z(device, kDLFloat, {24, 16});
  std::ranges::fill(w.host, 1);
  device.upload(w.memory.get(), w.host.data(), w.bytes());
  reset_counters();
  // The later calls replay a graph, and so have the tags of the call that was recorded.
  constexpr int kCalls = 5;
  for (int call = 1; call <= kCalls; ++call) {
    std::ranges::fill(x.host, call);
    device.upload(x.memory.get(), x.host.data(), x.bytes());
    instance.launch(std::array{x.value, w.value}, std::array{y.value, z.value});
    for (Mirrored<float>* result : {&y, &z}) {
      device.download(result->host.data(), result->memory.get(), result->bytes());
      EXPECT_THAT(result->host, ::testing::Each(call * kTerms));
    }
  }
  expect_no_simulator_report();
  if (!is_simulated()) return;
  const ptxsim_counters counters = counters_of("matmul");
  EXPECT_GT(counters.blocks, counters.launches);
  EXPECT_EQ(counters.overlapping_launches, kCalls);
}

INSTANTIATE_TEST_SUITE_P(EachScaling, CapturedLayer, ::testing::Values("none", "block", "mxfp8"));

}  // namespace
}  // namespace kernelc::testing
