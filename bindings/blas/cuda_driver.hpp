// The CUDA driver that a caller of cuBLAS has already loaded. Its handles are pointers, so no header is needed.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <stdexcept>
#include <string>

namespace kernelc::blas {

// The function's status, or -1 if the process has no such function. The arguments must have its parameters' types.
template <class... Arguments>
int driver_status(const char* name, Arguments... arguments) {
  static constinit std::atomic<void*> driver = nullptr;
  if (driver == nullptr) driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  // A program may be linked to a driver of another name.
  void* const function = dlsym(driver != nullptr ? driver.load() : RTLD_DEFAULT, name);
  return function == nullptr ? -1 : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  constexpr int kNotInitialized = 3;
  constexpr int kInvalidContext = 201;
  const int status = driver_status(name, arguments...);
  if (status == -1 || status == kNotInitialized || status == kInvalidContext)
    throw std::runtime_error("the thread has no CUDA context");
  if (status != 0) throw std::runtime_error(name + (" gave CUDA's error " + std::to_string(status)));
}

}  // namespace kernelc::blas
