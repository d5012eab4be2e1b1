// Decides who runs each call: kernelc, or the real library. It counts both, for the summary.
#pragma once

#include <functional>

#include "bindings/blas/call.hpp"

namespace kernelc::blas {

enum class Outcome {
  kDone,
  kDeclined,  // the outputs are as they were, and the real library should run the call
  kFailed,    // standard error has the cause, and the outputs are not to be used
};

struct HostOffer {
  bool has_real = true;
  // Moving its operands takes longer than its arithmetic, so only a contract makes it worth taking.
  bool is_on_vectors = false;
};

// For a call whose matrices must be copied first. It is used only if the call is taken: it queues the copies, and
// gives the RunCall the same call on those. It may throw.
using RunCall = std::function<void(const Call&)>;
using AroundCall = std::function<void(const RunCall&)>;

// `routine` is the name in warnings and in the summary. A host's call never fails.
Outcome offer_on_host(const char* routine, const Call& call, HostOffer offer) noexcept;
Outcome offer_on_stream(const char* routine, const Call& call, void* stream,
                        const AroundCall& around = {}) noexcept;
// For a call that kernelc can't be offered. It warns if a contract was asked for.
Outcome pass_on(const char* routine, const Call& call, const char* cause) noexcept;
// Whether a host's calls on vectors are not taken, counted or warned of.
bool ignores_vectors() noexcept;

}  // namespace kernelc::blas
