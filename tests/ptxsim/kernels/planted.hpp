// The faults that can be planted in pipeline.cu and cluster.cu.
#pragma once

namespace kernelc::ptxsim {

enum class Planted : int {
  kNothing,
  kNoBarrierAfterInit,
  kTooFewBytes,
  kTooManyBytes,
  kNoWaitForFull,
  kNoWaitForEmpty,
  kEarlyRelease,
  kNoWaitForProduct,
  kNoProxyFence,
  kNoWaitForStore,
  kTooManyRegisters,
  kNoWgmmaFence,
  kWrongQuarter,
  kNoWaitForLoad,
  kNoDealloc,
  kOldDescriptor,
};

}  // namespace kernelc::ptxsim
