// TMA's im2col mode: which pixels a column holds, and the limits of the map and of the instruction.
#include "tests/ptxsim/im2col.hpp"

namespace kernelc::ptxsim {
namespace {

TEST_F(Im2col, WindowsRunOnThroughRowsAndImages) {
  // Two images of 2 by 3, under a window of 3 by 3 with a padding of 1.
  check(encode({{3, 2, 2}, {-1, -1}, {-1, -1}, {1, 1}}));
  expect_pixels({4, {0, -1, -1, 0}, {0, 0}}, {0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 7, 8});
  expect_pixels({4, {0, -1, -1, 0}, {1, 1}}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  expect_pixels({4, {0, 1, -1, 0}, {2, 1}}, {0, 5, 6, 0, 8, 9, 0, 11, 12, 0});
  expect_pixels({4, {0, -1, -1, 2}, {1, 1}}, {});
  expect_pixels({4, {kPixelChannels, -1, -1, 0}, {1, 1}}, {});
}

TEST_F(Im2col, EachRowOfStepsStartsAtTheLowerCorner) {
  check(encode({{5, 3, 2}, {-1, 0}, {-2, 0}, {2, 2}}));
  expect_pixels({4, {0, 1, 0, 0}, {1, 0}}, {3, 11, 13, 16, 18, 26, 28});
}

TEST_F(Im2col, HasOneToThreeSpatialAxes) {
  check(encode({{4, 2}, {-200}, {-201}, {1}}));
  expect_pixels({3, {0, -200, 0}, {201}}, {2, 3, 4, 6, 7, 8});
  check(encode({{2, 2, 3, 2}, {0, 0, 0}, {-1, 0, -1}, {1, 1, 1}}));
  expect_pixels({5, {0, 0, 1, 0, 0}, {1, 0, 1}}, {8, 10, 12, 18, 20, 22, 24});
}

TEST_F(Im2col, MapsHaveTheDriversLimits) {
  const auto expect_refusal = [&](const Im2colGeometry& geometry, const std::string& phrase) {
    expect_fault(encode(geometry), CUDA_ERROR_INVALID_VALUE, {phrase});
  };
  check(encode({{3, 2, 2}, {-128, 127}, {-128, 127}, {8, 8}, 256, 1024}));
  check(encode({{2, 2, 2, 2}, {-16, 15, 0}, {-16, 15, 0}, {1, 1, 1}}));
  expect_refusal({{8}, {}, {}, {}}, "rank must be 3 to 5");
  expect_refusal({{3, 2}, {-32769}, {0}, {1}}, "a corner must fit");
  expect_refusal({{3, 2, 2}, {0, 0}, {0, 128}, {1, 1}}, "a corner must fit");
  expect_refusal({{2, 2, 2, 2}, {0, 0, -17}, {0, 0, 0}, {1, 1, 1}}, "a corner must fit");
  expect_refusal({{3, 2, 2}, {0, 1}, {0, -1}, {1, 1}}, "must not be empty");
  expect_refusal({{3, 2}, {0}, {0}, {9}}, "stride must be 1 to 8");
  expect_refusal({{3, 2}, {0}, {0}, {1}, 260}, "channels must be 1 to 256");
  expect_refusal({{3, 2}, {0}, {0}, {1}, kPixelChannels, 1025}, "pixels must be 1 to 1024");
}

TEST_F(Im2col, LoadsHaveTheManualsLimits) {
  check(encode({{5, 3, 2}, {-1, 0}, {-2, 0}, {2, 1}}));
  expect_fault(load({4, {0, -3, 0, 0}}), CUDA_ERROR_ILLEGAL_INSTRUCTION, {"within the bounding box"});
  expect_fault(load({4, {0, -1, 3, 0}}), CUDA_ERROR_ILLEGAL_INSTRUCTION, {"within the bounding box"});
  expect_fault(load({4, {0, 0, 0, 0}}), CUDA_ERROR_NOT_SUPPORTED, {"between two steps"});
  expect_fault(load({4, {0, -1, 0, 0}, {0, 256}}), CUDA_ERROR_ILLEGAL_INSTRUCTION, {"offset must fit"});
  check(encode({{3, 2}, {0}, {0}, {1}}));
  expect_fault(Module(device_.compile("pipeline.cu")).launch("load_3d", {1, 1}, map_, 0, 0, out_),
               CUDA_ERROR_ILLEGAL_INSTRUCTION, {"differ in their mode"});
}

}  // namespace
}  // namespace kernelc::ptxsim
