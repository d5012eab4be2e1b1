// Entry points that make tensor maps, with the driver's limits.
#include <algorithm>
#include <cstring>

#include "tools/ptxsim/device/tensor_map.hpp"
#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

namespace {

void require_simulated(bool holds, const char* what) {
  if (!holds) throw Fault(CUDA_ERROR_NOT_SUPPORTED, fmt::format("tensor maps with {} are not simulated", what));
}

uint32_t element_bytes(CUtensorMapDataType type) {
  // In the order of CUtensorMapDataType. The types after these convert or unpack their elements.
  constexpr std::array<uint32_t, 10> kBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  require_simulated(static_cast<size_t>(type) < kBytes.size(), "this element type");
  return kBytes[type];
}

void store(const Simulator& simulator, CUtensorMap* out, TensorMap map, void* address) {
  require_simulated(architecture_of(simulator.context().device).sm >= 90, "a device before sm_90");
  require_argument(out != nullptr && reinterpret_cast<uintptr_t>(out) % alignof(CUtensorMap) == 0,
                   "a tensor map must be aligned as a CUtensorMap is");
  map.address = reinterpret_cast<uint64_t>(address);
  require_argument(map.address != 0 && map.address % kChunkBytes == 0,
                   "a tensor's address must be a multiple of 16");
  *out = {};
  std::memcpy(out, &map, sizeof map);
}

// What both modes are told.
struct Description {
  CUtensorMapDataType type;
  cuuint32_t rank;
  const cuuint64_t* sizes;
  const cuuint64_t* strides;
  const cuuint32_t* steps;
  CUtensorMapInterleave interleave;
  CUtensorMapSwizzle swizzle;
  CUtensorMapFloatOOBfill fill;
};

// All but the box.
TensorMap map_of(const Description& x) {
  require_argument(x.rank >= 1 && x.rank <= TensorMap::kMaxRank, "a tensor's rank must be 1 to 5");
  require_argument(x.sizes && x.strides && x.steps, "an array of the tensor map is null");
  require_simulated(x.interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaving");
  require_simulated(x.swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "swizzle atoms wider than 16 bytes");
  TensorMap map{.rank = static_cast<uint8_t>(x.rank),
                .swizzle_bytes = static_cast<uint8_t>(kChunkBytes << x.swizzle),
                .fills_with_nan = x.fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                .signature = TensorMap::kSignature};
  require_argument(!map.fills_with_nan || x.type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                   "only floats can be filled with NaN");
  for (uint32_t axis = 0; axis < x.rank; ++axis) {
    require_argument(x.sizes[axis] >= 1 && x.sizes[axis] <= uint64_t{1} << 32, "a tensor's size must be 1 to 2^32");
    require_argument(x.steps[axis] >= 1 && x.steps[axis] <= 8, "an element stride must be 1 to 8");
    require_argument(axis == 0 || (x.strides[axis - 1] % kChunkBytes == 0 && x.strides[axis - 1] >> 40 == 0),
                     "a tensor's stride must be a multiple of 16 below 2^40");
    map.sizes[axis] = x.sizes[axis];
    map.strides[axis] = axis == 0 ? element_bytes(x.type) : x.strides[axis - 1];
    map.steps[axis] = axis == 0 ? 1 : x.steps[axis];
  }
  return map;
}

void check_box_rows(const TensorMap& map) {
  const uint64_t row_bytes = map.box[0] * map.strides[0];
  require_argument(row_bytes % kChunkBytes == 0, "a box's rows must be a multiple of 16 bytes");
  if (map.swizzle_bytes == kChunkBytes) return;
  require_argument(row_bytes <= map.swizzle_bytes, "a box's rows must fit the swizzle's span");
  require_simulated(row_bytes == map.swizzle_bytes, "rows shorter than the swizzle's span");
}

uint16_t packed_corner(const TensorMap& map, const int* corner) {
  require_argument(corner != nullptr, "an array of the tensor map is null");
  const int limit = 1 << (map.corner_bits() - 1);
  int packed = 0;
  for (int axis = 0; axis < map.rank - 2; ++axis) {
    require_argument(corner[axis] >= -limit && corner[axis] < limit,
                     "a corner must fit 16, 8 or 5 signed bits, at rank 3, 4 or 5");
    packed |= (corner[axis] & (2 * limit - 1)) << axis * map.corner_bits();
  }
  return packed;
}

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
                                const cuuint32_t* boxDim, const cuuint32_t* elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*l2Promotion*/, CUtensorMapFloatOOBfill oobFill) {
  return driver_call([&](Simulator& simulator) {
    TensorMap map = map_of(
        {tensorDataType, tensorRank, globalDim, globalStrides, elementStrides, interleave, swizzle, oobFill});
    require_argument(boxDim != nullptr, "an array of the tensor map is null");
    for (uint32_t axis = 0; axis < tensorRank; ++axis) {
      require_argument(boxDim[axis] >= 1 && boxDim[axis] <= 256, "a box's size must be 1 to 256");
      map.box[axis] = (boxDim[axis] + map.steps[axis] - 1) / map.steps[axis];
    }
    check_box_rows(map);
    store(simulator, tensorMap, map, globalAddress);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                 void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
                                 const int* pixelBoxLowerCorner, const int* pixelBoxUpperCorner,
                                 cuuint32_t channelsPerPixel, cuuint32_t pixelsPerColumn,
                                 const cuuint32_t* elementStrides, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*l2Promotion*/,
                                 CUtensorMapFloatOOBfill oobFill) {
  return driver_call([&](Simulator& simulator) {
    require_argument(tensorRank >= 3, "in im2col mode, a tensor's rank must be 3 to 5");
    TensorMap map = map_of(
        {tensorDataType, tensorRank, globalDim, globalStrides, elementStrides, interleave, swizzle, oobFill});
    require_simulated(map.steps[tensorRank - 1] == 1, "a step over images");
    require_argument(channelsPerPixel >= 1 && channelsPerPixel <= 256, "a pixel's channels must be 1 to 256");
    require_argument(pixelsPerColumn >= 1 && pixelsPerColumn <= 1024, "a column's pixels must be 1 to 1024");
    map.is_im2col = true;
    map.box = {static_cast<uint16_t>(channelsPerPixel), static_cast<uint16_t>(pixelsPerColumn)};
    map.lower_corner = packed_corner(map, pixelBoxLowerCorner);
    map.upper_corner = packed_corner(map, pixelBoxUpperCorner);
    for (uint32_t axis = 1; axis < tensorRank - 1; ++axis)
      require_argument(map.first_start(axis) <= map.last_start(axis), "a bounding box must not be empty");
    check_box_rows(map);
    store(simulator, tensorMap, map, globalAddress);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* tensorMap, void* globalAddress) {
  return driver_call([&](Simulator& simulator) {
    TensorMap map{};
    if (tensorMap != nullptr) std::memcpy(&map, tensorMap, sizeof map);
    require_argument(map.signature == TensorMap::kSignature, "this is not an encoded tensor map");
    store(simulator, tensorMap, map, globalAddress);
  });
}
