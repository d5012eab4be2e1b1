#include "backends/cuda/host/tensor_map.hpp"

#include <algorithm>
#include <bit>
#include <kernelc/plugin.hpp>

#include "backends/cuda/host/driver.hpp"

namespace kernelc::cuda {

// Axes run from the fastest.
struct TensorMaps::Tensor {
  static constexpr int kRank = 3;

  const void* data;
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  int64_t sizes[kRank];
  int64_t strides[kRank];  // in bytes
  int box_width;
  int box_height;
};

TensorMap TensorMaps::factor(const FactorLayers& x, int box_rows) const {
  return encode({.data = x.data,
                 .type = CU_TENSOR_MAP_DATA_TYPE_UINT8,
                 .swizzle = CU_TENSOR_MAP_SWIZZLE_128B,
                 .sizes = {x.row_bytes, x.rows, x.layers},
                 .strides = {1, x.row_stride, x.layer_stride},
                 .box_width = TmaShape::kStepBytes,
                 .box_height = box_rows});
}

TensorMap TensorMaps::encode(const Tensor& tensor) const {
  if (std::ranges::max(tensor.sizes) > int64_t{1} << 31) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "TMA can't reach beyond 2^31 along an axis of a factor");
  }
  cuuint64_t sizes[Tensor::kRank];
  cuuint64_t strides[Tensor::kRank];
  std::ranges::copy(tensor.sizes, sizes);
  std::ranges::copy(tensor.strides, strides);
  const cuuint32_t box[] = {static_cast<cuuint32_t>(tensor.box_width), static_cast<cuuint32_t>(tensor.box_height),
                            1};
  const cuuint32_t every_element[] = {1, 1, 1};
  CUtensorMap encoded{};
  driver_.check(
      driver_.encode_tensor_map(&encoded, tensor.type, Tensor::kRank, const_cast<void*>(tensor.data), sizes,
                                &strides[1], box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, tensor.swizzle,
                                CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describe a factor to TMA");
  auto map = std::bit_cast<TensorMap>(encoded);

  // Some drivers set bit 85 wrongly for tensors under 128 KiB, and Blackwell then faults now and then. The remedy
  // is from NVIDIA's release notes for driver 595.71.05. The driver's version doesn't tell which are affected.
  int64_t span = tensor.strides[0];
  for (int axis = 0; axis < Tensor::kRank; ++axis) span += (tensor.sizes[axis] - 1) * tensor.strides[axis];
  if (loop_ == MainLoop::kTcgen05 && span < int64_t{128} * 1024) map.words[1] &= ~(uint64_t{1} << 21);
  return map;
}

}  // namespace kernelc::cuda
