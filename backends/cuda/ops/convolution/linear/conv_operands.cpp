#include "backends/cuda/ops/convolution/linear/conv_operands.hpp"

#include <algorithm>

#include "backends/cuda/ops/linear/matmul_operand.hpp"

namespace kernelc::cuda {
namespace {

// Whether the channels are contiguous, and each pixel starts a chunk. TMA also needs its strides to be positive.
bool has_aligned_pixels(const Images& x, int64_t count, int element_bytes) {
  const int piece = piece_bytes(element_bytes);
  const auto is_good = [&](int64_t size, int64_t stride) {
    return size == 1 || (stride > 0 && stride % piece == 0);
  };
  bool holds = reinterpret_cast<uintptr_t>(x.data) % piece == 0 && is_good(count, x.image_bytes);
  for (int axis = 0; axis < kSpatialAxes; ++axis) holds &= is_good(x.sizes[axis], x.axis_bytes[axis]);
  return holds;
}

}  // namespace

ConvOperands::ConvOperands(const backends::ConvOp& op, const ConvKernels& kernels,
                           const backends::ConvOp::Launch& launch)
    : op_(op),
      kernels_(kernels),
      batch_(launch.sizes.batch),
      positions_{launch.depth, launch.height, launch.width},
      x_(images_of(launch.x)),
      w_(images_of(launch.w)),
      packed_x_{kernels.element_bytes,
                {x_.sizes[0], x_.sizes[1], x_.sizes[2]},
                op.groups,
                op.group_channels,
                kernels.group_elements},
      packed_w_{kernels.element_bytes,
                {w_.sizes[0], w_.sizes[1], w_.sizes[2]},
                1,
                op.group_channels,
                kernels.group_elements} {
  if (kernels.folds) {
    const auto& width = op.window[2];
    packed_x_.sizes[2] = std::max<int64_t>(launch.width - 1, 0) * width.stride + width.taps;
    packed_x_.padding = width.padding;
  }
  // Windows may lie further past x's end than a tensor map can say. Zeros then make x longer.
  for (int axis = 0; axis < kSpatialAxes && is_fed_by_tma(); ++axis) {
    int64_t& size = packed_x_.sizes[axis];
    size = axis < kernels.first_im2col_axis() ? positions_[axis]
                                              : std::max({size, int64_t{1}, last_start(axis) + 2 - corner_limit()});
  }
}

bool ConvOperands::can_pack() const {
  return packed_w_.can_pack(op_.groups * op_.group_filters) && (!may_pack_images() || packed_x_.can_pack(1));
}

int64_t ConvOperands::packed_panel_images() const {
  return std::max<int64_t>(MatmulOperand::kMostPanelBytes / std::max<int64_t>(packed_x_.image_bytes(), 1), 1);
}

int64_t ConvOperands::image_room() const {
  return may_pack_images() ? std::min(batch_, packed_panel_images()) * packed_x_.image_bytes() : 0;
}

int64_t ConvOperands::filter_room() const {
  return round_up(op_.groups * op_.group_filters * packed_w_.image_bytes(), kScratchAlignment);
}

bool ConvOperands::reads_images_in_place() const {
  if (!may_pack_images()) return true;
  const bool has_aligned_groups = op_.groups == 1 || op_.group_channels == kernels_.group_elements;
  return !kernels_.folds && has_aligned_groups && x_.channel_bytes == kernels_.element_bytes &&
         has_aligned_pixels(x_, batch_, kernels_.element_bytes) && std::ranges::equal(x_.sizes, packed_x_.sizes) &&
         (!is_fed_by_tma() || batch_stride(x_, batch_));
}

std::optional<int64_t> ConvOperands::tap_stride(const Images& w) {
  return merged_stride(SpatialSizes{w.sizes[0], w.sizes[1], w.sizes[2]}, w.axis_bytes);
}

bool ConvOperands::reads_filters_in_place() const {
  const int bytes = kernels_.element_bytes;
  if (kernels_.folds || (op_.group_channels > 1 && w_.channel_bytes != bytes) ||
      !has_aligned_pixels(w_, op_.groups * op_.group_filters, bytes)) {
    return false;
  }
  if (is_fed_by_tma()) return tap_stride(w_).has_value();
  // The other loops take a filter as one row of terms, so they would read whatever lies between two taps.
  return op_.group_channels == kernels_.group_elements &&
         (op_.tap_count() == 1 || tap_stride(w_) == op_.group_channels * bytes);
}

std::optional<int64_t> ConvOperands::batch_stride(const Images& x, int64_t count) const {
  const int64_t sizes[] = {count, x.sizes[0], x.sizes[1]};
  const int64_t strides[] = {x.image_bytes, x.axis_bytes[0], x.axis_bytes[1]};
  const size_t axes = 1 + kernels_.first_im2col_axis();
  return merged_stride({sizes, axes}, {strides, axes});
}

int64_t ConvOperands::last_start(int axis) const { return kernels_.window[axis].source(positions_[axis] - 1, 0); }

void ConvOperands::place_filters(ConvArguments& job, uint8_t* room, Queue& queue, const ConvKernels::Tiled& tile,
                                 const TensorMaps& maps) const {
  const int64_t filters = op_.groups * op_.group_filters;
  const Images w = reads_filters_in_place() ? w_ : packed_w_.pack(w_, filters, room, queue, kernels_.pack_kernel());
  ByteMatrices& values = job.work.operands.b.values;
  values = {w.data, op_.group_filters * w.image_bytes, w.image_bytes, kernels_.element_bytes};
  if (!is_fed_by_tma()) return;
  values.matrix_bytes = tap_stride(w).value_or(0);
  const OperandLayers layers{w.data,        op_.tap_count(),
                             filters,       op_.group_channels * kernels_.element_bytes,
                             w.image_bytes, values.matrix_bytes};
  job.maps.b = maps.operand(layers, tile.columns / tile.kernel.cluster_blocks);
}

void ConvOperands::place_images(ConvArguments& job, int64_t first, int64_t count, uint8_t* room, Queue& queue,
                                const TensorMaps& maps) const {
  job.x = x_;
  job.x.data += first * x_.image_bytes;
  job.group_bytes = op_.group_channels * x_.channel_bytes;
  if (!reads_images_in_place()) {
    job.x = packed_x_.pack(job.x, count, room + filter_room(), queue, kernels_.pack_kernel());
    job.group_bytes = kernels_.group_elements * kernels_.element_bytes;
  }
  if (kernels_.folds) {
    job.x.sizes[2] = positions_[2];
    job.x.axis_bytes[2] *= op_.window[2].stride;
  }
  if (op_.groups == 1) job.group_bytes = 0;
  job.work.operands.a.transposed = pixels_are_closer(job.x);
  SpatialSizes positions = positions_;
  if (is_fed_by_tma()) {
    std::fill_n(positions.begin(), kernels_.first_im2col_axis(), 1);
    job.im2col_axes = kSpatialAxes - kernels_.first_im2col_axis();
    job.maps.a = maps.im2col(im2col_images(job.x, count), TmaShape::kRows);
  }
  job.positions = raster_of(positions);
}

Im2colImages ConvOperands::im2col_images(const Images& x, int64_t count) const {
  const int first = kernels_.first_im2col_axis();
  Im2colImages images{.data = x.data,
                      .rank = kSpatialAxes - first + 2,
                      .sizes = {op_.groups * op_.group_channels * kernels_.element_bytes},
                      .strides = {1}};
  for (int axis = first; axis < kSpatialAxes; ++axis) {
    const int place = kSpatialAxes - 1 - axis;
    // What no window reaches is left out, if the corner could not lie so far before the end.
    const int64_t size = std::min<int64_t>(x.sizes[axis], last_start(axis) + 1 + corner_limit());
    images.sizes[place + 1] = size;
    images.strides[place + 1] = x.axis_bytes[axis];
    images.lower[place] = static_cast<int>(-kernels_.window[axis].padding);
    images.upper[place] = static_cast<int>(last_start(axis) - (size - 1));
    images.steps[place] = static_cast<int>(kernels_.window[axis].stride);
  }
  images.strides[images.rank - 1] = batch_stride(x, count).value_or(0);
  for (int axis = 0; axis < first; ++axis) count *= x.sizes[axis];
  images.sizes[images.rank - 1] = count;
  return images;
}

}  // namespace kernelc::cuda
