// Softmax and norms. A group of threads takes a row in two passes: the first measures what the prologue yields, and
// the second hands the result to the epilogue. What shared memory can't hold in between is read again. A row
// whose squares leave the safe range is scaled and measured again.
//
// `Traits` is a TileConfig with a Norm, a Prologue, an Epilogue, and the Blocks of its scaled output.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/device/patch.cuh"
#include "numerics/functions/norm_scale.hpp"

namespace kernelc::cuda {

// A Norm adds a run to a thread's moments, merges those of a group, and then applies them to a value.
template <class T>
struct Softmax {
  using Real = T;
  static constexpr bool kSquares = false;

  KC_HD static Real minus_infinity() { return -__uint_as_float(0x7F800000); }
  KC_HD static Moments<Real> none() { return {minus_infinity()}; }

  KC_HD static Real weight(Real x, Real highest) {
    const Real below = x - (highest == minus_infinity() ? 0 : highest);
    // The product's rounding costs no more than the difference's has, and this is a third of expf's instructions.
    return sizeof(Real) == sizeof(float) ? exp2f(below * 1.44269504F) : exp(below);
  }

  template <int N>
  KC_HD static void add(Moments<Real>& own, const Real (&run)[N], int count) {
    Real highest = own.center;
#pragma unroll
    for (int i = 0; i < N; ++i) highest = i < count ? max(highest, run[i]) : highest;
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) sum += weight(i < count ? run[i] : minus_infinity(), highest);
    own = {highest, fma(own.spread, weight(own.center, highest), sum)};
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    const Real highest = highest_of_group(own.center, group);
    return {highest, sum_of_group(own.spread * weight(own.center, highest), group), count};
  }

  KC_HD static Real factor(const Moments<Real>& row, Real /*eps*/) { return row.spread == 0 ? 0 : 1 / row.spread; }
  KC_HD static Real centered(Real x, const Moments<Real>& row) { return weight(x, row.center); }
};

template <class T>
struct RmsNorm {
  using Real = T;
  static constexpr bool kSquares = true;

  KC_HD static Moments<Real> none() { return {}; }

  template <int N>
  KC_HD static Real squares_around(Real center, const Real (&run)[N], int count) {
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) sum = i < count ? fma(run[i] - center, run[i] - center, sum) : sum;
    return sum;
  }

  template <int N>
  KC_HD static void add(Moments<Real>& own, const Real (&run)[N], int count) {
    own.spread += squares_around(0, run, count);
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    return {0, sum_of_group(own.spread, group), count};
  }

  KC_HD static Real factor(const Moments<Real>& row, Real eps) { return 1 / sqrt(row.spread / row.count + eps); }
  KC_HD static Real centered(Real x, const Moments<Real>& row) { return fma(x, row.scale, -row.center); }
};

// Distances are always taken from a mean, so a row that lies far from 0 loses nothing to cancellation.
template <class Real>
struct LayerNorm : RmsNorm<Real> {
  template <int N>
  KC_HD static void add(Moments<Real>& own, const Real (&run)[N], int count) {
    if (count == 0) return;
    Real sum = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) sum = i < count ? sum + run[i] : sum;
    const Real mean = count == N ? sum * (Real{1} / N) : sum / count;
    const Real gap = mean - own.center;
    const Real step = gap * (count / (own.count + count));
    own = {own.center + step,
           own.spread + fma(step * own.count, gap, RmsNorm<Real>::squares_around(mean, run, count)),
           own.count + count};
  }

  KC_HD static Moments<Real> merged(const Moments<Real>& own, int group, Real count) {
    const Real mean = sum_of_group(own.center * own.count, group) / count;
    const Real gap = own.center - mean;
    return {mean, sum_of_group(fma(gap * own.count, gap, own.spread), group), count};
  }
};

// One thread's share of a row, or of a part of one: a run in each trip that its group makes along it.
template <class Traits>
class RowShare {
 public:
  using Norm = typename Traits::Norm;
  using Real = typename Norm::Real;
  using Passes = NormalizeArguments::Passes;

  KC_HD RowShare(const NormalizeArguments& job, uint64_t item) : job_(job), group_(1 << job.row_shift) {
    const uint64_t rows_before = job.parts == 1 ? item : static_cast<uint32_t>(item) / job.parts;
    const int64_t start = static_cast<int64_t>(item - rows_before * job.parts) * job.part_length;
    row_ = (rows_before * kBlockThreads + threadIdx.x) >> job.row_shift;
    length_ = numerics::lesser(job.part_length, job.sizes[kColumnAxis] - start);
    first_ = backends::place_numbered<kRank, 1>(row_, job.sizes);
    first_.at[kRank - 1] = start + int64_t{threadIdx.x & (group_ - 1)} * N;
    end_ = row_ < job.rows ? start + length_ : 0;
    trips_ = ((length_ - 1) / N >> job.row_shift) + 1;
  }

  KC_HD Moments<Real> measure() const {
    const Real count = job_.passes == Passes::kFirst ? length_ : job_.sizes[kColumnAxis];
    Moments<Real> row = Norm::merged(job_.passes == Passes::kSecond ? of_part(1) : first_pass(), group_, count);
    if constexpr (Norm::kSquares) {
      const Real scale = row_ < job_.rows ? Scale::of(row.center, row.spread / count + eps_of(1)) : 1;
      // Threads merge together, so all of them measure again if one must. With a scale of 1 they find what they
      // had.
      if (group_ <= kWarpThreads ? __any_sync(kWholeWarp, scale != 1) : __syncthreads_or(scale != 1)) {
        row = Norm::merged(job_.passes == Passes::kSecond ? of_part(scale) : scaled_pass(scale), group_, count);
        row.scale = scale;
      }
    }
    return row;
  }

