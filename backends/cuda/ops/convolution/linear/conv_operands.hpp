// The operands of one launch of a convolution: whether its loop reads them in place, and how they are packed if
// not.
#pragma once

#include "backends/cuda/ops/convolution/linear/conv_kernels.hpp"

namespace kernelc::cuda {

class ConvOperands {
 public:
  ConvOperands(const backends::ConvOp& op, const ConvKernels& kernels, const backends::ConvOp::Launch& launch);

  bool can_pack() const;
  // Strides aren't known when the scratch is sized, so there is always room to pack all of w and a panel of x.
  int64_t room() const { return filter_room() + image_room(); }
  // How many images a launch takes.
  int64_t panel_images() const { return reads_images_in_place() ? batch_ : packed_panel_images(); }

  // Each packs what it must into its part of `room`, and fills in its part of the job. The tensor maps are for that
  // tile.
  void place_filters(ConvArguments& job, uint8_t* room, Queue& queue, const ConvKernels::Tiled& tile,
                     const TensorMaps& maps) const;
  void place_images(ConvArguments& job, int64_t first, int64_t count, uint8_t* room, Queue& queue,
                    const TensorMaps& maps) const;

 private:
  bool is_fed_by_tma() const { return kernels_.loop == ConvKernels::Loop::kTma; }
  bool may_pack_images() const { return kernels_.element_bytes == 2; }
  int64_t packed_panel_images() const;
  int64_t image_room() const;
  int64_t filter_room() const;
  bool reads_images_in_place() const;
  // Of a tap, if the taps of each filter are evenly spaced.
  static std::optional<int64_t> tap_stride(const Images& w);
  bool reads_filters_in_place() const;
  // The stride of the batch and of the axes that TMA takes as part of it.
  std::optional<int64_t> batch_stride(const Images& x, int64_t count) const;
  // The coordinate at which the last window starts.
  int64_t last_start(int axis) const;
  int corner_limit() const { return Im2colImages::corner_limit(kSpatialAxes - kernels_.first_im2col_axis()); }
  Im2colImages im2col_images(const Images& x, int64_t count) const;

  const backends::ConvOp& op_;
  const ConvKernels& kernels_;
  int64_t batch_;
  SpatialSizes positions_;
  Images x_;
  Images w_;
  PackedImages packed_x_;
  PackedImages packed_w_;
};

}  // namespace kernelc::cuda
