// The faults that can be planted in pipeline.cu, cluster.cu and pair.cu.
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
  kLoadForOneBlock,
  kNoMulticast,
  kNarrowProduct,
  kNoWaitForCommit,
  kOtherWarpFrees,
  kFreeBeforeBarrier,
};

}  // namespace kernelc::ptxsim
