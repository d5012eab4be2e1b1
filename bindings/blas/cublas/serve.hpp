// What the functions of cuBLAS and cuBLASLt share. Their enumerations are ints, and their handles are pointers, so
// none of their headers is needed.
#pragma once

#include <utility>

#include "bindings/blas/cublas/staging.hpp"
#include "bindings/blas/families.hpp"
#include "bindings/blas/real_library.hpp"

namespace kernelc::blas::cublas {

inline constexpr int kSuccess = 0;
inline constexpr int kNotInitialized = 1;
inline constexpr int kExecutionFailed = 13;
inline constexpr int kScalarsOnHost = 0;
inline constexpr int kScalarsOnDevice = 1;
// Not its pedantic or emulated forms, which ask for cuBLAS's own arithmetic.
inline constexpr int kComputeF64 = 70;
inline constexpr const char* kOtherComputeType = "its compute type is not CUBLAS_COMPUTE_64F";

// The doubles in an entry of that cudaDataType, or 0 if it is not FP64.
inline int width_of(int64_t type) {
  constexpr int kRealF64 = 1;
  constexpr int kComplexF64 = 5;
  return type == kRealF64 ? 1 : type == kComplexF64 ? 2 : 0;
}

inline std::optional<Operation> operation_of(int64_t code) {
  return code >= 0 && code <= 2 ? std::optional(static_cast<Operation>(code)) : std::nullopt;
}

// If not, cuBLAS at most scales the result, which meets every contract.
inline bool has_terms(const Call& call) { return call.batches > 0 && !call.c.is_empty() && !call.a.is_empty(); }
inline bool has_zero_alpha(const Call& call) { return !call.has_scalars_on_device && call.alpha.equals(0); }

// While cuBLAS runs a call that was passed on, its own calls to its other functions are passed on too.
inline thread_local bool is_within_real_call = false;

// Calls the real function unless `offer` deals with the call.
template <class Offer, class... Arguments>
int serve(RealSymbol& symbol, const void* caller, const Offer& offer, Arguments... arguments) {
  auto* const real = symbol.for_caller(caller).as<int(Arguments...)>();
  if (real == nullptr) return kNotInitialized;
  const Outcome outcome = is_within_real_call ? Outcome::kDeclined : offer();
  if (outcome != Outcome::kDeclined) return outcome == Outcome::kDone ? kSuccess : kExecutionFailed;
  const bool was_within = std::exchange(is_within_real_call, true);
  const int status = real(arguments...);
  is_within_real_call = was_within;
  return status;
}

}  // namespace kernelc::blas::cublas
