// What is done to a tensor map around the driver's own encoding.
#include "backends/cuda/host/tensor_map.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <kernelc/plugin.hpp>

#include "backends/cuda/host/driver.hpp"
#include "backends/cuda/ops/attention/arguments.hpp"
#include "backends/cuda/ops/ozaki/arguments.hpp"

namespace kernelc::cuda {
namespace {

constexpr uint64_t kAllSet = ~uint64_t{0};

// From a driver that sets every bit.
uint64_t second_word(MainLoop loop, int64_t layers, int64_t row_bytes) {
  Driver driver;
  driver.encode_tensor_map = [](CUtensorMap* map, auto... /*description*/) {
    std::memset(map, 0xFF, sizeof *map);
    return CUDA_SUCCESS;
  };
  return TensorMaps(driver, loop).operand({nullptr, layers, 256, row_bytes, 256, 65536}, TmaShape::kRows).words[1];
}

TEST(TensorMaps, LoseBit85OnlyForSmallTensorsOnBlackwell) {
  EXPECT_EQ(second_word(MainLoop::kTcgen05, 2, 255), kAllSet - (1 << 21));
  EXPECT_EQ(second_word(MainLoop::kTcgen05, 2, 256), kAllSet);
  EXPECT_EQ(second_word(MainLoop::kWgmma, 2, 255), kAllSet);
}

TEST(TensorMaps, RefuseAnAxisThatCoordinatesCannotReach) {
  EXPECT_NO_THROW(second_word(MainLoop::kWgmma, int64_t{1} << 31, 256));
  EXPECT_THROW(second_word(MainLoop::kWgmma, (int64_t{1} << 31) + 1, 256), plugin::Failure);
}

TEST(TensorMaps, AreAlignedAsTheDriversAreInEveryKernelsArguments) {
  EXPECT_EQ(alignof(TensorMap), 128);
  EXPECT_EQ(alignof(TmaProductArguments), 128);
  EXPECT_EQ(alignof(TmaAttentionArguments), 128);
}

TEST(TensorMaps, GiveAnAxisOfOneElementAStrideThatIncludesTheAxisBeforeIt) {
  static std::array<cuuint64_t, 3> given;
  Driver driver;
  driver.encode_tensor_map = [](CUtensorMap* /*map*/, CUtensorMapDataType /*type*/, cuuint32_t /*rank*/,
                                void* /*address*/, const cuuint64_t* /*sizes*/, const cuuint64_t* strides,
                                auto... /*rest*/) {
    std::copy_n(strides, given.size(), given.begin());
    return CUDA_SUCCESS;
  };
  TensorMaps(driver, MainLoop::kWgmma).heads(nullptr, {120, 1, 10, 1}, {1, 16, 256, 16}, 1, 64);
  EXPECT_EQ(given, (std::array<cuuint64_t, 3>{128, 256, 2560}));
}

}  // namespace
}  // namespace kernelc::cuda
