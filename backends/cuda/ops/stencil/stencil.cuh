// A block marches along the slowest axis, with the planes that its taps reach in a ring in shared memory.
//
// A Traits has Addressing, Real, Method, Taps, Epilogue, kBoundary, and tile(), a StencilTile.
#pragma once

#include "backends/cuda/device/expr_layers.cuh"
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

// One that lies before the grid has wrapped around.
template <Boundary Kind>
KC_HD bool bring_inside(uint32_t& at, uint32_t size) {
  if (at < size) return true;
  const int32_t rest = static_cast<int32_t>(at) % static_cast<int32_t>(size);
  at = Kind != Boundary::kPeriodic ? 0 : rest < 0 ? rest + size : rest;
  return Kind == Boundary::kPeriodic;
}

template <class Traits>
using GridPlace = typename Traits::Addressing::template Place<3>;

// Reads taps straight from global memory.
template <class Traits>
class FarReader {
 public:
  using Real = typename Traits::Real;

  KC_HD FarReader(const StencilArguments& job, const Place<3>& corner, int64_t /*end*/)
      : job_(job), corner_(corner) {}

  KC_HD void advance(int64_t plane) { corner_.at[0] = plane; }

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
  using Index = typename Traits::Addressing::Index;

  KC_HD RingReader(const StencilArguments& job, const GridPlace<Traits>& corner, Index end) : job_(job), end_(end) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int point = i * kBlockThreads + static_cast<int>(threadIdx.x);
      GridPlace<Traits> place{{0, corner.at[1] + point / kPitch - kAbove, corner.at[2] + point % kPitch - kLeft}};
      const bool in_rows = bring_inside<Traits::kBoundary>(place.at[1], job.sizes[1]);
      const bool in_columns = bring_inside<Traits::kBoundary>(place.at[2], job.sizes[2]);
      offsets_[i] = place.offset_in(job.u);
      inside_ |= in_rows && in_columns ? 1U << i : 0;
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < Traits::tile().planes() - 1; ++i)
      fetch(i * kPlaneBytes, corner.at[0] + i - Traits::tile().before[0], corner.at[0] + i < end + kReach);
  }

  // To the first plane, or the next. The whole block must call it.
  KC_HD void advance(Index plane) {
    await_copies<StencilTile::kPlanesAhead - 1>();
    __syncthreads();
    const Index ahead = plane + StencilTile::kPlanesAhead;
    fetch(oldest_, ahead + Traits::tile().after[0], ahead < end_);
    oldest_ = slot_after_oldest(1);
  }

  KC_HD Real at(int row, int column, const Tap& tap) const {
    const Real* centre = plane_in(slot_after_oldest(Traits::tile().before[0] + tap.offset[0])) +
                         (row + kAbove) * kPitch + column + kLeft;
    return centre[tap.offset[1] * kPitch + tap.offset[2]];
  }

 private:
  static constexpr int kReach = Traits::tile().reach(0);
  static constexpr int kAbove = Traits::tile().before[1];
  static constexpr int kLeft = Traits::tile().before[2];
  static constexpr int kPitch = Traits::tile().pitch();
  static constexpr int kPoints = Traits::tile().plane_points();
  static constexpr uint32_t kPlaneBytes = kPoints * sizeof(Real);
  static constexpr uint32_t kRingBytes = Traits::tile().planes() * kPlaneBytes;
  static constexpr int kCopies = divide_up(kPoints, kBlockThreads);

  // As a pointer, from which the compiler can keep the taps' offsets as constants.
  KC_HD const Real* plane_in(uint32_t slot) const {
    return static_cast<const Real*>(__cvta_shared_to_generic(ring_ + slot));
  }

  // A slot is the byte of the ring at which a plane starts. Before the ring's end, the difference wraps around.
  KC_HD uint32_t slot_after_oldest(int planes) const {
    const uint32_t slot = oldest_ + planes * kPlaneBytes;
    return min(slot, slot - kRingBytes);
  }

  KC_HD void fetch(uint32_t slot, Index number, bool is_needed) {
    if (is_needed) {
      GridPlace<Traits> plane{{number}};
      // Where the rim is kept, nothing depends on what lies outside.
      const bool in_planes =
          bring_inside<Traits::kBoundary>(plane.at[0], job_.sizes[0]) || Traits::kBoundary == Boundary::kKeep;
      const auto first = plane.offset_in(job_.u);
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        const int point = i * kBlockThreads + static_cast<int>(threadIdx.x);
        if ((i + 1) * kBlockThreads <= kPoints || point < kPoints)
          copy_async<sizeof(Real)>(ring_ + slot + point * sizeof(Real),
                                   static_cast<const Real*>(job_.u.data) + (first + offsets_[i]),
                                   in_planes && (inside_ & 1U << i) != 0);
      }
    }
    commit_copies();
  }

  const StencilArguments& job_;
  Index end_;
  // Through a shuffle, or ptxas would work it out again for each plane.
  uint32_t ring_ = __shfl_sync(kWholeWarp, dynamic_shared_address(), 0);
  typename Traits::Addressing::Offset offsets_[kCopies];
  uint32_t inside_ = 0;
  uint32_t oldest_ = kRingBytes - kPlaneBytes;
};

