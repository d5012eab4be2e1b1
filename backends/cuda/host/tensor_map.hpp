// Tensor maps, which tell TMA how to copy boxes to and from shared memory. Making one neither allocates nor waits.
#pragma once

#include <array>

#include "backends/cuda/device/mainloop/tma_arguments.hpp"
#include "backends/cuda/host/target.hpp"

namespace kernelc::cuda {

struct Driver;

// Matrices whose terms are contiguous. The address and both strides are multiples of 16 bytes; no size is 0.
struct OperandLayers {
  const void* data;
  int64_t layers;
  int64_t rows;
  int64_t row_bytes;
  int64_t row_stride;  // in bytes
  int64_t layer_stride;
};

// Images for TMA's im2col mode. The axes run from the fastest: the bytes of a pixel, one to three spatial axes, and
// the batch. Along spatial axis i, windows start at every steps[i]th coordinate from lower[i] up to size - 1 +
// upper[i].
struct Im2colImages {
  const void* data;
  int rank;
  std::array<int64_t, 5> sizes;
  std::array<int64_t, 5> strides;  // in bytes
  std::array<int, 3> lower;
  std::array<int, 3> upper;
  std::array<int, 3> steps;

  static constexpr int kMostStep = 8;
  // A corner lies from minus this up to one less than it. The spatial axes share 16 bits.
  static constexpr int corner_limit(int spatial_axes) { return 1 << (16 / spatial_axes - 1); }
};

// Each function throws plugin::Failure if TMA can't address the tensor.
class TensorMaps {
 public:
  TensorMaps(const Driver& driver, MainLoop loop) : driver_(driver), loop_(loop) {}

  // For boxes of `box_rows` rows by one step, swizzled.
  TensorMap operand(const OperandLayers& x, int box_rows) const { return boxes(x, TmaShape::kStepBytes, box_rows); }

  // For boxes whose rows are 32, 64 or 128 bytes, in the swizzle of that width.
  TensorMap boxes(const OperandLayers& x, int box_row_bytes, int box_rows) const;

  // For [batch][row][head][byte], given from the fastest axis. A box is one step of some heads of some rows.
  using Axes = std::array<int64_t, 4>;
  TensorMap heads(const void* data, Axes sizes, Axes strides, int box_heads, int box_rows) const;

  // A box is one step of the channels, of the pixel at one tap of that many windows.
  TensorMap im2col(const Im2colImages& x, int windows) const;

 private:
  struct Tensor;
  TensorMap encode(const Tensor& tensor) const;

  const Driver& driver_;
  MainLoop loop_;
};

}  // namespace kernelc::cuda
