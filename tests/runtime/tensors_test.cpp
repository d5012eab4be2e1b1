// What only a host program can do with layers: give strided tensors, change a binding, and read state and status.
#include <array>
#include <kernelc/compiler.hpp>
#include <numeric>
#include <ranges>

#include "tests/runtime/support.hpp"

namespace kernelc::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

template <class T>
struct HostTensor {
  kc_value value(const char* name = nullptr) {
    const DLDataType type{std::is_integral_v<T> ? uint8_t{kDLInt} : uint8_t{kDLFloat}, 8 * sizeof(T), 1};
    return tensor_value({elements.data() + first,
                         {kDLCPU, 0},
                         static_cast<int32_t>(shape.size()),
                         type,
                         shape.data(),
                         strides.empty() ? nullptr : strides.data()},
                        name);
  }

  std::vector<int64_t> shape;
  std::vector<T> elements;
  std::vector<int64_t> strides{};
  int64_t first = 0;
};

using Floats = HostTensor<float>;

Floats filled(int64_t rows, int64_t columns, float entry) {
  return {{rows, columns}, std::vector(rows * columns, entry)};
}

class Tensors : public ::testing::Test {
 protected:
  static Function load(const std::string& functions) {
    const Context context;
    const std::string source = "!m = tensor<?x?xf32>\n!v = tensor<?xf32>\n" + functions;
    return {compile(context, {source, "model.ir", {"cpu"}}), Device(context, "cpu")};
  }

  static Function linear(const std::string& scaling) {
    return load(R"(func.func @f(%x: !m, %w: !m) -> !m {
      %y = kc.gemm %x, %w {trans_b = true, scaling = ")" +
                scaling + R"("} : (!m, !m) -> !m
      return %y : !m })");
  }

  Scratch scratch_;
};

TEST_F(Tensors, AReshapeReadsItsArgumentInRowMajorOrderWhateverItsStrides) {
  Instance instance(load(R"(func.func @f(%x: !m) -> !v {
    %flat = kc.reshape %x : (!m) -> !v
    %y = arith.negf %flat : !v
    return %y : !v })"));
  Floats x{{2, 3}, std::vector<float>(8)};
  std::iota(x.elements.begin(), x.elements.end(), 1);
  const auto result_for = [&](std::vector<int64_t> strides, int64_t first) {
    x.strides = std::move(strides);
    x.first = first;
    Floats y{{6}, std::vector<float>(6)};
    instance.launch(std::array{x.value()}, std::array{y.value()});
    return y.elements;
  };
  EXPECT_THAT(result_for({3, 1}, 0), ElementsAre(-1, -2, -3, -4, -5, -6));
  EXPECT_THAT(result_for({4, 1}, 1), ElementsAre(-2, -3, -4, -6, -7, -8));
  EXPECT_THAT(result_for({1, 2}, 0), ElementsAre(-1, -3, -5, -2, -4, -6));
  EXPECT_THAT(result_for({-3, -1}, 5), ElementsAre(-6, -5, -4, -3, -2, -1));
  EXPECT_THAT(result_for({0, 1}, 0), ElementsAre(-1, -2, -3, -1, -2, -3));
}

TEST_F(Tensors, AReshapedResultIsWrittenThroughItsStrides) {
  Instance instance(load(R"(func.func @f(%x: !v) -> tensor<?x2xf32> {
    %y = arith.negf %x : !v
    %pairs = kc.reshape %y : (!v) -> tensor<?x2xf32>
    return %pairs : tensor<?x2xf32> })"));
  Floats x{{4}, {1, 2, 3, 4}};
  Floats y{{2, 2}, std::vector<float>(6, 9), {1, 3}};
  instance.launch(std::array{x.value()}, std::array{y.value()});
  EXPECT_THAT(y.elements, ElementsAre(-1, -3, 9, -2, -4, 9));
}

TEST_F(Tensors, TheStatusNamesTheFirstBadIndexOfTheLastCallOnly) {
  Instance instance(load(R"(func.func @f(%x: !v, %i: tensor<?xi32>) -> !v {
    %y = kc.gather %x, %i : (!v, tensor<?xi32>) -> !v
    return %y : !v })"));
  Floats x{{2}, {5, 6}};
  HostTensor<int32_t> indices{{4}, {1, 0, 2, -1}};
  Floats y{{4}, std::vector<float>(4, 9)};
  instance.launch(std::array{x.value(), indices.value()}, std::array{y.value()});
  EXPECT_THAT(refusal(KC_ERROR_INVALID_VALUE, [&] { instance.check_status(); }), HasSubstr("index 2 is out of"));
  indices.elements = {1, 0, 0, 1};
  instance.launch(std::array{x.value(), indices.value()}, std::array{y.value()});
  instance.check_status();
  EXPECT_THAT(y.elements, ElementsAre(6, 5, 5, 6));
}

