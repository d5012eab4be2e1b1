// Entry points that allocate, copy, fill and describe memory.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

namespace {

// One end of a copy.
struct End {
  CUmemorytype type;
  uint64_t address;
  size_t pitch = 0;
};

End host(const void* pointer) { return {CU_MEMORYTYPE_HOST, reinterpret_cast<uint64_t>(pointer)}; }
End device(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }
End either(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }

std::byte* locate(const Simulator& simulator, const End& end, size_t row, size_t size) {
  const uint64_t address = end.address + row * end.pitch;
  const bool on_device = address >= kGlobalWindow;
  if (end.type != CU_MEMORYTYPE_DEVICE && !on_device) {
    require_argument(address != 0, "a host pointer is null");
    return reinterpret_cast<std::byte*>(address);
  }
  require_argument(end.type != CU_MEMORYTYPE_HOST, "a device address was given for a host pointer");
  std::byte* bytes = simulator.memory.find(address, size);
  if (bytes == nullptr)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "out of bounds: " + simulator.memory.explain(address, size));
  return bytes;
}

CUresult copy(End to, End from, size_t size, CUstream stream = nullptr, size_t rows = 1) {
  return driver_call([&](Simulator& simulator) {
    require_argument(rows <= 1 || (to.pitch >= size && from.pitch >= size), "a pitch is less than the width");
    simulator.submit(stream, [=](Simulator& state) {
      state.end_overlap();
      for (size_t row = 0; row < rows && size != 0; ++row) {
        std::memmove(locate(state, to, row, size), locate(state, from, row, size), size);
      }
    });
  });
}

template <class T>
Work filling(CUdeviceptr address, T value, size_t count) {
  require_argument(address % sizeof(T) == 0, "the address to fill is misaligned");
  return [=](Simulator& simulator) {
    simulator.end_overlap();
    if (count == 0) return;
    std::fill_n(reinterpret_cast<T*>(locate(simulator, device(address), 0, count * sizeof(T))), count, value);
  };
}

template <class T>
CUresult fill(CUdeviceptr address, T value, size_t count, CUstream stream = nullptr) {
  return driver_call([&](Simulator& simulator) { simulator.submit(stream, filling(address, value, count)); });
}

void check_allocation(Simulator& simulator, CUstream stream) {
  forbid_as_unsafe(simulator, "allocating or freeing memory");
  if (stream != nullptr) forbid_on_captured(simulator, stream, "on the simulator, allocating or freeing memory");
  simulator.context();
}

End corner(CUmemorytype type, const void* pointer, CUdeviceptr address, size_t x, size_t y, size_t pitch) {
  return {type, (type == CU_MEMORYTYPE_HOST ? host(pointer).address : address) + y * pitch + x, pitch};
}

