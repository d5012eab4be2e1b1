// What the launchers of `conv` and `pool` share: views of their operands, the limits on sizes, and packing.
#pragma once

#include <optional>

#include "backends/common/ops/convolution/convolution.hpp"
#include "backends/cuda/host/operation.hpp"
#include "backends/cuda/ops/convolution/arguments.hpp"

namespace kernelc::cuda {

using SpatialSizes = std::array<int64_t, kSpatialAxes>;
using Window = std::array<backends::WindowForm::Axis, kSpatialAxes>;

// An axis of one element gets a stride of 0, since its own means nothing.
Images images_of(const kc_operand& operand);
// An empty axis counts as one point.
Raster raster_of(const SpatialSizes& sizes);
WindowAxis narrowed(const backends::WindowForm::Axis& axis);

// Kernels have coordinates of 32 bits.
void require_short_axes(std::string_view op, const Window& window, const kc_operand& x,
                        const backends::WindowForm::ResultShape& result);

// The stride of these axes taken as one, the last fastest, if they can be. It is 0 if there is only one point.
std::optional<int64_t> merged_stride(backends::Shape sizes, backends::Shape strides);

// Whether neighbouring pixels are closer in memory than a pixel's channels.
bool pixels_are_closer(const Images& x);

// The layout that `pack_images` makes.
struct PackedImages {
  static Kernel kernel(int element_bytes);

  int64_t line_bytes() const;
  int64_t image_bytes() const;
  // Whether that many images are within the kernel's limits.
  bool can_pack(int64_t count) const;
  // `kernel` is a place in the unit's kernels.
  Images pack(const Images& from, int64_t count, uint8_t* to, Queue& queue, size_t kernel) const;

  int element_bytes;
  SpatialSizes sizes;  // they may be more or less than the source's
  int64_t groups;
  int64_t group_channels;
  int64_t group_elements;  // with the zeros that follow the channels
  int64_t padding = 0;     // pixels before each line's first
};

}  // namespace kernelc::cuda
