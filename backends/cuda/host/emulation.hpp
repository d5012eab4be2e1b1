// What the ops that can emulate FP64 in registers share.
#pragma once

#include "backends/common/method.hpp"
#include "backends/cuda/device/emulation_arguments.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {

// The method's struct in device/slices.cuh.
inline std::string_view method_type(backends::Method method, const Target& target) {
  using enum backends::Method;
  if (method == kFp8) return slices_as_fp8(target) ? "Fp8Slices" : "F16Slices";
  return method == kNative ? "Native" : method == kInt8 ? "Int8Slices" : "WideIntegers";
}

inline EmulationCounters emulation_counters(const kc_launch& launch) {
  return {counter_of(launch, KC_COUNTER_PRODUCTS), counter_of(launch, KC_COUNTER_ENTRIES),
          counter_of(launch, KC_COUNTER_REJECTED), counter_of(launch, KC_COUNTER_REDONE)};
}

}  // namespace kernelc::cuda
