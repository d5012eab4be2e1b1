// The vector loops of `stencil`. Each takes contiguous runs of any length.
#pragma once

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

struct StencilKernels {
  // out[i] = the sum of weights[p] · rows[p][i], by fused multiply-adds in that order. The `count` numbers at
  // `next` are prefetched.
  template <class Real>
  using WeighRows = void (*)(const Real* const* rows, const Real* weights, int64_t taps, Real* out, int64_t count,
                             const Real* next);
  WeighRows<double> weigh_f64;
  WeighRows<float> weigh_f32;
  // Copies past the caches. A fence must follow before another thread reads.
  void (*stream)(void* to, const void* from, int64_t bytes);
  void (*fence)();

  template <class Real>
  WeighRows<Real> weigh_rows() const {
    if constexpr (std::is_same_v<Real, double>) {
      return weigh_f64;
    } else {
      return weigh_f32;
    }
  }
};

KC_TABLE_OF_EACH_PATH(StencilKernels, stencil_kernels)

}  // namespace kernelc::cpu
