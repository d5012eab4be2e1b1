// Decides who runs each call: kernelc, or the real library. It counts both, for the summary.
#pragma once

#include "bindings/blas/product.hpp"

namespace kernelc::blas {

enum class Routine { kDgemm, kZgemm, kDsyrk, kCublasDgemm, kCublasZgemm };

enum class Outcome {
  kDone,
  kDeclined,  // c is as it was, and the real library should run the call
  kFailed,    // standard error has the cause, and c is not to be used
};

// It never fails. Without `can_decline`, there is no real library.
Outcome offer_on_host(Routine routine, const Product& product, bool can_decline) noexcept;
Outcome offer_on_stream(Routine routine, const Product& product, void* stream) noexcept;
// For a call that kernelc can't be offered. It warns if a contract was asked for.
Outcome pass_on(Routine routine, const Product& product, const char* cause) noexcept;

}  // namespace kernelc::blas
