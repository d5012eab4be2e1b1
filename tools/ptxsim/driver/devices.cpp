// Entry points for devices and contexts.
#include <cstdio>

#include "tools/ptxsim/device/machine.hpp"
#include "tools/ptxsim/driver/simulator.hpp"

using namespace kernelc::ptxsim;

namespace {

uint32_t attribute_of(const Architecture& architecture, CUdevice_attribute attribute) {
  const std::map<CUdevice_attribute, uint32_t> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture.sm / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture.sm % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, machine().multiprocessors},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kLanes},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kMaxThreadsPerBlock},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, kMaxBlock[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, kMaxBlock[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, kMaxBlock[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGrid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, kMaxGrid[1]},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, kMaxGrid[2]},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, architecture.threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, architecture.blocks_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kSharedBytesWithoutOptIn},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, architecture.shared_bytes_per_block()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, architecture.shared_kib_per_multiprocessor * 1024},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, kSharedBase},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, kRegistersPerMultiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, kRegistersPerMultiprocessor},
      {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, architecture.l2_mib << 20},
      {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 1},
  };
  // Every other attribute is a feature that the simulator lacks, or a rate, of which it knows nothing.
  return values.contains(attribute) ? values.at(attribute) : 0;
}

void check_context(Simulator& simulator, CUcontext context) {
  for (const CUctx_st& known : simulator.contexts) {
    if (&known == context && known.references > 0) return;
  }
  throw Fault(CUDA_ERROR_INVALID_CONTEXT, "the handle is not that of a live context");
}

}  // namespace

CUresult cuInit(unsigned int Flags) {
  return with_simulator([&](Simulator& simulator) {
    require_argument(Flags == 0, "cuInit takes no flags");
    simulator.initialised = true;
  });
}

CUresult cuDriverGetVersion(int* driverVersion) {
  return with_simulator([&](Simulator&) { answer(driverVersion, CUDA_VERSION); });
}

CUresult cuDeviceGetCount(int* count) {
  return driver_call([&](Simulator&) { answer(count, machine().devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return driver_call([&](Simulator& simulator) { answer(device, simulator.primary_context(ordinal).device); });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return driver_call([&](Simulator&) {
    require_argument(name != nullptr && len > 0, "there is no room for the name");
    std::snprintf(name, len, "%s", machine().name_of(architecture_of(dev)).c_str());
  });
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice dev) {
  return driver_call([&](Simulator&) {
    require_argument(attrib > 0 && attrib < CU_DEVICE_ATTRIBUTE_MAX, "unknown device attribute");
    answer(pi, attribute_of(architecture_of(dev), attrib));
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice dev) {
  return driver_call([&](Simulator& simulator) {
    architecture_of(dev);
    answer(bytes, simulator.memory.capacity());
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  return driver_call([&](Simulator& simulator) {
    answer(pctx, &simulator.primary_context(dev));
    ++(*pctx)->references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
  return driver_call([&](Simulator& simulator) {
    check_context(simulator, &simulator.primary_context(dev));
    --simulator.primary_context(dev).references;
  });
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
  return driver_call([&](Simulator& simulator) {
    check_context(simulator, ctx);
    context_stack().push_back(ctx);
  });
}

CUresult cuCtxPopCurrent(CUcontext* pctx) {
  return driver_call([&](Simulator&) {
    if (context_stack().empty()) throw Fault(CUDA_ERROR_INVALID_CONTEXT, "there is no context to pop");
    if (pctx != nullptr) *pctx = context_stack().back();
    context_stack().pop_back();
  });
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  return driver_call([&](Simulator& simulator) {
    if (ctx != nullptr) check_context(simulator, ctx);
    if (!context_stack().empty()) context_stack().pop_back();
    if (ctx != nullptr) context_stack().push_back(ctx);
  });
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return driver_call([&](Simulator&) { answer(pctx, context_stack().empty() ? nullptr : context_stack().back()); });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call([&](Simulator& simulator) { answer(device, simulator.context().device); });
}

CUresult cuCtxSynchronize() {
  return driver_call([](Simulator& simulator) {
    forbid_during_any_capture(simulator, "waiting for the device");
    simulator.end_overlap();
  });
}
