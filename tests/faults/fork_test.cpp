// Forks while other threads are inside the libraries.
#include <gtest/gtest.h>
#include <kernelc/frontend.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <kernelc/compiler.hpp>
#include <latch>
#include <thread>

namespace kernelc {
namespace {

constexpr const char* kSquare = R"(
!m = tensor<?x?xf64>
func.func @square(%x: !m) -> !m {
  %y = kc.gemm %x, %x : (!m, !m) -> !m
  return %y : !m
})";

bool squares_ones(const Context& context) {
  constexpr int64_t kSide = 200;
  const Device device(context, "cpu", 3);
  Instance instance(Function(compile(context, {.source = kSquare, .architectures = {"cpu"}}), device));
  std::vector<double> x(kSide * kSide, 1);
  std::vector<double> y(x.size());
  int64_t shape[] = {kSide, kSide};
  const auto matrix = [&](std::vector<double>& data) {
    return std::array{tensor_value({data.data(), device.location(), 2, {kDLFloat, 64, 1}, shape})};
  };
  instance.launch(matrix(x), matrix(y));
  return y == std::vector<double>(x.size(), kSide);
}

template <class Check>
bool holds_in_a_child(const Check& check) {
  constexpr unsigned kSecondsOfAHang = 60;
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsOfAHang);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// The first fork comes while plugins are loaded, and static variables made, for the first time.
TEST(Fork, LeavesAChildThatComputesWhileOtherThreadsCompileAndRun) {
  const Context context;
  const auto work = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(squares_ones(context));
  };
  const std::jthread first(work);
  const std::jthread second(work);
  for (int round = 0; round < 10; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ASSERT_TRUE(holds_in_a_child([&] { return squares_ones(context); }));
  }
}

TEST(Fork, WaitsForAThreadThatHoldsItOff) {
  std::latch is_holding(1);
  std::atomic<bool> is_done = false;
  const std::jthread holder([&] {
    kc_frontend_hold_off_forks();
    is_holding.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    is_done = true;
    kc_frontend_allow_forks();
  });
  is_holding.wait();
  EXPECT_TRUE(holds_in_a_child([&] { return is_done.load(); }));
}

TEST(Fork, NeitherWaitsForTheHostsLogNorLeavesItLocked) {
  struct Meeting {
    std::atomic<bool> is_logging = false;
    std::latch has_forked{1};
  } meeting;
  const auto log = [](void* user, kc_log_level /*level*/, const char* /*message*/) {
    auto& shared = *static_cast<Meeting*>(user);
    if (!shared.is_logging.exchange(true)) shared.has_forked.wait();
  };
  const Context context(
      {.size = sizeof(kc_context_options), .log_level = "info", .log = log, .log_user = &meeting});
  const std::jthread logger([&] { EXPECT_TRUE(squares_ones(context)); });
  while (!meeting.is_logging) std::this_thread::yield();
  EXPECT_TRUE(holds_in_a_child([&] { return squares_ones(context); }));
  meeting.has_forked.count_down();
}

}  // namespace
}  // namespace kernelc
