// cuBLAS calls whose matrices a program can't take as they lie: batches given by arrays of pointers, and an addend
// that is not the result. A kernel copies them on the call's stream, so the host never waits to read the pointers.
#pragma once

#include <optional>

#include "bindings/blas/router.hpp"

namespace kernelc::blas {

struct Staging {
  // Each is null, or an array on the device with an address for each matrix of the batch. The Matrix is then
  // described as if that array were its memory.
  const void* a_list = nullptr;
  const void* b_list = nullptr;
  const void* c_list = nullptr;
  // What beta multiplies, if that is not the result.
  std::optional<Matrix> addend;
  const void* addend_list = nullptr;
};

// As offer_on_stream. Nothing is copied unless the call is taken.
Outcome offer_staged(const char* routine, const Call& call, const Staging& staging, void* stream) noexcept;

}  // namespace kernelc::blas
