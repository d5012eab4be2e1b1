// The CUDA driver, opened at run time, and a device's primary context.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <unistd.h>

#include <kernelc/plugin.hpp>
#include <string>
#include <string_view>

namespace kernelc::cuda {

// Each entry point: its field, its name, and the version of the signature that it has in CUDA 12.0.
#define KC_DRIVER_ENTRY_POINTS(X)                                       \
  X(error_name, cuGetErrorName, 6000)                                   \
  X(error_string, cuGetErrorString, 6000)                               \
  X(init, cuInit, 2000)                                                 \
  X(get_version, cuDriverGetVersion, 2020)                              \
  X(device_count, cuDeviceGetCount, 2000)                               \
  X(device, cuDeviceGet, 2000)                                          \
  X(device_name, cuDeviceGetName, 2000)                                 \
  X(device_attribute, cuDeviceGetAttribute, 2000)                       \
  X(device_memory, cuDeviceTotalMem, 3020)                              \
  X(retain_context, cuDevicePrimaryCtxRetain, 7000)                     \
  X(release_context, cuDevicePrimaryCtxRelease, 11000)                  \
  X(push_context, cuCtxPushCurrent, 4000)                               \
  X(pop_context, cuCtxPopCurrent, 4000)                                 \
  X(synchronize_stream, cuStreamSynchronize, 2000)                      \
  X(memory_info, cuMemGetInfo, 3020)                                    \
  X(allocate, cuMemAlloc, 3020)                                         \
  X(free, cuMemFree, 3020)                                              \
  X(upload, cuMemcpyHtoDAsync, 3020)                                    \
  X(download, cuMemcpyDtoHAsync, 3020)                                  \
  X(fill, cuMemsetD8Async, 3020)                                        \
  X(load_module, cuModuleLoadData, 2000)                                \
  X(unload_module, cuModuleUnload, 2000)                                \
  X(function, cuModuleGetFunction, 2000)                                \
  X(set_function_attribute, cuFuncSetAttribute, 9000)                   \
  X(resident_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(encode_tensor_map, cuTensorMapEncodeTiled, 12000)                   \
  X(encode_im2col_map, cuTensorMapEncodeIm2col, 12000)                  \
  X(is_capturing, cuStreamIsCapturing, 10000)                           \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010)    \
  X(create_graph, cuGraphCreate, 10000)                                 \
  X(destroy_graph, cuGraphDestroy, 10000)                               \
  X(add_kernel, cuGraphAddKernelNode, 12000)                            \
  X(set_kernel_attribute, cuGraphKernelNodeSetAttribute, 11000)         \
  X(add_fill, cuGraphAddMemsetNode, 10000)                              \
  X(instantiate_graph, cuGraphInstantiateWithFlags, 11040)              \
  X(destroy_instantiated, cuGraphExecDestroy, 10000)                    \
  X(launch_graph, cuGraphLaunch, 10000)                                 \
  X(launch, cuLaunchKernelEx, 11060)

struct Driver {
  // Opens libcuda.so.1, or `simulator` if that is not null. The driver lives as long as the process.
  static const Driver& open(const char* simulator);

  // The state of libcuda.so.1, for `kernelc doctor`.
  static plugin::Dependency describe();

  // The child of a fork can't use what its parent had started, and must not even call the driver, whose locks
  // another thread may have held.
  bool is_inherited() const { return process != getpid(); }
  void require_own() const;

  // Throws plugin::Failure unless `result` is success. `action` follows the word "can't".
  void check(CUresult result, std::string_view action) const;

#define KC_FIELD(field, name, version) PFN_##name##_v##version field = nullptr;
  KC_DRIVER_ENTRY_POINTS(KC_FIELD)
#undef KC_FIELD
  // Null unless kernels may be launched as dependents, which graphs and captures allow since CUDA 12.3.
  PFN_cuGraphAddNode_v12030 add_node = nullptr;
  int cuda_version = 0;           // the newest that it supports, as 1000 · major + 10 · minor
  std::string_view image_suffix;  // of the compiled files that it loads
  pid_t process = getpid();
};

struct Gpu {
  CUdevice handle = 0;
  std::string name;
  int major = 0;
  std::string architecture;
  size_t memory_bytes = 0;
  int multiprocessors = 0;
};

int count_gpus(const Driver& driver);
Gpu describe_gpu(const Driver& driver, int ordinal);

// The context that the host's own CUDA code uses too.
class PrimaryContext {
 public:
  PrimaryContext(const Driver& driver, CUdevice device);
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  CUcontext handle() const { return context_; }

  // Makes the context current on this thread, and afterwards restores whichever was. Meanwhile this thread may
  // allocate, or wait for a stream, without ending a capture on another thread.
  class Scope {
   public:
    explicit Scope(const PrimaryContext& context, CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    CUstreamCaptureMode mode_;
  };

  // Calls `destroy` in the context. A garbage collector may do this during a capture, which a wait for the device
  // would end. So the capture mode is relaxed, and the waiting is left to the driver's own calls that free memory
  // and unload code. A failure has nobody to go to: it means that the context is lost, and its resources with it.
  template <class Destroy>
  void dispose(const Destroy& destroy) const noexcept {
    if (driver_.is_inherited() || driver_.push_context(context_) != CUDA_SUCCESS) return;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver_.exchange_capture_mode(&mode);
    destroy();
    driver_.exchange_capture_mode(&mode);
    CUcontext popped = nullptr;
    driver_.pop_context(&popped);
  }

 private:
  const Driver& driver_;
  CUdevice device_;
  CUcontext context_ = nullptr;
};

}  // namespace kernelc::cuda
