#include "backends/cuda/host/tensor_map.hpp"

#include <algorithm>
#include <bit>
#include <kernelc/plugin.hpp>

#include "backends/cuda/host/driver.hpp"

namespace kernelc::cuda {

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) && alignof(TensorMap) >= alignof(CUtensorMap));

// Of bytes, with axes that run from the fastest.
struct TensorMaps::Tensor {
  static constexpr int kMostAxes = 5;

  const void* data;
  int rank;
  std::array<int64_t, kMostAxes> sizes;
  std::array<int64_t, kMostAxes> strides;
  int box[kMostAxes];
  const Im2colImages* im2col = nullptr;
};

TensorMap TensorMaps::boxes(const OperandLayers& x, int box_row_bytes, int box_rows) const {
  return encode({.data = x.data,
                 .rank = 3,
                 .sizes = {x.row_bytes, x.rows, x.layers},
                 .strides = {1, x.row_stride, x.layer_stride},
                 .box = {box_row_bytes, box_rows, 1}});
}

TensorMap TensorMaps::heads(const void* data, Axes sizes, Axes strides, int box_heads, int box_rows) const {
  Tensor tensor{.data = data, .rank = 4, .box = {TmaShape::kStepBytes, box_heads, box_rows, 1}};
  std::ranges::copy(sizes, tensor.sizes.begin());
  std::ranges::copy(strides, tensor.strides.begin());
  return encode(tensor);
}

TensorMap TensorMaps::im2col(const Im2colImages& x, int windows) const {
  return encode({x.data, x.rank, x.sizes, x.strides, {TmaShape::kStepBytes, windows}, &x});
}

TensorMap TensorMaps::encode(const Tensor& tensor) const {
  if (std::ranges::max(tensor.sizes) > int64_t{1} << 31) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "TMA can't reach beyond 2^31 along an axis of a factor");
  }
  cuuint64_t sizes[Tensor::kMostAxes];
  cuuint64_t strides[Tensor::kMostAxes];
  std::ranges::copy(tensor.sizes, sizes);
  std::ranges::copy(tensor.strides, strides);
  // cuda.h has each stride include the axis before it. That of an axis of one element is never used, so it can.
  constexpr int64_t kStrideUnit = 16;
  constexpr cuuint64_t kLargestStride = (cuuint64_t{1} << 40) - kStrideUnit;
  for (int axis = 1; axis < tensor.rank; ++axis) {
    if (sizes[axis] > 1) continue;
    const cuuint64_t extent =
        std::min(sizes[axis - 1], kLargestStride / std::max<cuuint64_t>(strides[axis - 1], 1)) * strides[axis - 1];
    strides[axis] = round_up(static_cast<int64_t>(extent), kStrideUnit);
  }
  cuuint32_t box[Tensor::kMostAxes];
  std::ranges::copy(tensor.box, box);
  cuuint32_t steps[] = {1, 1, 1, 1, 1};
  const CUtensorMapSwizzle swizzle = box[0] == 32   ? CU_TENSOR_MAP_SWIZZLE_32B
                                     : box[0] == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                    : CU_TENSOR_MAP_SWIZZLE_128B;
  CUtensorMap encoded{};
  const auto describe = [&](auto entry_point, auto... box_shape) {
    driver_.check(entry_point(&encoded, CU_TENSOR_MAP_DATA_TYPE_UINT8, tensor.rank, const_cast<void*>(tensor.data),
                              sizes, &strides[1], box_shape..., steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                              CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
                  "describe a factor to TMA");
  };
  if (const Im2colImages* x = tensor.im2col) {
    std::copy_n(x->steps.begin(), tensor.rank - 2, steps + 1);
    describe(driver_.encode_im2col_map, x->lower.data(), x->upper.data(), box[0], box[1]);
  } else {
    describe(driver_.encode_tensor_map, box);
  }
  auto map = std::bit_cast<TensorMap>(encoded);

  // Some drivers set bit 85 wrongly for tensors under 128 KiB, and Blackwell then faults now and then. The remedy
  // is from NVIDIA's release notes for driver 595.71.05. The driver's version doesn't tell which are affected.
  int64_t span = tensor.strides[0];
  for (int axis = 0; axis < tensor.rank; ++axis) span += (tensor.sizes[axis] - 1) * tensor.strides[axis];
  if (loop_ == MainLoop::kTcgen05 && span < int64_t{128} * 1024) map.words[1] &= ~(uint64_t{1} << 21);
  return map;
}

}  // namespace kernelc::cuda
