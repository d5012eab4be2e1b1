// A block marches along the slowest axis, with the planes that its taps reach in a ring in shared memory.
//
// A Traits has Real, Method, Taps, Epilogue, kBoundary, and tile(), a StencilTile.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"
#include "backends/cuda/ops/stencil/sums.cuh"

namespace kernelc::cuda {

enum class Boundary { kZero, kPeriodic, kKeep };

// Moves a coordinate into the grid, or says that it stands for a zero.
template <Boundary Kind>
KC_HD bool bring_inside(int64_t& at, int64_t size) {
  if (static_cast<uint64_t>(at) < static_cast<uint64_t>(size)) return true;
  at = Kind == Boundary::kPeriodic ? (at % size + size) % size : 0;
  return Kind == Boundary::kPeriodic;
}

// Reads taps straight from global memory.
template <class Traits>
class FarReader {
 public:
  using Real = typename Traits::Real;

  KC_HD FarReader(const StencilArguments& job, const Place<3>& corner, int64_t /*end*/)
      : job_(job), corner_(corner) {
    --corner_.at[0];
  }

  KC_HD void advance() { ++corner_.at[0]; }

  KC_HD Real at(int row, int column, const Tap& tap) const {
    Place<3> place{{corner_.at[0], corner_.at[1] + row, corner_.at[2] + column}};
    bool is_inside = true;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis)
      is_inside &= bring_inside<Traits::kBoundary>(place.at[axis] += tap.offset[axis], job_.sizes[axis]);
    return is_inside ? *place.template in<const Real>(job_.u) : 0;
  }

 private:
  const StencilArguments& job_;
  Place<3> corner_;
};

template <class Traits>
class RingReader {
 public:
  using Real = typename Traits::Real;

  KC_HD RingReader(const StencilArguments& job, const Place<3>& corner, int64_t end)
      : job_(job), next_plane_(corner.at[0] - Traits::tile().before[0]), end_plane_(end + Traits::tile().after[0]) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int point = i * kBlockThreads + static_cast<int>(threadIdx.x);
      Place<2> place{{corner.at[1] + point / kPitch - kAbove, corner.at[2] + point % kPitch - kLeft}};
      const bool in_rows = bring_inside<Traits::kBoundary>(place.at[0], job.sizes[1]);
      const bool in_columns = bring_inside<Traits::kBoundary>(place.at[1], job.sizes[2]);
      offsets_[i] = place.offset_in(job.u);
      inside_ |= in_rows && in_columns ? 1U << i : 0;
    }
    __syncthreads();
#pragma unroll 1
    for (int slot = 0; slot < kPlanes - 1; ++slot) fetch(slot);
  }

  // To the first plane, or the next. The whole block must call it.
  KC_HD void advance() {
    await_copies<StencilTile::kPlanesAhead - 1>();
    __syncthreads();
    fetch(oldest_);
    oldest_ = oldest_ + 1 == kPlanes ? 0 : oldest_ + 1;
  }

  KC_HD Real at(int row, int column, const Tap& tap) const {
    const int slot = oldest_ + Traits::tile().before[0] + tap.offset[0];
    const Real* centre =
        ring() + (slot >= kPlanes ? slot - kPlanes : slot) * kPoints + (row + kAbove) * kPitch + column + kLeft;
    return centre[tap.offset[1] * kPitch + tap.offset[2]];
  }

 private:
  static constexpr int kAbove = Traits::tile().before[1];
  static constexpr int kLeft = Traits::tile().before[2];
  static constexpr int kPitch = Traits::tile().pitch();
  static constexpr int kPoints = Traits::tile().plane_points();
  static constexpr int kPlanes = Traits::tile().planes();
  static constexpr int kCopies = divide_up(kPoints, kBlockThreads);

  // As a pointer, from which the compiler can keep the taps' offsets as constants.
  KC_HD static Real* ring() {
    extern __shared__ __align__(128) uint8_t block_memory[];
    return reinterpret_cast<Real*>(block_memory);
  }

  KC_HD void fetch(int slot) {
    Place<3> plane{{next_plane_++}};
    if (plane.at[0] < end_plane_) {
      const uint32_t inside = bring_inside<Traits::kBoundary>(plane.at[0], job_.sizes[0]) ? inside_ : 0;
      const Real* first = plane.template in<const Real>(job_.u);
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        const int point = i * kBlockThreads + static_cast<int>(threadIdx.x);
        if ((i + 1) * kBlockThreads <= kPoints || point < kPoints)
          copy_async<sizeof(Real)>(dynamic_shared_address() + (slot * kPoints + point) * sizeof(Real),
                                   first + offsets_[i], (inside >> i & 1) != 0);
      }
    }
    commit_copies();
  }

  const StencilArguments& job_;
  int64_t next_plane_;
  int64_t end_plane_;
  int64_t offsets_[kCopies];
  uint32_t inside_ = 0;
  int oldest_ = kPlanes - 1;
};

