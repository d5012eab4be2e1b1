// Calling a function through the embedding API: naming, binding, places, workspace and threads.
#include "tests/runtime/calls.hpp"

#include <thread>

namespace kernelc::testing {
namespace {

TEST_F(Calls, ArgumentsComeByNameByOrderOrBound) {
  Instance instance(load());
  instance.launch(std::array{b_.value(), c_.value("c"), a_.value("a")}, std::array{out_.value("out")});
  EXPECT_THAT(out_.entries, Each(37));

  HostMatrix weights(3, 4, 1);
  instance.bind(weights.value("b"));
  instance.launch(std::array{a_.value(), c_.value()}, std::array{out_.value()});
  EXPECT_THAT(out_.entries, Each(13));
  EXPECT_EQ(instance.result_shape(std::array{a_.value(), c_.value()}, 0), (std::vector<int64_t>{2, 4}));
  EXPECT_THAT(refused(instance, arguments(), out_.value()), HasSubstr("too many arguments"));
  instance.unbind("b");
  EXPECT_THAT(refused(instance, {a_.value(), c_.value("c")}, out_.value()),
              HasSubstr("argument 'b' of @update is missing"));
}

TEST_F(Calls, AWrongValueIsNamed) {
  Instance instance(load());
  const auto with_b = [&](const auto& change) {
    std::vector<kc_value> changed = arguments();
    changed[1].origin = "b.npy";
    change(changed[1]);
    return refused(instance, changed, out_.value());
  };
  EXPECT_THAT(with_b([](kc_value& b) { b.tensor.dtype.bits = 32; }),
              HasSubstr("argument 'b' (b.npy) is f32, but the function declares tensor<?x?xf64>"));
  EXPECT_THAT(with_b([](kc_value& b) { b.tensor.ndim = 1; }), HasSubstr("(b.npy) is 3, but"));
  EXPECT_THAT(with_b([](kc_value& b) { b.tensor.device = {kDLCUDA, 1}; }), HasSubstr("is in CUDA device 1"));
  EXPECT_THAT(with_b([](kc_value& b) { b.tensor.byte_offset = 4; }), HasSubstr("not aligned"));
  EXPECT_THAT(with_b([](kc_value& b) { b.tensor.data = nullptr; }), HasSubstr("has no data"));
  EXPECT_THAT(with_b([](kc_value& b) { b.name = "w"; }), HasSubstr("no argument 'w'; it has a, b, c"));
  EXPECT_THAT(with_b([&](kc_value& b) { b.tensor = c_.value().tensor; }),
              AllOf(HasSubstr("model.ir:3:"), HasSubstr("a is 2x3 and b is 2x4 (b.npy)")));
  HostMatrix small(2, 3, 0);
  EXPECT_THAT(refused(instance, arguments(), small.value()), HasSubstr("result 'out' is 2x3"));
}

TEST_F(Calls, OnlyAnAliasMayOverlap) {
  Instance apart(load());
  EXPECT_THAT(refused(apart, arguments(), c_.value()), HasSubstr("result 'out' overlaps argument 'c'"));
  std::array<int64_t, 2> repeating{0, 1};
  kc_value folded = out_.value();
  folded.tensor.strides = repeating.data();
  EXPECT_THAT(refused(apart, arguments(), folded), HasSubstr("several elements in one place"));

  Instance in_place(load("fp64 = \"int8\"", true));
  EXPECT_THAT(refused(in_place, arguments(), out_.value()), HasSubstr("must be the tensor given for argument 'c'"));
  EXPECT_THAT(refusal(KC_ERROR_INVALID_VALUE, [&] { in_place.bind(c_.value("c")); }), HasSubstr("can't be bound"));
  in_place.launch(arguments(), std::array{c_.value()});
  in_place.launch(arguments(), std::array{c_.value()});
  EXPECT_THAT(c_.entries, Each(67));
  EXPECT_THAT(in_place.report(), Not(HasSubstr("copy")));
}

TEST_F(Calls, APreparedLaunchNeitherAllocatesNorWaits) {
  Instance instance(load());
  HostMatrix large(300, 300, 1);
  instance.prepare(std::array{large.value(), large.value(), large.value()});
  const int before = spy("spy_slow_calls");
  for (const int64_t size : {300, 1, 129}) {
    HostMatrix ones(size, size, 1);
    HostMatrix out(size, size, 0);
    instance.launch(std::array{ones.value(), ones.value(), ones.value()}, std::array{out.value()});
    EXPECT_THAT(out.entries, Each(size + 1));
  }
  EXPECT_GT(before, 0);
  EXPECT_EQ(spy("spy_slow_calls"), before);
}

TEST_F(Calls, TheHostMayLendTheWorkspace) {
  Instance instance(load());
  const size_t bytes = instance.workspace_size(arguments());
  const std::shared_ptr<void> workspace(std::aligned_alloc(256, bytes), std::free);
  const int before = spy("spy_slow_calls");
  instance.launch(arguments(), std::array{out_.value()}, nullptr, workspace.get(), bytes);
  EXPECT_THAT(out_.entries, Each(37));
  EXPECT_EQ(spy("spy_slow_calls"), before);
  EXPECT_THAT(
      refusal(KC_ERROR_OUT_OF_MEMORY,
              [&] { instance.launch(arguments(), std::array{out_.value()}, nullptr, workspace.get(), 256); }),
      AllOf(HasSubstr("needs a workspace of at least"), HasSubstr("the limit is 256 bytes")));
  kc_value inside = out_.value();
  inside.tensor.data = workspace.get();
  EXPECT_THAT(refusal(KC_ERROR_INVALID_VALUE,
                      [&] { instance.launch(arguments(), {&inside, 1}, nullptr, workspace.get(), bytes); }),
              HasSubstr("the workspace overlaps result 'out'"));
}

TEST_F(Calls, AnyShapeFitsIn64MiB) {
  constexpr size_t kLimit = 64 << 20;
  for (const char* attributes : {"fp64 = \"int8\"", "fp64 = \"fp8\", accuracy = \"exact\"", "fp64 = \"native\""}) {
    Instance instance(load(attributes), kLimit);
    for (const auto [m, n, k] : {std::array{16384, 16384, 16384}, {1, 1, 1 << 30}, {1 << 26, 3, 3}}) {
      a_.shape = {m, k};
      b_.shape = {k, n};
      c_.shape = {m, n};
      EXPECT_LE(instance.workspace_size(arguments()), kLimit);
    }
  }
}

TEST_F(Calls, AFailedAllocationLeavesTheInstanceUsable) {
  Instance instance(load());
  spy("spy_refuses_memory") = 1;
  EXPECT_THAT(refusal(KC_ERROR_OUT_OF_MEMORY, [&] { instance.launch(arguments(), std::array{out_.value()}); }),
              AllOf(HasSubstr("of workspace"), HasSubstr("the spy has none")));
  spy("spy_refuses_memory") = 0;
  EXPECT_THAT(refusal(KC_ERROR_INVALID_CALL, [&] { instance.report(); }), HasSubstr("no report"));
  instance.launch(arguments(), std::array{out_.value()});
  EXPECT_THAT(out_.entries, Each(37));
}

TEST_F(Calls, SelectFollowsTheDevicesSpecsAndTheSizes) {
  const auto choice = [](int64_t size) {
    Instance instance(load("fp64 = \"auto\""));
    HostMatrix ones(size, size, 1);
    HostMatrix out(size, size, 0);
    instance.launch(std::array{ones.value(), ones.value(), ones.value()}, std::array{out.value()});
    EXPECT_THAT(out.entries, Each(size + 1));
    return instance.report();
  };
  EXPECT_THAT(choice(400), HasSubstr("\"native\""));

  std::string weak_fp64 =
      "[[device]]\nname = 'cpu'\narchitecture = 'cpu'\nfp64_tflops = {value = 1e-4, source = 'test'}\n";
  for (const std::string key :
       {"int8_tops", "fp8_tflops", "f16_tflops", "fp32_tflops", "bandwidth_gbs", "launch_us"}) {
    weak_fp64 += key + " = {value = 10, source = 'test'}\n";
  }
  scratch_.write("devices.toml", weak_fp64);
  scratch_.write("kernelc.toml", "device_table = 'devices.toml'");
  EXPECT_THAT(choice(400), HasSubstr("\"int8\""));
  EXPECT_THAT(choice(2), HasSubstr("\"native\""));
}

TEST_F(Calls, ThreadsShareAFunction) {
  scratch_.set("KERNELC_PLUGIN_PATH", "");
  const Function function = load();
  std::vector<std::jthread> threads(8);
  for (int id = 0; id < 8; ++id) {
    threads[id] = std::jthread([&function, id] {
      Instance instance(function);
      HostMatrix x(100, 100, id);
      HostMatrix out(100, 100, -1);
      for (int round = 0; round < 5; ++round) {
        instance.launch(std::array{x.value(), x.value(), x.value()}, std::array{out.value()});
      }
      EXPECT_THAT(out.entries, Each(100 * id * id + id));
    });
  }
}

TEST_F(Calls, OneThatIsLikeTheLastIsCheckedAllTheSame) {
  Instance instance(load());
  HostMatrix other{2, 4, 1};
  int64_t by_columns[] = {1, 2};
  const std::function<void(kc_value&)> changes[] = {
      [&](kc_value& c) { c.tensor.data = out_.entries.data(); },
      [](kc_value& c) { c.tensor.data = nullptr; },
      [](kc_value& c) { c.tensor.byte_offset = 4; },
      [](kc_value& c) { c.tensor.dtype.code = kDLInt; },
      [](kc_value& c) { c.tensor.device.device_type = kDLCUDA; },
      [&](kc_value& c) { c.tensor.shape = a_.shape.data(); },
      [](kc_value& c) { c.name = "a"; },
  };
  for (const auto& change : changes) {
    std::vector<kc_value> given = arguments();
    instance.launch(given, std::array{out_.value()});
    change(given[2]);
    EXPECT_NE(refused(instance, given, out_.value()), "");
  }
  std::vector<kc_value> given = arguments();
  instance.launch(given, std::array{out_.value()});
  other.entries[1] = 2;
  given[2] = other.value();
  instance.launch(given, std::array{out_.value()});
  EXPECT_EQ(out_.entries[1], 32);
  given[2].tensor.strides = by_columns;
  instance.launch(given, std::array{out_.value()});
  EXPECT_EQ(out_.entries[4], 32);
}

TEST_F(Calls, TheHostCanStopOneBetweenStepsAndCallAgain) {
  Instance instance(load());
  const std::vector<kc_value> given = arguments();
  const kc_value result = out_.value();
  int asked = 0;
  const kc_call call{.size = sizeof call,
                     .arguments = given.data(),
                     .argument_count = given.size(),
                     .results = &result,
                     .result_count = 1,
                     .should_stop = [](void* count) -> int32_t { return ++*static_cast<int*>(count) == 2 ? 1 : 0; },
                     .should_stop_user = &asked};
  EXPECT_THAT(refusal(KC_ERROR_STOPPED, [&] { instance.launch(call); }), HasSubstr("@update was stopped"));
  EXPECT_THAT(out_.entries, Each(0));
  instance.launch(call);
  EXPECT_THAT(out_.entries, Each(37));
}

}  // namespace
}  // namespace kernelc::testing
