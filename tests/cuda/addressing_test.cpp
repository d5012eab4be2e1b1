// Which layouts an aligned kernel may take, at sizes that no test could allocate.
#include "backends/cuda/host/addressing.hpp"

#include <gtest/gtest.h>

namespace kernelc::cuda {
namespace {

constexpr int kRun = 8;
constexpr int64_t kMostBf16 = int64_t{1} << 30;

bool takes_bf16(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride = 1, int first = 0) {
  alignas(16) static uint16_t memory[2 * kRun];
  backends::Strided tensor{memory + first};
  tensor.strides[backends::kRowAxis] = row_stride;
  tensor.strides[backends::kColumnAxis] = column_stride;
  return AlignedCheck(backends::Axes(std::array{rows, columns}).sizes(), 2, kRun)
      .runs(tensor, KC_ELEMENT_BF16)
      .holds();
}

TEST(AlignedCheck, WantsEveryRunWholeAndAligned) {
  EXPECT_TRUE(takes_bf16(3, 16, 24));
  EXPECT_TRUE(takes_bf16(3, 16, -24));
  EXPECT_TRUE(takes_bf16(3, 16, 0, 1, kRun));
  EXPECT_TRUE(takes_bf16(1, 16, 17));
  EXPECT_FALSE(takes_bf16(3, 16, 20));
  EXPECT_FALSE(takes_bf16(3, 20, 24));
  EXPECT_FALSE(takes_bf16(3, 16, 32, 2));
  EXPECT_FALSE(takes_bf16(3, 16, 24, -1));
  EXPECT_FALSE(takes_bf16(3, 16, 24, 1, kRun / 2));
  EXPECT_FALSE(takes_bf16(0, 16, 24));
}

TEST(AlignedCheck, WantsATensorToSpan2To31BytesAtMost) {
  EXPECT_TRUE(takes_bf16(1, kMostBf16, 0));
  EXPECT_FALSE(takes_bf16(1, kMostBf16 + kRun, 0));
  for (const int sign : {1, -1}) {
    EXPECT_TRUE(takes_bf16(2, kRun, sign * (kMostBf16 - kRun)));
    EXPECT_FALSE(takes_bf16(2, kRun, sign * kMostBf16));
    EXPECT_FALSE(takes_bf16(5, kRun, sign * (int64_t{1} << 62)));
  }
}

TEST(AlignedCheck, CountsThePlacesOfABroadcast) {
  EXPECT_TRUE(takes_bf16((int64_t{1} << 28) - 1, kRun, 0));
  EXPECT_FALSE(takes_bf16(int64_t{1} << 28, kRun, 0));
  EXPECT_FALSE(takes_bf16(int64_t{1} << 61, kRun, 0));
}

}  // namespace
}  // namespace kernelc::cuda
