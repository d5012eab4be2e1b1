// What host and kernels must agree on for a `conv` that is an implicit product.
#pragma once

#include "backends/cuda/ops/convolution/arguments.hpp"
#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

// A convolution is a product for each group, whose rows are the result's positions and whose columns are filters.
// Its terms go through the *pieces* of each tap in turn. A piece is what a loader moves of one pixel at a time.
struct ConvArguments : MatmulArguments {
  Images x;  // from the panel's first image on
  int64_t group_bytes;
  int32_t tap_bytes;  // of a group's channels, of which the last piece may have fewer than it holds
  WindowAxis window[kSpatialAxes];
  Raster positions;  // in each image
  Raster taps;
  Divider tap_pieces;
  int32_t im2col_axes;  // the spatial axes of x's tensor map
  // The epilogue's tensors have the axes [image, depth, height, group, width, filter]. Where their strides allow,
  // all positions of all images count as one width.
  Raster result;

  KC_HD backends::Place<6> place_of(const backends::Place<3>& entry) const {
    const Raster::Point point = result[static_cast<uint32_t>(entry.at[1])];
    return {{point.box, point.at[0], point.at[1], entry.at[0], point.at[2], entry.at[2]}};
  }
};

// The generated traits add what those of a `matmul` do.
template <Element Type>
struct ConvTraits : MatmulTraits<OperandForm<Type>, OperandForm<Type>> {
  static constexpr bool kTransposes = false;
  static constexpr bool kIm2col = true;

  KC_HD static backends::Place<6> place_of(const MatmulArguments& job, const backends::Place<3>& entry) {
    return static_cast<const ConvArguments&>(job).place_of(entry);
  }
};

template <int Columns>
using ConvMmaTile = TileShape<128, Columns, Columns == 64 ? 32 : 64, Columns == 256 ? 64 : 32, 4>;
using ConvF64Tile = TileShape<64, 64, 32, 32, 4>;

}  // namespace kernelc::cuda
