#include "bench/gpu/cusolver.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <vector>

namespace kernelc::bench {
namespace {

void* symbol(const char* name) {
  // The release that goes with the cuBLAS which this program is linked to.
  static void* const library = [] {
    void* opened = dlopen(fmt::format("libcusolver.so.{}", CUSOLVER_VER_MAJOR).c_str(), RTLD_NOW);
    if (opened == nullptr) throw std::runtime_error(fmt::format("cuSOLVER can't be opened: {}", dlerror()));
    return opened;
  }();
  void* found = dlsym(library, name);
  if (found == nullptr) throw std::runtime_error(fmt::format("cuSOLVER lacks {}", name));
  return found;
}

void check(const char* name, cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("{} gave the status {}", name, static_cast<int>(status)));
}

#define KC_CUSOLVER_FUNCTION(name) reinterpret_cast<decltype(&(name))>(symbol(#name))
#define KC_CUSOLVER(name, ...) check(#name, KC_CUSOLVER_FUNCTION(name)(__VA_ARGS__))

struct Workspaces {
  Workspaces(const Device& device, size_t device_bytes, size_t host_bytes)
      : on_device(device.allocate(device_bytes)), on_host(host_bytes) {}

  std::shared_ptr<void> on_device;
  std::vector<char> on_host;
};

}  // namespace

Cusolver::Cusolver(const Device& device) : device_(device) {
  if (const cudaError_t status = cudaSetDevice(device.location().device_id); status != cudaSuccess)
    throw std::runtime_error(cudaGetErrorString(status));
  cusolverDnHandle_t handle = nullptr;
  KC_CUSOLVER(cusolverDnCreate, &handle);
  handle_ = {handle, KC_CUSOLVER_FUNCTION(cusolverDnDestroy)};
  cusolverDnParams_t parameters = nullptr;
  KC_CUSOLVER(cusolverDnCreateParams, &parameters);
  parameters_ = {parameters, KC_CUSOLVER_FUNCTION(cusolverDnDestroyParams)};
}

std::function<void()> Cusolver::lu(int64_t n, double* a, int64_t* pivots, int* status) const {
  size_t device_bytes = 0;
  size_t host_bytes = 0;
  KC_CUSOLVER(cusolverDnXgetrf_bufferSize, handle_.get(), parameters_.get(), n, n, CUDA_R_64F, a, n, CUDA_R_64F,
              &device_bytes, &host_bytes);
  return [=, *this, room = std::make_shared<Workspaces>(device_, device_bytes, host_bytes)] {
    KC_CUSOLVER(cusolverDnXgetrf, handle_.get(), parameters_.get(), n, n, CUDA_R_64F, a, n, pivots, CUDA_R_64F,
                room->on_device.get(), device_bytes, room->on_host.data(), host_bytes, status);
  };
}

std::function<void()> Cusolver::lower_cholesky(int64_t n, double* a, int* status) const {
  size_t device_bytes = 0;
  size_t host_bytes = 0;
  KC_CUSOLVER(cusolverDnXpotrf_bufferSize, handle_.get(), parameters_.get(), CUBLAS_FILL_MODE_LOWER, n, CUDA_R_64F,
              a, n, CUDA_R_64F, &device_bytes, &host_bytes);
  return [=, *this, room = std::make_shared<Workspaces>(device_, device_bytes, host_bytes)] {
    KC_CUSOLVER(cusolverDnXpotrf, handle_.get(), parameters_.get(), CUBLAS_FILL_MODE_LOWER, n, CUDA_R_64F, a, n,
                CUDA_R_64F, room->on_device.get(), device_bytes, room->on_host.data(), host_bytes, status);
  };
}

}  // namespace kernelc::bench
