// Whether kernelc is predicted to be faster than the real library. No kernel is compiled to find out.
#pragma once

#include "bindings/blas/engine.hpp"

namespace kernelc::blas {

// These two need no device. A call that fails them would not gain on any.
bool is_large(const Call& call);
bool may_beat_the_host(const Call& call);

bool beats_the_host(Engine& engine, const Call& call);
bool beats_cublas(Engine& engine, const Call& call);

}  // namespace kernelc::blas
