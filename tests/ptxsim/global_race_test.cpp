// Races on global memory: within a launch, and between a dependent launch and the kernels ahead of it.
#include <cstring>

#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

class GlobalRaces : public testing::Test {
 protected:
  CUresult run(const std::string& kernel, int planted) const {
    check(cuMemsetD32(data_.address(), 0, kWords));
    return module_.launch(kernel, {4, 64}, data_, planted);
  }

  // With faults 1 to `faults`.
  void expect_planted(const std::string& kernel, int faults, std::vector<std::string> phrases) const {
    phrases.insert(phrases.end(), {"race on global memory", "global_races.cu:"});
    for_each_schedule([&] {
      for (int planted = 1; planted <= faults; ++planted) {
        SCOPED_TRACE(planted);
        expect_fault(run(kernel, planted), CUDA_ERROR_LAUNCH_FAILED, phrases);
      }
      EXPECT_EQ(run(kernel, 0), CUDA_SUCCESS);
    });
  }

  static constexpr size_t kWords = 512;
  Device device_{90};
  Module module_{device_.compile("global_races.cu")};
  Buffer<int> data_{std::vector<int>(kWords)};
};

TEST_F(GlobalRaces, AreFoundToTheByte) {
  expect_planted("overlapping_blocks", 1, {"this write is not ordered after the write by warp 0 of block"});
}

TEST_F(GlobalRaces, NeedABarrierBetweenWarps) { expect_planted("between_warps", 1, {}); }

TEST_F(GlobalRaces, IncludeReadingOwnWritesThroughTheReadOnlyCache) {
  expect_planted("read_only_cache", 1, {"ld.global.nc need not see"});
}

TEST_F(GlobalRaces, NeedBothFencesAroundACounter) {
  expect_planted("last_block_adds", 5, {});
  EXPECT_EQ(data_.read()[1], 1 + 2 + 3 + 4);
}

TEST_F(GlobalRaces, FollowAChainOfFlags) {
  expect_planted("chain_of_flags", 1,
                 {"offset 0", "this read is not ordered after the write by warp 0 of block 0"});
  EXPECT_EQ(data_.read()[1], 5);
}

TEST_F(GlobalRaces, IncludeAsynchronousCopies) {
  expect_planted("read_after_bulk_store", 1, {"a bulk copy that is not known to have finished"});
  expect_planted("copies_what_another_stores", 2, {"cp.async"});
}

// One launch of the kernel `dependent`.
struct Link {
  std::string steps;
  int from;
  int to;
  bool is_dependent = true;
};

enum class Route { kStream, kCapture, kGraph };

class DependentLaunch : public GlobalRaces {
 protected:
  DependentLaunch() { check(cuStreamCreate(&stream_, CU_STREAM_DEFAULT)); }
  ~DependentLaunch() override { cuStreamDestroy(stream_); }

  // An empty phrase expects no report.
  void expect(const std::vector<Link>& links, const std::string& phrase) {
    for (const Route route : {Route::kStream, Route::kCapture, Route::kGraph}) {
      SCOPED_TRACE(static_cast<int>(route));
      check(cuMemsetD32(data_.address(), 0, kWords));
      const CUresult result = run_chain(links, route);
      if (phrase.empty()) {
        EXPECT_EQ(result, CUDA_SUCCESS);
      } else {
        expect_fault(result, CUDA_ERROR_LAUNCH_FAILED, {"race on global memory", "by kernel dependent", phrase});
      }
    }
  }