template <class Traits, class Reader>
KC_HD void sweep_tile(const StencilArguments& job, const GridPlace<Traits>& corner,
                      typename Traits::Addressing::Index end) {
  using Index = typename Traits::Addressing::Index;
  using Real = typename Traits::Real;
  constexpr StencilTile kTile = Traits::tile();
  constexpr int kPoints = StencilTile::kThreadPoints;
  constexpr int kRowStep = kTile.is_flat ? 0 : 1;
  constexpr int kColumnStep = kTile.is_flat ? kBlockThreads : 0;
  int first_row = static_cast<int>(threadIdx.x) / kTile.columns() * kPoints;
  int first_column = static_cast<int>(threadIdx.x) % kTile.columns();
  const auto place_of = [&](Index plane, int point) {
    return GridPlace<Traits>{{plane, corner.at[1] + (first_row + point * kRowStep),
                              corner.at[2] + (first_column + point * kColumnStep)}};
  };
  const auto size = [&](int axis) { return static_cast<Index>(job.sizes[axis]); };
  const auto reaches_out = [&](const GridPlace<Traits>& place, int axis) {
    return Traits::kBoundary == Boundary::kKeep &&
           (place.at[axis] < kTile.before[axis] || place.at[axis] + kTile.after[axis] >= size(axis));
  };
  uint32_t existing = 0;
  uint32_t kept = 0;
#pragma unroll
  for (int point = 0; point < kPoints; ++point) {
    const auto place = place_of(0, point);
    existing |= place.at[1] < size(1) && place.at[2] < size(2) ? 1U << point : 0;
    kept |= reaches_out(place, 1) || reaches_out(place, 2) ? 1U << point : 0;
  }
  // Or the compiler would work these out again for each plane, to save their registers.
  asm volatile("" : "+r"(kept), "+r"(existing), "+r"(first_row), "+r"(first_column));

  Reader reader(job, corner, end);
  const auto value = [&](int point, const Tap& tap) {
    return reader.at(first_row + point * kRowStep, first_column + point * kColumnStep, tap);
  };
#pragma unroll 1
  for (Index plane = corner.at[0]; plane < end; ++plane) {
    // What the epilogue loads is on its way while the sums are made.
    ExprRun<typename Traits::Epilogue, 1> after[kPoints];
    const auto spot_of = [&](int point) {
      return Spot<3, typename Traits::Addressing>{place_of(plane, point), static_cast<int>(existing >> point & 1)};
    };
    load_layers<typename Traits::Addressing>(after, job.epilogue, spot_of);
    reader.advance(plane);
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
          count_redone(job.counters);
        }
        shift_down(sums);
        sums[kPoints - 1] = sum;
      }
    }
#pragma unroll
    for (int point = 0; point < kPoints; ++point) {
      Real handed[] = {sums[point]};
      after[point].compute(job.epilogue, handed);
    }
    store_layers<typename Traits::Addressing>(after, job.epilogue, spot_of);
  }
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) stencil(const __grid_constant__ StencilArguments job) {
  constexpr StencilTile kTile = Traits::tile();
  await_prior_grids();
  count_sums<typename Traits::Method>(job.counters, job.sizes[0] * job.sizes[1] * job.sizes[2]);
  using Index = typename Traits::Addressing::Index;
  const auto down = static_cast<Index>(job.tiles[1]);
  const auto across = static_cast<Index>(job.tiles[2]);
  const auto depth = static_cast<Index>(job.depth);
  for (Index item = blockIdx.x; item < static_cast<Index>(job.tiles[0]) * down * across; item += gridDim.x) {
    const Index line = item / across;
    const GridPlace<Traits> corner{
        {line / down * depth, line % down * kTile.rows(), item % across * kTile.columns()}};
    const Index end = numerics::lesser<Index>(corner.at[0] + depth, job.sizes[0]);
    if constexpr (kTile.shared_bytes(sizeof(typename Traits::Real)) > 0) {
      sweep_tile<Traits, RingReader<Traits>>(job, corner, end);
    } else {
      sweep_tile<Traits, FarReader<Traits>>(job, corner, end);
    }
  }
}

}  // namespace kernelc::cuda
