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

}  // namespace

CUresult cuTensorMapEncodeTiled(CUtensorMap* tensorMap, CUtensorMapDataType tensorDataType, cuuint32_t tensorRank,
                                void* globalAddress, const cuuint64_t* globalDim, const cuuint64_t* globalStrides,
                                const cuuint32_t* boxDim, const cuuint32_t* elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*l2Promotion*/, CUtensorMapFloatOOBfill oobFill) {
  return driver_call([&](Simulator& simulator) {
    require_argument(tensorRank >= 1 && tensorRank <= TensorMap::kMaxRank, "a tensor's rank must be 1 to 5");
    require_argument(globalDim && globalStrides && boxDim && elementStrides, "an array of the tensor map is null");
    require_simulated(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaving");
    require_simulated(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "swizzle atoms wider than 16 bytes");
    TensorMap map{.rank = static_cast<uint8_t>(tensorRank),
                  .swizzle_bytes = static_cast<uint8_t>(kChunkBytes << swizzle),
                  .fills_with_nan = oobFill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                  .signature = TensorMap::kSignature};
    require_argument(!map.fills_with_nan || tensorDataType >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
                     "only floats can be filled with NaN");
    for (uint32_t axis = 0; axis < tensorRank; ++axis) {
      require_argument(globalDim[axis] >= 1 && globalDim[axis] <= uint64_t{1} << 32,
                       "a tensor's size must be 1 to 2^32");
      require_argument(boxDim[axis] >= 1 && boxDim[axis] <= 256, "a box's size must be 1 to 256");
      require_argument(elementStrides[axis] >= 1 && elementStrides[axis] <= 8, "an element stride must be 1 to 8");
      require_argument(
          axis == 0 || (globalStrides[axis - 1] % kChunkBytes == 0 && globalStrides[axis - 1] >> 40 == 0),
          "a tensor's stride must be a multiple of 16 below 2^40");
      map.sizes[axis] = globalDim[axis];
      map.strides[axis] = axis == 0 ? element_bytes(tensorDataType) : globalStrides[axis - 1];
      map.steps[axis] = axis == 0 ? 1 : elementStrides[axis];
      map.box[axis] = (boxDim[axis] + map.steps[axis] - 1) / map.steps[axis];
    }
    const uint64_t row_bytes = map.box[0] * map.strides[0];
    require_argument(row_bytes % kChunkBytes == 0, "a box's rows must be a multiple of 16 bytes");
    if (swizzle != CU_TENSOR_MAP_SWIZZLE_NONE) {
      require_argument(row_bytes <= map.swizzle_bytes, "a box's rows must fit the swizzle's span");
      require_simulated(row_bytes == map.swizzle_bytes, "rows shorter than the swizzle's span");
    }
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
