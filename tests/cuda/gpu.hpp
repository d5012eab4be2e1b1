// The GPU that KERNELC_BACKEND names, real or simulated. The simulator is opened and never linked, so that its
// entry points can't take the place of a real driver's.
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <kernelc/kernelc.hpp>

#include "tools/ptxsim/ptxsim.h"

// Two steps, so that cuda.h first turns the name into that of its current version.
#define KC_SYMBOL_OF(function) #function
#define KC_DRIVER(function) kernelc::testing::driver_function<decltype(function)>(KC_SYMBOL_OF(function))

namespace kernelc::testing {

// A rehearsal of `cuda` is not: it has to take the path that a real GPU will.
inline bool is_simulated() {
  static const bool simulated = Context().setting("backend").starts_with("sim:");
  return simulated;
}

template <class Signature>
Signature* driver_function(const char* name) {
  static const std::filesystem::path simulator =
      std::filesystem::canonical("/proc/self/exe").parent_path() / "../lib/libptxsim.so";
  static void* const library = dlopen(is_simulated() ? simulator.c_str() : "libcuda.so.1", RTLD_NOW);
  void* const found = library != nullptr ? dlsym(library, name) : nullptr;
  if (found == nullptr) throw std::runtime_error(std::string("no CUDA driver provides ") + name);
  return reinterpret_cast<Signature*>(found);
}

inline const std::string& architecture() {
  static const std::string name = Device(Context()).architecture();
  return name;
}

// Sizes are written for 4 multiprocessors, as the simulator has. With this many times the work, each of the
// device's has as much to do: as many waves, and as many turns of a persistent block.
inline int64_t device_scale() {
  const Device device{Context()};
  CUdevice handle = 0;
  int multiprocessors = 0;
  EXPECT_EQ(KC_DRIVER(cuDeviceGet)(&handle, device.location().device_id), CUDA_SUCCESS);
  EXPECT_EQ(KC_DRIVER(cuDeviceGetAttribute)(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle),
            CUDA_SUCCESS);
  return std::max(multiprocessors / 4, 1);
}

// On the simulator only. The sum over the kernels whose names hold this.
inline ptxsim_counters counters_of(const char* kernel) {
  ptxsim_counters counters{};
  EXPECT_GT(KC_DRIVER(ptxsim_read_counters)(kernel, &counters), 0) << kernel << " did not run";
  return counters;
}

inline void reset_counters() {
  if (is_simulated()) KC_DRIVER(ptxsim_reset_counters)();
}

inline void expect_no_simulator_report() {
  if (!is_simulated()) return;
  EXPECT_STREQ(KC_DRIVER(ptxsim_last_report)(), "");
  KC_DRIVER(ptxsim_clear_report)();
}

}  // namespace kernelc::testing