  KC_HD void finish(const Moments<Real>& row) const {
    const Real factor = Norm::factor(row, eps_of(row.scale));
#pragma unroll 1
    for (int64_t trip = 0; trip < trips_; ++trip) {
      const auto [first, count] = spot(trip);
      ExprRun<typename Traits::Epilogue, N> epilogue;
      epilogue.load(job_.epilogue, first, count);
      Real values[N] = {};
      if (is_held(trip)) {
        read_held(values, trip);
      } else {
        evaluate<typename Traits::Prologue>(job_.prologue, first, count, values);
      }
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = Norm::centered(values[i], row) * factor;
      epilogue.compute(job_.epilogue, values);
      epilogue.store(job_.epilogue, first, count);
      if constexpr (Traits::Blocks::kBlock > 0) {
        float yielded[N];
#pragma unroll
        for (int i = 0; i < N; ++i) yielded[i] = values[i];
        Traits::Blocks::to_scaled(yielded, count, first, job_.out.scales).store(job_.out.data, first, count);
      }
    }
  }

 private:
  using Scale = numerics::NormScale<Real>;

  static constexpr int kRank = Traits::kRank;
  static constexpr int N = Traits::kRun;
  static constexpr int kRunVectors = N * sizeof(Real) / sizeof(uint4);
  static constexpr int kHeldVectors = NormalizeArguments::kHeldBytes / sizeof(uint4);

  KC_HD Spot<kRank> spot(int64_t trip) const {
    Place<kRank> first = first_;
    first.at[kRank - 1] += trip * N << job_.row_shift;
    return {first, clamped_count<N>(end_ - first.at[kRank - 1])};
  }

  KC_HD bool is_held(int64_t trip) const {
    return job_.passes == Passes::kBoth && trip < kHeldVectors / kRunVectors;
  }

  KC_HD static uint4& held(int vector) {
    __shared__ uint4 all[kHeldVectors][kBlockThreads];
    return all[vector][threadIdx.x];
  }

  template <class Visit>
  KC_HD static void each_held_vector(Real (&values)[N], int trip, const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kRunVectors; ++i) visit(held(trip * kRunVectors + i), values + i * (N / kRunVectors));
  }

  KC_HD static void read_held(Real (&values)[N], int trip) {
    each_held_vector(values, trip, [](const uint4 held, void* value) { memcpy(value, &held, sizeof held); });
  }

  KC_HD Real eps_of(Real scale) const {
    return static_cast<Real>(scale == 1 ? job_.eps : Scale::scaled_eps(job_.eps, scale));
  }

  // What the first launch found for this thread's part of the row, brought from the part's own scale to this one.
  KC_HD Moments<Real> of_part(Real scale) const {
    if (threadIdx.x >= job_.parts) return Norm::none();
    const Moments<Real> part = static_cast<const Moments<Real>*>(job_.moments)[row_ * job_.parts + threadIdx.x];
    if (part.scale == scale) return part;
    const Real ratio = scale / part.scale;
    return {part.center * ratio, part.spread * ratio * ratio, part.count};
  }

  KC_HD Moments<Real> scaled_pass(Real scale) const {
    Moments<Real> own = Norm::none();
#pragma unroll 1
    for (int64_t trip = 0; trip < trips_; ++trip) {
      const auto [first, count] = spot(trip);
      Real values[N] = {};
      if (is_held(trip)) {
        read_held(values, trip);
      } else {
        ExprRun<typename Traits::Prologue, N> run;
        run.load(job_.prologue, first, count);
        run.compute(job_.prologue, values);
      }
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] *= scale;
      Norm::add(own, values, count);
    }
    return own;
  }

  // The prologue's stores wait for the last pass that reads their places, since they may be in place.
  KC_HD Moments<Real> first_pass() const {
    Moments<Real> own = Norm::none();
#pragma unroll 1
    for (int64_t trip = 0; trip < trips_; trip += Traits::kLayers) {
      ExprRun<typename Traits::Prologue, N> runs[Traits::kLayers];
#pragma unroll
      for (int i = 0; i < Traits::kLayers; ++i)
        runs[i].load(job_.prologue, spot(trip + i).first, spot(trip + i).count);
#pragma unroll
      for (int i = 0; i < Traits::kLayers; ++i) {
        if (trip + i == trips_) break;
        const auto [first, count] = spot(trip + i);
        Real values[N] = {};
        runs[i].compute(job_.prologue, values);
        Norm::add(own, values, count);
        if (!is_held(trip + i)) continue;
        runs[i].store(job_.prologue, first, count);
        each_held_vector(values, trip + i, [](uint4& held, const void* value) {
          uint4 vector;
          memcpy(&vector, value, sizeof vector);
          held = vector;
        });
      }
    }
    return own;
  }

  const NormalizeArguments& job_;
  int group_;
  int64_t row_;
  int64_t length_;
  int64_t end_;
  int64_t trips_;
  Place<kRank> first_;
};

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) normalize(const __grid_constant__ NormalizeArguments job) {
  await_prior_grids();
  for (int64_t item = blockIdx.x; item < job.items; item += gridDim.x) {
    const RowShare<Traits> share(job, item);
    auto moments = share.measure();
    if (job.passes != NormalizeArguments::Passes::kFirst) {
      share.finish(moments);
    } else if (threadIdx.x == 0) {
      static_cast<decltype(moments)*>(job.moments)[item] = moments;
    }
  }
}

}  // namespace kernelc::cuda
