// What host and kernels must agree on for `conv` and `pool`. The spatial axes are depth, height and width.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/divider.hpp"
#include "numerics/convolution/window.hpp"

namespace kernelc::cuda {

inline constexpr int kSpatialAxes = 3;
using WindowAxis = numerics::WindowAxis<int32_t>;

// A batch of images, or of filters. The strides are in bytes.
struct Images {
  const uint8_t* data;
  int64_t image_bytes;
  int64_t axis_bytes[kSpatialAxes];
  int64_t channel_bytes;
  uint32_t sizes[kSpatialAxes];
};

// Numbers the points of a stack of boxes, with the last axis fastest.
struct Raster {
  struct Point {
    uint32_t box;
    uint32_t at[kSpatialAxes];
  };

  Divider sizes[kSpatialAxes];

  KC_HD Point operator[](uint32_t number) const {
    Point point{};
    KC_UNROLL
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) {
      point.at[axis] = number % sizes[axis];
      number = number / sizes[axis];
    }
    point.box = number;
    return point;
  }
};

// Products of 16-bit elements move them in chunks of this size. Wider elements move one by one.
inline constexpr int kChannelChunkBytes = 16;
KC_HD constexpr int piece_bytes(int element_bytes) {
  return element_bytes == 2 ? kChannelChunkBytes : element_bytes;
}

// Copies images so that each *line* along the width is contiguous: [pixel][group][channel], in whole pieces. What
// lies outside the source, or beyond a group's channels, becomes 0.
struct PackImagesArguments {
  Images from;
  uint8_t* to;
  uint32_t count;  // of all pieces
  Raster pieces;   // whose width is those of a line
  // Neighbouring threads are `spacing` pieces apart in a line, for a round of this many.
  Divider round;
  uint32_t spacing;
  Divider pixel_elements;
  Divider group_elements;
  uint32_t group_channels;
  uint32_t padding;  // pixels before each line's first
};

// Depthwise convolution and pooling. A thread takes a run of channels, at a *strip* of positions along the width.
struct DirectArguments {
  static constexpr int kStrip = 4;

  backends::ExprArguments epilogue;
  backends::Strided x;
  backends::Strided w;  // [taps..., filter]
  WindowAxis window[kSpatialAxes];
  int32_t sizes[kSpatialAxes];  // of x
  uint32_t width;               // of the result
  Divider group_filters;
  uint32_t first_image;
  uint32_t count;  // of threads
  // Threads go through [image, depth, strip, height, run] if a pixel's channels are close in memory, and otherwise
  // through [image, run, depth, height, strip]. The divider is the last axis, and the raster those before it.
  bool channels_are_close;
  Divider fastest;
  Raster slower;
};

}  // namespace kernelc::cuda
