// Loads of what a kernel only reads.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

// A kernel that is launched as a dependent starts while its inputs are still being written. `ld.global.nc` is
// outside the memory model, so ptxas may move it above await_prior_grids(). From sm_90 on, this is a plain load.
#if __CUDA_ARCH__ >= 900
#define KC_LOAD_GLOBAL(form, ...) asm volatile("ld.global." form ";" : __VA_ARGS__ : "l"(from))
#else
#define KC_LOAD_GLOBAL(form, ...) asm volatile("ld.global.nc." form ";" : __VA_ARGS__ : "l"(from))
#endif

KC_HD uint8_t load_global(const uint8_t* from) {
  uint32_t value;
  KC_LOAD_GLOBAL("u8 %0, [%1]", "=r"(value));
  return static_cast<uint8_t>(value);
}

KC_HD uint16_t load_global(const uint16_t* from) {
  uint16_t value;
  KC_LOAD_GLOBAL("u16 %0, [%1]", "=h"(value));
  return value;
}

KC_HD uint32_t load_global(const uint32_t* from) {
  uint32_t value;
  KC_LOAD_GLOBAL("u32 %0, [%1]", "=r"(value));
  return value;
}

KC_HD int32_t load_global(const int32_t* from) {
  int32_t value;
  KC_LOAD_GLOBAL("s32 %0, [%1]", "=r"(value));
  return value;
}

KC_HD double load_global(const double* from) {
  double value;
  KC_LOAD_GLOBAL("f64 %0, [%1]", "=d"(value));
  return value;
}

KC_HD uint4 load_global(const uint4* from) {
  uint4 value;
  KC_LOAD_GLOBAL("v4.u32 {%0, %1, %2, %3}, [%4]", "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w));
  return value;
}

#undef KC_LOAD_GLOBAL

}  // namespace kernelc::cuda
