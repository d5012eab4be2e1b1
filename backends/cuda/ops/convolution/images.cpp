#include "backends/cuda/ops/convolution/images.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {

Images images_of(const kc_operand& operand) {
  const auto stride = [&](int axis) {
    return operand.shape[axis] > 1 ? operand.strides[axis] * backends::bytes_of(operand.element) : 0;
  };
  const auto size = [&](int axis) { return static_cast<uint32_t>(operand.shape[axis]); };
  return {data_of<const uint8_t>(operand),
          stride(0),
          {stride(1), stride(2), stride(3)},
          stride(4),
          {size(1), size(2), size(3)}};
}

Raster raster_of(const SpatialSizes& sizes) {
  const auto by = [&](int axis) { return Divider::by(std::max<int64_t>(sizes[axis], 1)); };
  return {{by(0), by(1), by(2)}};
}

WindowAxis narrowed(const backends::WindowForm::Axis& axis) {
  const auto narrow = [](int64_t x) { return static_cast<int32_t>(x); };
  return {narrow(axis.taps),    narrow(axis.stride),         narrow(axis.dilation),
          narrow(axis.padding), narrow(axis.counted_before), narrow(axis.counted_after)};
}

void require_short_axes(std::string_view op, const Window& window, const kc_operand& x,
                        const backends::WindowForm::ResultShape& result) {
  bool holds = std::ranges::max(result) <= INT32_MAX && x.shape[4] <= INT32_MAX;
  for (int axis = 0; axis < kSpatialAxes && holds; ++axis) {
    const auto& along = window[axis];
    holds = std::max(x.shape[axis + 1] + along.padding + along.counted_after + along.dilation,
                     (result[axis + 1] - 1) * along.stride + along.taps * along.dilation) <= INT32_MAX;
  }
  backends::require(holds, op, "on a GPU, each axis must be shorter than 2^31, with its padding");
}

std::optional<int64_t> merged_stride(backends::Shape sizes, backends::Shape strides) {
  int64_t stride = 0;
  int64_t points = 1;
  for (size_t axis = sizes.size(); axis-- > 0; points *= sizes[axis]) {
    if (sizes[axis] == 1) continue;
    if (points == 1) stride = strides[axis];
    if (strides[axis] != stride * points) return std::nullopt;
  }
  return stride;
}

bool pixels_are_closer(const Images& x) {
  return x.axis_bytes[2] != 0 && (x.channel_bytes == 0 || std::abs(x.axis_bytes[2]) < std::abs(x.channel_bytes));
}

Kernel PackedImages::kernel(int element_bytes) {
  Kernel packer("pack_images", std::to_string(element_bytes));
  packer.is_helper = true;
  return packer;
}

int64_t PackedImages::line_bytes() const {
  const auto bytes = static_cast<int64_t>(size_product({sizes[2], groups, group_elements, element_bytes}));
  return round_up(bytes, piece_bytes(element_bytes));
}

int64_t PackedImages::image_bytes() const {
  return static_cast<int64_t>(size_product({sizes[0], sizes[1], line_bytes()}));
}

bool PackedImages::can_pack(int64_t count) const {
  return std::max(line_bytes() / element_bytes, groups * group_elements) <= INT32_MAX &&
         size_product({count, image_bytes()}) / piece_bytes(element_bytes) <= INT32_MAX;
}

Images PackedImages::pack(const Images& from, int64_t count, uint8_t* to, Queue& queue, size_t kernel) const {
  const int piece = piece_bytes(element_bytes);
  const int64_t pixel_bytes = groups * group_elements * element_bytes;
  const int64_t line_pieces = line_bytes() / piece;
  if (const int64_t pieces = count * image_bytes() / piece; pieces > 0) {
    const int64_t spacing = pixels_are_closer(from) && pixel_bytes % piece == 0 ? pixel_bytes / piece : 1;
    queue.start_whole(
        kernel, divide_up(pieces, kBlockThreads),
        PackImagesArguments{from, to, static_cast<uint32_t>(pieces), raster_of({sizes[0], sizes[1], line_pieces}),
                            Divider::by(line_pieces / spacing), static_cast<uint32_t>(spacing),
                            Divider::by(groups * group_elements), Divider::by(group_elements),
                            static_cast<uint32_t>(group_channels), static_cast<uint32_t>(padding)});
  }
  const auto size = [&](int axis) { return static_cast<uint32_t>(sizes[axis]); };
  return {to,
          image_bytes(),
          {sizes[1] * line_bytes(), line_bytes(), pixel_bytes},
          element_bytes,
          {size(0), size(1), size(2)}};
}

}  // namespace kernelc::cuda