template <class Traits, class Reader>
KC_HD void sweep_tile(const StencilArguments& job, const Place<3>& corner, int64_t end) {
  using Real = typename Traits::Real;
  constexpr StencilTile kTile = Traits::tile();
  constexpr int kPoints = StencilTile::kThreadPoints;
  constexpr int kRowStep = kTile.is_flat ? 0 : 1;
  constexpr int kColumnStep = kTile.is_flat ? kBlockThreads : 0;
  const int first_row = static_cast<int>(threadIdx.x) / kTile.columns() * kPoints;
  const int first_column = static_cast<int>(threadIdx.x) % kTile.columns();
  const auto place_of = [&](int64_t plane, int point) {
    return Place<3>{{plane, corner.at[1] + (first_row + point * kRowStep),
                     corner.at[2] + (first_column + point * kColumnStep)}};
  };
  const auto reaches_out = [&](const Place<3>& place, int axis) {
    return Traits::kBoundary == Boundary::kKeep &&
           (place.at[axis] < kTile.before[axis] || place.at[axis] + kTile.after[axis] >= job.sizes[axis]);
  };
  uint32_t existing = 0;
  uint32_t kept = 0;
#pragma unroll
  for (int point = 0; point < kPoints; ++point) {
    const Place<3> place = place_of(0, point);
    existing |= place.at[1] < job.sizes[1] && place.at[2] < job.sizes[2] ? 1U << point : 0;
    kept |= reaches_out(place, 1) || reaches_out(place, 2) ? 1U << point : 0;
  }

  Reader reader(job, corner, end);
  const auto value = [&](int point, const Tap& tap) {
    return reader.at(first_row + point * kRowStep, first_column + point * kColumnStep, tap);
  };
#pragma unroll 1
  for (int64_t plane = corner.at[0]; plane < end; ++plane) {
    // What the epilogue loads is on its way while the sums are made.
    ExprRun<typename Traits::Epilogue, 1> after[kPoints];
#pragma unroll
    for (int point = 0; point < kPoints; ++point)
      after[point].load(job.epilogue, place_of(plane, point), existing >> point & 1);
    reader.advance();
    Real sums[kPoints] = {};
    const uint32_t rejected = weigh_points<typename Traits::Method, typename Traits::Taps>(value, sums);
    const uint32_t copied = reaches_out(place_of(plane, 0), 0) ? ~0U : kept;
    if (((rejected | copied) & existing) != 0) {
#pragma unroll 1
      for (int point = 0; point < kPoints; ++point) {
        Real sum = sums[0];
        if ((copied >> point & 1) != 0) {
          sum = value(point, Tap{});
        } else if (((rejected & existing) >> point & 1) != 0) {
          sum = native_sum<typename Traits::Taps>(value, point);
          count_rejection(job.counters);
        }
        shift_down(sums);
        sums[kPoints - 1] = sum;
      }
    }
#pragma unroll
    for (int point = 0; point < kPoints; ++point) {
      Real handed[] = {sums[point]};
      after[point].compute(job.epilogue, handed);
      after[point].store(job.epilogue, place_of(plane, point), existing >> point & 1);
    }
  }
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) stencil(const __grid_constant__ StencilArguments job) {
  constexpr StencilTile kTile = Traits::tile();
  await_prior_grids();
  count_sums<typename Traits::Method>(job.counters, job.sizes[0] * job.sizes[1] * job.sizes[2]);
  for (int64_t item = blockIdx.x; item < job.tiles[0] * job.tiles[1] * job.tiles[2]; item += gridDim.x) {
    const int64_t line = item / job.tiles[2];
    const Place<3> corner{{line / job.tiles[1] * job.depth, line % job.tiles[1] * kTile.rows(),
                           item % job.tiles[2] * kTile.columns()}};
    const int64_t end = numerics::lesser(corner.at[0] + job.depth, job.sizes[0]);
    if constexpr (kTile.shared_bytes(sizeof(typename Traits::Real)) > 0) {
      sweep_tile<Traits, RingReader<Traits>>(job, corner, end);
    } else {
      sweep_tile<Traits, FarReader<Traits>>(job, corner, end);
    }
  }
}

}  // namespace kernelc::cuda
