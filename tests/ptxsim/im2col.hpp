// A fixture that loads im2col columns from numbered pixels.
#pragma once

#include <numeric>

#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {

inline constexpr int kPixelChannels = 4;
inline constexpr int kColumnPixels = 32;

// As the kernel has it.
struct Im2colColumn {
  int rank;
  int at[5];
  uint16_t offsets[3];
};

// The axes run from the fastest, and the last size is the batch's.
struct Im2colGeometry {
  std::vector<cuuint64_t> sizes;
  std::vector<int> lower;
  std::vector<int> upper;
  std::vector<cuuint32_t> steps;
  cuuint32_t channels = kPixelChannels;
  cuuint32_t pixels = kColumnPixels;
};

class Im2col : public testing::Test {
 protected:
  // Every channel of a pixel holds the pixel's number, from 1.
  static std::vector<int> numbered_pixels() {
    std::vector<int> values(size_t{256} * kPixelChannels);
    for (int i = 0; int& value : values) value = 1 + i++ / kPixelChannels;
    return values;
  }

  CUresult encode(Im2colGeometry x) {
    std::vector<cuuint64_t> strides(x.sizes.size());
    std::exclusive_scan(x.sizes.begin(), x.sizes.end(), strides.begin(), cuuint64_t{16}, std::multiplies());
    x.sizes.insert(x.sizes.begin(), kPixelChannels);
    x.steps.insert(x.steps.begin(), 1);
    x.steps.push_back(1);
    return cuTensorMapEncodeIm2col(&map_, CU_TENSOR_MAP_DATA_TYPE_INT32, x.sizes.size(),
                                   reinterpret_cast<void*>(in_.address()), x.sizes.data(), strides.data(),
                                   x.lower.data(), x.upper.data(), x.channels, x.pixels, x.steps.data(),
                                   CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                   CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }

  CUresult load(const Im2colColumn& column) const {
    return module_.launch("load_column", {1, 1}, map_, column, out_);
  }

  // The list goes on with zeros.
  void expect_pixels(const Im2colColumn& column, std::vector<int> numbers) const {
    check(load(column));
    numbers.resize(kColumnPixels);
    std::vector<int> expected;
    for (const int number : numbers) expected.insert(expected.end(), kPixelChannels, number);
    EXPECT_EQ(out_.read(), expected);
  }

  Device device_{90};
  Module module_{device_.compile("im2col.cu")};
  Buffer<int> in_{numbered_pixels()};
  Buffer<int> out_{size_t{kColumnPixels} * kPixelChannels};
  CUtensorMap map_{};
};

}  // namespace kernelc::ptxsim