void describe_pointer(Simulator& simulator, void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const Allocation& allocation = *simulator.memory.nearest(address);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer(static_cast<CUcontext*>(data), &simulator.primary_context(allocation.device));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return answer(static_cast<unsigned*>(data), CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return answer(static_cast<CUdeviceptr*>(data), address);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer(static_cast<unsigned*>(data), 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer(static_cast<int*>(data), allocation.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(static_cast<CUdeviceptr*>(data), allocation.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(static_cast<size_t*>(data), allocation.size);
    default:
      throw Fault(CUDA_ERROR_NOT_SUPPORTED, "this pointer attribute is not simulated");
  }
}

}  // namespace

Work kernelc::ptxsim::fill_work(CUdeviceptr address, uint32_t value, size_t element_bytes, size_t count) {
  if (element_bytes == 1) return filling<uint8_t>(address, value, count);
  if (element_bytes == 2) return filling<uint16_t>(address, value, count);
  require_argument(element_bytes == 4, "the elements of a fill have 1, 2 or 4 bytes");
  return filling(address, value, count);
}

CUresult cuMemAllocAsync(CUdeviceptr* dptr, size_t bytesize, CUstream hStream) {
  return driver_call([&](Simulator& simulator) {
    check_allocation(simulator, hStream);
    require_argument(dptr != nullptr && bytesize != 0, "an allocation needs a result pointer and a size");
    simulator.failing_allocation.count(CUDA_ERROR_OUT_OF_MEMORY);
    *dptr = simulator.memory.allocate(simulator.context().device, bytesize);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
  return driver_call([&](Simulator& simulator) {
    check_allocation(simulator, hStream);
    simulator.end_overlap();
    if (dptr != 0) simulator.memory.free(dptr);
  });
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) { return cuMemAllocAsync(dptr, bytesize, nullptr); }
CUresult cuMemFree(CUdeviceptr dptr) { return cuMemFreeAsync(dptr, nullptr); }

CUresult cuMemAllocHost(void** pp, size_t bytesize) {
  return driver_call([&](Simulator& simulator) {
    simulator.context();
    answer(pp, operator new(bytesize));
  });
}

CUresult cuMemFreeHost(void* p) {
  return driver_call([&](Simulator&) { operator delete(p); });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return driver_call([&](Simulator& simulator) {
    answer(free, simulator.memory.available(simulator.context().device));
    answer(total, simulator.memory.capacity());
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr ptr) {
  // Hosts ask this to learn whether a pointer is the device's, so "no" is an answer and gets no report.
  bool known = false;
  const CUresult result = driver_call([&](Simulator& simulator) {
    known = simulator.memory.find(ptr, 1) != nullptr;
    if (known) describe_pointer(simulator, data, attribute, ptr);
  });
  return result == CUDA_SUCCESS && !known ? CUDA_ERROR_INVALID_VALUE : result;
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount) {
  return copy(either(dst), either(src), ByteCount);
}
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream) {
  return copy(either(dst), either(src), ByteCount, hStream);
}
CUresult cuMemcpyHtoD(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount) {
  return copy(device(dstDevice), host(srcHost), ByteCount);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void* srcHost, size_t ByteCount, CUstream hStream) {
  return copy(device(dstDevice), host(srcHost), ByteCount, hStream);
}
CUresult cuMemcpyDtoH(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount) {
  return copy(host(dstHost), device(srcDevice), ByteCount);
}
CUresult cuMemcpyDtoHAsync(void* dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return copy(host(dstHost), device(srcDevice), ByteCount, hStream);
}
CUresult cuMemcpyDtoD(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount) {
  return copy(device(dstDevice), device(srcDevice), ByteCount);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream) {
  return copy(device(dstDevice), device(srcDevice), ByteCount, hStream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* pCopy, CUstream hStream) {
  if (pCopy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_MEMCPY2D& c = *pCopy;
  return copy(corner(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch),
              corner(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch), c.WidthInBytes,
              hStream, c.Height);
}

CUresult cuMemcpy2D(const CUDA_MEMCPY2D* pCopy) { return cuMemcpy2DAsync(pCopy, nullptr); }

CUresult cuMemsetD8(CUdeviceptr dstDevice, unsigned char uc, size_t N) { return fill(dstDevice, uc, N); }
CUresult cuMemsetD16(CUdeviceptr dstDevice, unsigned short us, size_t N) { return fill(dstDevice, us, N); }
CUresult cuMemsetD32(CUdeviceptr dstDevice, unsigned int ui, size_t N) { return fill(dstDevice, ui, N); }
CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
  return fill(dstDevice, uc, N, hStream);
}
CUresult cuMemsetD16Async(CUdeviceptr dstDevice, unsigned short us, size_t N, CUstream hStream) {
  return fill(dstDevice, us, N, hStream);
}
CUresult cuMemsetD32Async(CUdeviceptr dstDevice, unsigned int ui, size_t N, CUstream hStream) {
  return fill(dstDevice, ui, N, hStream);
}