  // To the stream, unless a graph is being built.
  CUresult add(Link link) {
    CUdeviceptr data = data_.address();
    uint32_t steps = 0;
    std::memcpy(&steps, link.steps.data(), link.steps.size());
    std::array<void*, 4> arguments{&data, &link.from, &link.to, &steps};
    if (graph_ == nullptr) {
      CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
      attribute.value.programmaticStreamSerializationAllowed = link.is_dependent;
      const CUlaunchConfig config{1, 1, 1, 64, 1, 1, 0, stream_, &attribute, 1};
      return cuLaunchKernelEx(&config, module_.function("dependent"), arguments.data(), nullptr);
    }
    CUgraphNodeParams node{.type = CU_GRAPH_NODE_TYPE_KERNEL};
    node.kernel = {module_.function("dependent"), 1, 1, 1, 64, 1, 1, 0, arguments.data()};
    const CUgraphEdgeData edge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                               .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode before = last_;
    return cuGraphAddNode_v2(&last_, graph_, &before, link.is_dependent ? &edge : nullptr, before != nullptr,
                             &node);
  }

  CUresult run_chain(const std::vector<Link>& links, Route route) {
    if (route == Route::kCapture) check(cuStreamBeginCapture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
    if (route == Route::kGraph) check(cuGraphCreate(&graph_, 0));
    CUresult result = CUDA_SUCCESS;
    for (const Link& link : links) {
      if (result == CUDA_SUCCESS) result = add(link);
    }
    if (route == Route::kStream) return result;
    check(result);
    if (route == Route::kCapture) check(cuStreamEndCapture(stream_, &graph_));
    CUgraphExec instantiated = nullptr;
    check(cuGraphInstantiate(&instantiated, graph_, 0));
    check(cuGraphDestroy(std::exchange(graph_, nullptr)));
    last_ = nullptr;
    result = cuGraphLaunch(instantiated, stream_);
    check(cuGraphExecDestroy(instantiated));
    return result;
  }

  CUstream stream_ = nullptr;
  CUgraph graph_ = nullptr;
  CUgraphNode last_ = nullptr;
};

TEST_F(DependentLaunch, MustWaitBeforeItTouchesWhatTheKernelAheadDoes) {
  expect({{"wtm", 0, 1}, {"mw", 1, 2}}, "this read is not ordered after the write");
  expect({{"wtm", 0, 1}, {"mw", 2, 0}}, "this write is not ordered after the read");
  expect({{"m", 0, 1}, {"m", 0, 2}, {"m", 3, 3}, {"m", 3, 4}}, "missing griddepcontrol.wait");
  expect({{"wtm", 0, 1}, {"mw", 0, 2}}, "");
  expect({{"wtm", 0, 1}, {"m", 1, 2, false}}, "");
  ptxsim_reset_counters();
  expect({{"wtm", 0, 1, false}, {"wtm", 1, 2}, {"wtm", 2, 0}}, "");
  EXPECT_EQ(data_.read()[0], 3);
  ptxsim_counters counters;
  ptxsim_read_counters("dependent", &counters);
  EXPECT_EQ(counters.overlapping_launches, 3 * 2);
}

TEST_F(DependentLaunch, OneWarpMayWaitForThoseThatItThenSynchronisesWith) {
  expect({{"m", 0, 1}, {"om", 1, 2}}, "missing griddepcontrol.wait");
  expect({{"m", 0, 1}, {"obm", 1, 2}}, "");
}

TEST_F(DependentLaunch, ReachesPastAKernelThatWaitsLateOrNever) {
  expect({{"m", 0, 1}, {"t", 0, 0}, {"wm", 1, 2}}, "a kernel between the two never executes griddepcontrol.wait");
  expect({{"m", 0, 1}, {"tw", 0, 0}, {"mw", 1, 2}}, "missing griddepcontrol.wait");
  expect({{"m", 0, 1}, {"tw", 0, 0}, {"wm", 1, 2}}, "");
  expect({{"m", 0, 1}, {"wt", 0, 0}, {"mw", 1, 2}}, "");
}

TEST_F(DependentLaunch, OverlapsWithNothingAfterAWaitOrAFill) {
  check(add({"m", 0, 1}));
  check(cuStreamSynchronize(stream_));
  check(add({"m", 1, 2}));
  check(cuMemsetD32Async(data_.address(), 0, 1, stream_));
  EXPECT_EQ(add({"m", 2, 3}), CUDA_SUCCESS);
}

}  // namespace
}  // namespace kernelc::ptxsim
