// Choosing a path, accounting for memory, sizing scratch, and copying.
#include <gmock/gmock.h>
#include <omp.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "backends/cpu/core/memory.hpp"
#include "tests/cpu/harness.hpp"

namespace kernelc::cpu::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Paths, TheFastestThatRunsIsChosenUnlessOneIsNamed) {
  const Path listed[] = {
      {"fast", "magic", nullptr, false}, {"good", "", nullptr, true}, {"slow", "", nullptr, true}};
  EXPECT_EQ(choose_path(listed, "").name, "good");
  EXPECT_EQ(choose_path(listed, "slow").name, "slow");
  EXPECT_THAT([&] { choose_path(listed, "fast"); }, ThrowsMessage<plugin::Failure>(HasSubstr("needs magic")));
  EXPECT_THAT([&] { choose_path(listed, "sse"); }, ThrowsMessage<plugin::Failure>(HasSubstr("fast, good, slow")));
}

TEST(Paths, TheEnvironmentForcesOne) {
  setenv("KERNELC_CPU_PATH", "portable", 1);
  EXPECT_EQ(detect_machine(5).path.name, "portable");
  EXPECT_EQ(detect_machine(5).threads, 5);
  unsetenv("KERNELC_CPU_PATH");
}

TEST(Team, RunsEachTaskOnceRoundAfterRoundOnEitherKindOfThread) {
  for (const bool shares_openmp : {false, true}) {
    Machine machine = detect_machine(0);
    machine.host_uses_openmp = shares_openmp;
    machine.follows_host = shares_openmp;
    for (int round = 0; round < 300; ++round) {
      machine.threads = 2 + round % 4;
      std::vector<int> runs(1 + round % 9);
      Team(machine, 1e9).run({}, std::ssize(runs), [&](int64_t task, char* /*scratch*/) { ++runs[task]; });
      ASSERT_THAT(runs, ::testing::Each(1));
    }
  }
}

TEST(Team, FollowsTheHostsLimitWithTheSameScratch) {
  static int32_t limit = 0;
  const kc_host host{.size = sizeof host, .thread_limit = [](void* /*self*/) { return limit; }};
  const int usual = omp_get_max_threads();
  omp_set_num_threads(4);
  const Machine machine = detect_machine(0, &host);
  const Team whole(machine, 1e9, 1024);
  limit = 3;
  EXPECT_EQ(whole.size(), 4);
  EXPECT_EQ(Team(machine, 1e9, 1024).size(), 3);
  omp_set_num_threads(2);
  EXPECT_EQ(Team(machine, 1e9, 1024).size(), 2);
  EXPECT_EQ(Team(machine, 1e9, 1024).scratch_bytes(), whole.scratch_bytes());
  EXPECT_EQ(Team(detect_machine(5, &host), 1e9).size(), 5);
  omp_set_num_threads(usual);
}

// A made-up /proc and /sys.
class Memory : public ::testing::Test {
 protected:
  Memory() { write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n"); }
  ~Memory() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  const std::filesystem::path root_ = ::testing::TempDir() + "kernelc-memory-" + std::to_string(getpid());
};

TEST_F(Memory, IsWhatTheSystemHasLeft) { EXPECT_EQ(available_memory(root_), uint64_t{8000} * 1024); }

TEST_F(Memory, IsBoundByTheTightestGroupAboveWithItsIdleCacheFree) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.current", "3000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 2000\ninactive_file 700\n");
  EXPECT_EQ(available_memory(root_), 2700);
}

TEST_F(Memory, IsBoundByAContainersGroupOfTheFirstVersion) {
  write("proc/self/cgroup", "5:cpu:/docker/x\n4:memory:/docker/x\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n");
  EXPECT_EQ(available_memory(root_), 0);
}

TEST_F(Memory, IsBoundByTheAddressSpace) {
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit lowered{std::min(before.rlim_cur, rlim_t{1} << 46) / 1024 * 1024, before.rlim_max};
  write("proc/self/status", "VmSize: " + std::to_string(lowered.rlim_cur / 1024 - 3) + " kB\n");
  ASSERT_EQ(setrlimit(RLIMIT_AS, &lowered), 0);
  EXPECT_EQ(available_memory(root_), uint64_t{3} * 1024);
  setrlimit(RLIMIT_AS, &before);
}

TEST_F(Memory, IsAlignedOrRefusedWithTheSizes) {
  for (const size_t bytes : {size_t{1}, size_t{9} << 20}) {
    void* memory = allocate(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % (bytes == 1 ? 256 : 2 << 20), 0);
    std::free(memory);
  }
  EXPECT_THAT([] { allocate(size_t{1} << 50); },
              ThrowsMessage<plugin::Failure>(HasSubstr("1073741824 MiB are needed")));
}

class Scratch : public OnEachPath {};

TEST_P(Scratch, GrowsWithShapesAndStaysWithinItsBudget) {
  const auto scheme = numerics::make_scheme(numerics::Units::kInt8, 30, numerics::Contract::kStandard, 0);
  for (const std::string name :
       {"gemm", "residue.summarize", "residue.split", "residue.product", "residue.fallback"}) {
    const plan::Op op = fp64_op(name, scheme);
    for (const int threads : {1, 6, 64, 1000}) {
      const Module module = module_of({GetParam(), threads, int64_t{2} << 20}, op);
      size_t smaller = 0;
      for (int64_t n = 1; n < 100000; n += 1 + n / 5) {
        const kc_operand square{.shape = {1, n, n}};
        const std::vector operands(op.inputs.size(), &square);
        const int64_t first_term = 0;
        const size_t bytes = module.scratch_size(
            {sizeof(kc_launch), 0, operands.data(), operands.size(), operands.data(), 1, &first_term, 1});
        ASSERT_GE(bytes, std::exchange(smaller, bytes));
      }
      EXPECT_LE(smaller, (name == "gemm" ? 48 : 16) << 20);
    }
  }
}

KC_TEST_ON_EACH_PATH(Scratch);

void copy(int threads, kc_element element, const kc_operand& from, const kc_operand& to) {
  const kc_operand_type type{sizeof type, KC_OPERAND_TENSOR, element, from.rank};
  const kc_operand_type* types = &type;
  const kc_op op{sizeof op, "copy", nullptr, 0, &types, 1, &types, 1};
  const kc_operand* operands[] = {&from, &to};
  kc_launch_record record{sizeof record};
  Module(detect_machine(threads), std::array{plugin::Op(&op)})
      .launch({sizeof(kc_launch), 0, operands, 1, operands + 1, 1}, record);
}

TEST(Copy, TakesAnyStrides) {
  const std::vector batch(2, RandomMatrices(4).normal(3, 40000));
  for (const Order from : kOrders) {
    for (const Order to : kOrders) {
      const Tensor out(std::vector(2, Dense(3, 40000)), to);
      copy(3, KC_ELEMENT_F64, Tensor(batch, from).operand(), out.operand());
      EXPECT_TRUE(same_bits(out.read(), batch));
    }
  }
}

TEST(Copy, TakesNarrowElementsAndRankZero) {
  std::array<uint8_t, 8> from{};
  std::iota(from.begin(), from.end(), 1);
  for (const kc_element element : {KC_ELEMENT_I1, KC_ELEMENT_F16, KC_ELEMENT_I32}) {
    const int bytes = backends::bytes_of(element);
    std::array<uint8_t, 8> to{};
    copy(1, element, {.data = from.data()}, {.data = to.data()});
    for (int i = 0; i < 8; ++i) EXPECT_EQ(to[i], i < bytes ? from[i] : 0);
  }
}

}  // namespace
}  // namespace kernelc::cpu::test
