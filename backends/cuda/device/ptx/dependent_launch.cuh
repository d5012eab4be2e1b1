// Programmatic dependent launch: from sm_90 on, a kernel may start before the one ahead of it has ended.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

// Waits until the earlier kernels have ended and their writes are visible, and then lets the next kernel start.
//
// A kernel that calls this anywhere is launched as a dependent, so every thread must call it before it touches
// global memory or exits. Setting up shared memory may come first. Allocating tensor memory must: otherwise the
// next kernel could take it, and then wait for this one for ever.
KC_HD void await_prior_grids() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace kernelc::cuda
