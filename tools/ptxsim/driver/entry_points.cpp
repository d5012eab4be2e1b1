// Entry points that look things up by name: other entry points, and errors.
#include <cuda.h>

#include <map>
#include <string_view>

namespace {

// cuda.h maps each name to its current version, whose signature is also that of CUDA 12.0 for all of these.
#define ENTRY(name) {#name, reinterpret_cast<void*>(&(name))}

void* find_entry_point(std::string_view symbol, int version) {
  // Its signature has had edges since CUDA 12.3.
  if (symbol == "cuGraphAddNode" && version >= 12030) return reinterpret_cast<void*>(&cuGraphAddNode_v2);
  static const std::map<std::string_view, void*> entry_points = {
      ENTRY(cuGetProcAddress),
      ENTRY(cuGetErrorName),
      ENTRY(cuGetErrorString),
      ENTRY(cuInit),
      ENTRY(cuDriverGetVersion),
      ENTRY(cuDeviceGetCount),
      ENTRY(cuDeviceGet),
      ENTRY(cuDeviceGetName),
      ENTRY(cuDeviceGetAttribute),
      ENTRY(cuDeviceTotalMem),
      ENTRY(cuDevicePrimaryCtxRetain),
      ENTRY(cuDevicePrimaryCtxRelease),
      ENTRY(cuCtxPushCurrent),
      ENTRY(cuCtxPopCurrent),
      ENTRY(cuCtxSetCurrent),
      ENTRY(cuCtxGetCurrent),
      ENTRY(cuCtxGetDevice),
      ENTRY(cuCtxSynchronize),
      ENTRY(cuStreamCreate),
      ENTRY(cuStreamDestroy),
      ENTRY(cuStreamSynchronize),
      ENTRY(cuStreamQuery),
      ENTRY(cuStreamIsCapturing),
      ENTRY(cuStreamWaitEvent),
      ENTRY(cuStreamBeginCapture),
      ENTRY(cuStreamEndCapture),
      ENTRY(cuThreadExchangeStreamCaptureMode),
      ENTRY(cuGraphCreate),
      ENTRY(cuGraphDestroy),
      ENTRY(cuGraphAddKernelNode),
      ENTRY(cuGraphKernelNodeSetAttribute),
      ENTRY(cuGraphAddMemsetNode),
      ENTRY(cuGraphInstantiateWithFlags),
      ENTRY(cuGraphExecDestroy),
      ENTRY(cuGraphLaunch),
      ENTRY(cuEventCreate),
      ENTRY(cuEventDestroy),
      ENTRY(cuEventRecord),
      ENTRY(cuEventSynchronize),
      ENTRY(cuEventQuery),
      ENTRY(cuEventElapsedTime),
      ENTRY(cuMemAlloc),
      ENTRY(cuMemFree),
      ENTRY(cuMemAllocAsync),
      ENTRY(cuMemFreeAsync),
      ENTRY(cuMemAllocHost),
      ENTRY(cuMemFreeHost),
      ENTRY(cuMemGetInfo),
      ENTRY(cuPointerGetAttribute),
      ENTRY(cuMemcpy),
      ENTRY(cuMemcpyAsync),
      ENTRY(cuMemcpyHtoD),
      ENTRY(cuMemcpyHtoDAsync),
      ENTRY(cuMemcpyDtoH),
      ENTRY(cuMemcpyDtoHAsync),
      ENTRY(cuMemcpyDtoD),
      ENTRY(cuMemcpyDtoDAsync),
      ENTRY(cuMemcpy2D),
      ENTRY(cuMemcpy2DAsync),
      ENTRY(cuMemsetD8),
      ENTRY(cuMemsetD16),
      ENTRY(cuMemsetD32),
      ENTRY(cuMemsetD8Async),
      ENTRY(cuMemsetD16Async),
      ENTRY(cuMemsetD32Async),
      ENTRY(cuModuleLoadData),
      ENTRY(cuModuleLoadDataEx),
      ENTRY(cuModuleUnload),
      ENTRY(cuModuleGetFunction),
      ENTRY(cuModuleGetGlobal),
      ENTRY(cuFuncGetAttribute),
      ENTRY(cuFuncSetAttribute),
      ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor),
      ENTRY(cuLaunchKernel),
      ENTRY(cuLaunchKernelEx),
      ENTRY(cuTensorMapEncodeIm2col),
      ENTRY(cuTensorMapEncodeTiled),
      ENTRY(cuTensorMapReplaceAddress),
  };
  const auto found = entry_points.find(symbol);
  return found == entry_points.end() ? nullptr : found->second;
}

struct ErrorText {
  CUresult result;
  const char* name;
  const char* meaning;
};

#define ERROR_TEXT(result, meaning) {result, #result, meaning}

// The results that the simulator can return.
constexpr ErrorText kErrors[] = {
    ERROR_TEXT(CUDA_SUCCESS, "no error"),
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialised"),
    ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "no such device"),
    ERROR_TEXT(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "no valid context"),
    ERROR_TEXT(CUDA_ERROR_NO_BINARY_FOR_GPU, "the code is for another architecture"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the kernel cannot run in clusters of that size"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "the PTX was refused"),
    ERROR_TEXT(CUDA_ERROR_FILE_NOT_FOUND, "a file could not be opened"),
    ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "no such name"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel went out of bounds"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too few resources for a launch"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_TIMEOUT, "a kernel deadlocked"),
    ERROR_TEXT(CUDA_ERROR_ASSERT, "a kernel's assertion failed"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a kernel misused an instruction"),
    ERROR_TEXT(CUDA_ERROR_MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    ERROR_TEXT(CUDA_ERROR_INVALID_ADDRESS_SPACE, "a kernel used an address of the wrong state space"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PC, "a kernel branched to nowhere"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "a kernel raced or trapped"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_STATE, "the stream is in the wrong state"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error ended the capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture"),
    ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "not simulated"),
    ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

CUresult error_text(CUresult result, const char* ErrorText::* field, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.result == result) *text = error.*field;
  }
  return *text == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** pStr) { return error_text(error, &ErrorText::name, pStr); }
CUresult cuGetErrorString(CUresult error, const char** pStr) {
  return error_text(error, &ErrorText::meaning, pStr);
}

CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t /*flags*/,
                          CUdriverProcAddressQueryResult* symbolStatus) {
  if (symbol == nullptr || pfn == nullptr || cudaVersion > CUDA_VERSION) return CUDA_ERROR_INVALID_VALUE;
  *pfn = find_entry_point(symbol, cudaVersion);
  if (symbolStatus != nullptr) {
    *symbolStatus = *pfn == nullptr ? CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND : CU_GET_PROC_ADDRESS_SUCCESS;
  }
  return CUDA_SUCCESS;
}
