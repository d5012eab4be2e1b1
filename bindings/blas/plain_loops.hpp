// The last resort, when there is neither a device nor a real library.
#pragma once

#include "bindings/blas/call.hpp"

namespace kernelc::blas {

// Runs a host's call. It needs no memory and no library, and meets the standard contract.
void run_plainly(const Call& call);

}  // namespace kernelc::blas
