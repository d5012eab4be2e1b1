// Softmax and norms. A group of threads measures what the prologue yields for a row, and then hands the results to
// the epilogue. A row whose squares leave the safe range is scaled and measured again. `Traits` is as in
// row_share.cuh.
#pragma once

#include "backends/cuda/ops/core/norms.cuh"
#include "backends/cuda/ops/core/row_share.cuh"
#include "numerics/functions/norm_scale.hpp"

namespace kernelc::cuda {

template <class Real>
KC_HD Real eps_of(const NormalizeArguments& job) {
  return sizeof(Real) == sizeof(float) ? job.narrow_eps : static_cast<Real>(job.eps);
}

template <class Real>
KC_HD Real eps_at_scale(const NormalizeArguments& job, Real scale) {
  return scale == 1 ? eps_of<Real>(job) : static_cast<Real>(numerics::NormScale<Real>::scaled_eps(job.eps, scale));
}

// Whether a row must be measured again, and its `scale` if so. Threads merge together, so all of them measure again
// if one must, or `asks` to. With a scale of 1 they find what they had. The whole block must call it.
template <class Traits, class Real>
KC_HD bool measures_again(const NormalizeArguments& job, const RowShare<Traits>& share, const Moments<Real>& row,
                          Real& scale, bool asks = false) {
  if constexpr (!Traits::Norm::kSquares) return false;
  const Real variance = row.spread / row.count + eps_of<Real>(job);
  scale = share.exists() ? numerics::NormScale<Real>::of(row.center, variance) : 1;
  const bool must = asks || scale != 1;
  return share.group() <= kWarpThreads ? __any_sync(kWholeWarp, must) : __syncthreads_or(must);
}

// For rows that their threads can hold. It has a block for each item: around a loop, the compiler would keep so
// many addresses in registers that a block fewer would fit.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) normalize(const __grid_constant__ NormalizeArguments job) {
  using Norm = typename Traits::Norm;
  using Real = typename Norm::Real;
  await_prior_grids();
  const auto length = static_cast<int>(job.sizes[kColumnAxis]);
  const RowShare<Traits> share(job, blockIdx.x, 0, length);
  HeldShare<Traits> held(share);
  Moments<Real> row;
  Real scale = 1;
  Real eps = eps_of<Real>(job);
  bool is_far = false;
#pragma unroll 1
  for (bool is_first = true;; is_first = false) {
    row = Norm::of_held(held, share.group(), length, !is_first && scale == 1 && !is_far);
    // The rounding of a mean that dwarfs the row's deviations would show, so such a row is centered once more.
    is_far = row.center != 0 && row.center * row.center * Real{0x1p-16} > row.spread / row.count + eps;
    if (!is_first || !measures_again(job, share, row, scale, is_far)) break;
    held.replace([&](Real x) { return x * scale; });
    eps = eps_at_scale(job, scale);
  }
  const Real factor = Norm::factor(row, eps);
  held.finish([&](Real x) { return x * factor; });
}

// One thread's moments of its share, times `scale`.
template <class Traits, class Real>
KC_HD Moments<Real> measure_share(const RowShare<Traits>& share, Real scale) {
  using Norm = typename Traits::Norm;
  constexpr int kLayers = numerics::lesser(Traits::kLayers, 4);
  Moments<Real> own = Norm::none();
#pragma unroll 1
  for (typename Traits::Addressing::Index trip = 0; trip < share.trips(); trip += kLayers) {
    Real values[kLayers][Traits::kRun] = {};
    share.load(trip, values, false);
#pragma unroll
    for (int layer = 0; layer < kLayers; ++layer) {
#pragma unroll
      for (Real& value : values[layer]) value = Norm::kSquares ? value * scale : value;
      own = share.with_run(own, trip + layer, values[layer],
                           [](const auto&... given) { return Norm::with(given...); });
    }
  }
  return own;
}

// What the first launch found for this thread's part of the row, brought from the part's own scale to this one.
template <class Norm, class Real>
KC_HD Moments<Real> moments_of_part(const NormalizeArguments& job, int64_t row, Real scale) {
  if (threadIdx.x >= job.parts) return Norm::none();
  const Moments<Real> part = static_cast<const Moments<Real>*>(job.moments)[row * job.parts + threadIdx.x];
  if (part.scale == scale) return part;
  const Real ratio = scale / part.scale;
  return {part.center * ratio, part.spread * ratio * ratio, part.count};
}

// For longer rows, which it reads twice. An item is a block's rows, or a part of one row.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) normalize_long(const __grid_constant__ NormalizeArguments job) {
  using Norm = typename Traits::Norm;
  using Real = typename Norm::Real;
  using Index = typename Traits::Addressing::Index;
  using Passes = NormalizeArguments::Passes;
  constexpr int kFinished = numerics::lesser(RowShare<Traits>::kFinishedLayers, 2);
  await_prior_grids();
  const auto columns = static_cast<Index>(job.sizes[kColumnAxis]);
#pragma unroll 1
  for (Index item = blockIdx.x; item < static_cast<Index>(job.items); item += gridDim.x) {
    const Index blocks_before = job.parts == 1 ? item : static_cast<uint32_t>(item) / job.parts;
    const Index start = (item - blocks_before * job.parts) * static_cast<Index>(job.part_length);
    const Index length = numerics::lesser<Index>(job.part_length, columns - start);
    const RowShare<Traits> share(job, blocks_before, start, length);

    Moments<Real> row;
    Real scale = 1;
#pragma unroll 1
    for (bool is_first = true;; is_first = false) {
      row = Norm::merged(job.passes == Passes::kSecond ? moments_of_part<Norm>(job, share.row(), scale)
                                                       : measure_share(share, scale),
                         share.group(), job.passes == Passes::kFirst ? length : columns);
      if (!is_first || !measures_again(job, share, row, scale)) break;
    }
    row.scale = scale;
    if (job.passes == Passes::kFirst) {
      if (threadIdx.x == 0) static_cast<Moments<Real>*>(job.moments)[item] = row;
      continue;
    }

    const Real factor = Norm::factor(row, eps_at_scale(job, scale));
#pragma unroll 1
    for (Index trip = 0; trip < share.trips(); trip += kFinished) {
      Real values[kFinished][Traits::kRun] = {};
      share.load(trip, values, true);
      share.finish(trip, values, [&](Real x) { return Norm::centered(x, row) * factor; });
    }
  }
}

}  // namespace kernelc::cuda