TEST_F(Tensors, ALongLoopCanBeStoppedWhileItIsCheckedAndWhileItRuns) {
  Instance instance(load(R"(func.func @f(%x: !v, %n: index) -> tensor<1xf32> {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant dense<0.0> : tensor<1xf32>
    %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> (tensor<1xf32>) {
      %at = arith.andi %i, %c1 : index
      %term = tensor.extract_slice %x[%at] [1] [1] : !v to tensor<1xf32>
      %next = arith.addf %sum, %term : tensor<1xf32>
      scf.yield %next : tensor<1xf32>
    }
    return %total : tensor<1xf32> })"));
  Floats x{{2}, {1, 3}};
  HostTensor<int64_t> count{{}, {INT64_MAX}};
  Floats y{{1}, {0}};
  std::array arguments{x.value(), count.value()};
  arguments[1].kind = KC_VALUE_SCALAR;
  const kc_value result = y.value();
  int patience = 0;
  const kc_call call{.size = sizeof call,
                     .arguments = arguments.data(),
                     .argument_count = arguments.size(),
                     .results = &result,
                     .result_count = 1,
                     .should_stop = [](void* left) -> int32_t { return --*static_cast<int*>(left) == 0 ? 1 : 0; },
                     .should_stop_user = &patience};
  const auto stop_after = [&](int questions) {
    patience = questions;
    EXPECT_THAT(refusal(KC_ERROR_STOPPED, [&] { instance.launch(call); }), HasSubstr("@f was stopped"));
  };
  stop_after(10);
  count.elements[0] = 5001;
  instance.launch(call);
  stop_after(4500);
  y.elements[0] = 0;
  instance.launch(call);
  EXPECT_THAT(y.elements, ElementsAre(10001));
}

TEST_F(Tensors, WeightsAreQuantisedOnceForEachBinding) {
  Instance instance(linear("mxfp8"));
  Floats x = filled(3, 64, 1);
  Floats w = filled(5, 64, 2);
  Floats y = filled(3, 5, 0);
  const auto quantisers_in_a_call = [&](const std::vector<kc_value>& arguments, float wanted) {
    instance.launch(arguments, std::array{y.value()});
    EXPECT_THAT(y.elements, Each(wanted));
    const std::string report = instance.report();
    return std::ranges::distance(std::views::split(report, std::string_view(R"("quantize")"))) - 1;
  };
  instance.bind(w.value("w"));
  EXPECT_EQ(quantisers_in_a_call({x.value()}, 128), 2);
  EXPECT_EQ(quantisers_in_a_call({x.value()}, 128), 1);
  w = filled(5, 64, 4);
  instance.bind(w.value("w"));
  EXPECT_EQ(quantisers_in_a_call({x.value()}, 256), 2);
  instance.unbind("w");
  for (const float entry : {1.0F, 0.5F}) {
    w = filled(5, 64, entry);
    EXPECT_EQ(quantisers_in_a_call({x.value(), w.value()}, 64 * entry), 2);
  }
}

TEST_F(Tensors, ARestoredHistoryGivesAnotherInstanceTheSameScales) {
  const Function function = linear("delayed");
  Floats w = filled(1, 32, 1);
  const auto result_for = [&](Instance& instance, float entry) {
    Floats x = filled(1, 32, entry);
    Floats y = filled(1, 1, 0);
    instance.launch(std::array{x.value(), w.value()}, std::array{y.value()});
    return y.elements[0];
  };
  Instance first(function);
  EXPECT_THAT(result_for(first, 1), FloatNear(32, 1e-4));
  Instance restored(function);
  for (const kc_state& state : function.states()) restored.write_state(state.name, first.read_state(state));
  Instance fresh(function);
  EXPECT_THAT(result_for(fresh, 4), FloatNear(128, 1e-3));
  EXPECT_THAT(result_for(restored, 4), FloatNear(32, 1e-4)) << "the history's scale clips it";
  EXPECT_THAT(result_for(restored, 4), FloatNear(128, 1e-3));
}

TEST_F(Tensors, AHistoryThatIsNoneIsRefused) {
  const Function function = linear("delayed");
  Instance instance(function);
  const kc_state state = function.states().at(0);
  const auto refused = [&](const std::string& name, const std::vector<float>& values) {
    return refusal(KC_ERROR_INVALID_VALUE, [&] { instance.write_state(name, values); });
  };
  EXPECT_THAT(refused("other", {1}), HasSubstr("has no state 'other'"));
  EXPECT_THAT(refused(state.name, {1}), HasSubstr("values, not 1"));
  EXPECT_THAT(refused(state.name, std::vector<float>(state.length, -1)), HasSubstr("value 0 is -1"));
  EXPECT_THAT(instance.read_state(state), Each(0));
}

}  // namespace
}  // namespace kernelc::testing
