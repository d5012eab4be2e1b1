// The copy kernel, for each size of element, between layouts that it can and can't join into fewer axes.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <kernelc/compiler.hpp>
#include <numeric>

#include "tests/cuda/gpu.hpp"

namespace kernelc {
namespace {

using Axes = std::array<int64_t, 3>;
constexpr Axes kShape{5, 7, 19};

struct View {
  Axes strides;
  int64_t first = 0;

  int64_t place(int64_t element) const {
    return first + element / (kShape[1] * kShape[2]) * strides[0] + element / kShape[2] % kShape[1] * strides[1] +
           element % kShape[2] * strides[2];
  }
};

template <class Element>
void expect_copied(const char* type, View from, View to, int64_t layers = kShape[0]) {
  const int64_t room = 400 * layers;
  const Context context;
  const Device device(context);
  const std::string source =
      fmt::format("!t = tensor<?x?x?x{}>\nfunc.func @main(%x: !t) -> !t {{ return %x : !t }}", type);
  const Function function(compile(context, {source, "copy.ir", {device.architecture()}}), device);

  std::vector<Element> input(room);
  std::iota(input.begin(), input.end(), 1);
  std::vector<Element> output(room);
  std::vector<Element> wanted = output;
  for (int64_t i = 0; i < layers * kShape[1] * kShape[2]; ++i) wanted[to.place(i)] = input[from.place(i)];

  const size_t bytes = room * sizeof(Element);
  const std::array memory{device.allocate(bytes), device.allocate(bytes)};
  device.upload(memory[0].get(), input.data(), bytes);
  device.upload(memory[1].get(), output.data(), bytes);
  Axes shape{layers, kShape[1], kShape[2]};
  const auto value = [&](int which, View& view) {
    return std::array{tensor_value({memory[which].get(), device.location(), 3, function.argument(0).dtype,
                                    shape.data(), view.strides.data(), view.first * sizeof(Element)})};
  };
  Instance(function).launch(value(0, from), value(1, to));
  device.download(output.data(), memory[1].get(), bytes);
  EXPECT_EQ(output, wanted) << type;
}

TEST(Copy, TakesAnyStridesAndElements) {
  const View dense{{133, 19, 1}};
  expect_copied<uint64_t>("f64", dense, dense);
  expect_copied<uint32_t>("f32", dense, {{1, 5, 36}, 3});
  expect_copied<uint16_t>("bf16", {{-300, 38, 2}, 1201}, dense);
  expect_copied<uint8_t>("f8E4M3FN", {{0, 1, 7}}, {{140, 20, -1}, 19});
}

// A thread takes an element, and a grid has at most 128 blocks of 256 threads for each multiprocessor.
TEST(Copy, BlocksStrideOverMoreElementsThanTheGridHolds) {
  expect_copied<uint32_t>("f32", {{140, 20, 1}}, {{133, 1, 7}}, 1100 * testing::device_scale());
}

}  // namespace
}  // namespace kernelc
