/* The simulator as libcuda.so.1, with the version that OLD_CUDA gives, or GPUs of the major version OLD_GPU. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void* simulated(const char* symbol) { return dlsym(dlopen(SIMULATOR, RTLD_NOW), symbol); }

static CUresult read_old(const char* variable, int* value) {
  if (getenv(variable) != NULL) *value = (int)strtol(getenv(variable), NULL, 10);
  return CUDA_SUCCESS;
}

static CUresult get_version(int* version) {
  *version = CUDA_VERSION;
  return read_old("OLD_CUDA", version);
}

static CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const CUresult result = ((__typeof__(&get_attribute))simulated("cuDeviceGetAttribute"))(value, attribute, device);
  return attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? read_old("OLD_GPU", value) : result;
}

CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* symbolStatus) {
  const CUresult result = ((__typeof__(&cuGetProcAddress))simulated("cuGetProcAddress_v2"))(
      symbol, pfn, cudaVersion, flags, symbolStatus);
  if (strcmp(symbol, "cuDriverGetVersion") == 0) *pfn = (void*)get_version;
  if (strcmp(symbol, "cuDeviceGetAttribute") == 0) *pfn = (void*)get_attribute;
  return result;
}
