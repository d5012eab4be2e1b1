// A sparse matrix times vectors, one at a time. A long piece gets a whole warp, and shorter ones share one, each
// with pieces of about its own length.
//
// A Traits has Addressing, Value, Element, Method and Epilogue. Under AlignedAddressing there is one vector, and it
// and the values are contiguous.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/exact_sum.cuh"
#include "backends/cuda/device/slices.cuh"
#include "backends/cuda/ops/sparse/spmv_arguments.hpp"
#include "backends/cuda/ops/sparse/warp.cuh"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cuda::sparse {

inline constexpr int kLaneEntries = SpmvArguments::kLaneEntries;

// One vector of a launch.
template <class Traits>
class VectorProduct {
 public:
  using Sum = decltype(widen(typename Traits::Element{}));
  struct Terms {
    Sum values[kLaneEntries];
    Sum x[kLaneEntries];
  };

  KC_HD VectorProduct(const SpmvArguments& job, const Lines& lines, int vector)
      : job_(job),
        origin_{{vector == 0 ? 0 : vector / job.features, vector == 0 ? 0 : vector % job.features, 0}},
        columns_(lines.others.in(job.format)),
        places_(lines.places_in(job.format)),
        values_(Place<2>{{0, origin_.at[0]}}.template in<const typename Traits::Value>(job.values)),
        x_(origin_.template in<const typename Traits::Element>(job.x)) {}

  KC_HD Sum value(uint32_t entry) const { return widen(values_[places_[entry] * job_.values.strides[kRowAxis]]); }
  KC_HD Sum x(uint32_t entry) const { return widen(x_[columns_[entry] * job_.x.strides[kColumnAxis]]); }

  // Entries that are `step` apart, and zeros from `end` on.
  KC_HD Terms terms(uint32_t first, int step, uint32_t end) const {
    const int64_t value_stride = job_.values.strides[kRowAxis];
    const int64_t x_stride = job_.x.strides[kColumnAxis];
    const bool is_contiguous = kIsAligned || (value_stride == 1 && x_stride == 1);
    if (places_.array == nullptr && is_contiguous) return gather(first, step, end, {}, 1, 1);
    return gather(first, step, end, places_, kIsAligned ? 1 : value_stride, kIsAligned ? 1 : x_stride);
  }

  KC_HD void finish(int32_t row, Sum sum) const {
    Sum handed[] = {sum};
    if constexpr (kIsAligned) {
      evaluate<typename Traits::Epilogue>(job_.epilogue, AlignedPlace<1>{{static_cast<uint32_t>(row)}}, 1, handed);
    } else {
      evaluate<typename Traits::Epilogue>(job_.epilogue, Place<3>{{origin_.at[0], origin_.at[1], row}}, 1, handed);
    }
  }

 private:
  static constexpr bool kIsAligned = Traits::Addressing::kIsAligned;

  // All columns are asked for before any is used.
  KC_HD Terms gather(uint32_t first, int step, uint32_t end, Places places, int64_t value_stride,
                     int64_t x_stride) const {
    int32_t columns[kLaneEntries];
    Terms batch;
#pragma unroll
    for (int i = 0; i < kLaneEntries; ++i) {
      const uint32_t entry = first + i * step;
      columns[i] = entry < end ? load_global(columns_ + entry) : 0;
      batch.values[i] = entry < end ? widen(values_[places[entry] * value_stride]) : 0;
    }
#pragma unroll
    for (int i = 0; i < kLaneEntries; ++i)
      batch.x[i] = first + i * step < end ? widen(x_[columns[i] * x_stride]) : 0;
    return batch;
  }

  const SpmvArguments& job_;
  Place<3> origin_;
  const int32_t* columns_;
  Places places_;
  const typename Traits::Value* values_;
  const typename Traits::Element* x_;
};

// Gives every lane of a group the merged value. The whole warp must call it.
template <class T>
KC_HD T merge_lanes(T value, int lanes) {
#pragma unroll 1
  for (int apart = 1; apart < lanes; apart *= 2) value.merge(from_lane_xor(value, apart));
  return value;
}

// Calls visit(product, piece, its index, lanes, vector) in each warp. A lane with nothing to do has a line of -1.
template <class Traits, class Visit>
KC_HD void for_each_piece(const SpmvArguments& job, const Lines& lines, const Visit& visit) {
  using Index = typename Traits::Addressing::Index;
  const int vectors = Traits::Addressing::kIsAligned ? 1 : job.heads * job.features;
  const int groups = kWarpThreads >> job.lane_bits;
  const int tasks = lines.long_count + ((lines.piece_count - lines.long_count + groups - 1) >> (5 - job.lane_bits));
#pragma unroll 1
  for (int vector = 0; vector < vectors; ++vector) {
    const VectorProduct<Traits> product(job, lines, vector);
#pragma unroll 1
    for (auto task = static_cast<Index>(warp_in_grid()); task < tasks; task += warps_in_grid()) {
      const bool is_long = task < lines.long_count;
      const Index index =
          is_long ? task : lines.long_count + (task - lines.long_count) * groups + (lane_index() >> job.lane_bits);
      const Piece piece = index < lines.piece_count ? lines.pieces.in(job.format)[index] : Piece{-1, 0, 0, -1};
      visit(product, piece, index, is_long ? kWarpThreads : 1 << job.lane_bits, vector);
    }
  }
}

template <class Traits>
KC_HD auto native_sum(const VectorProduct<Traits>& product, const Piece& piece, int lanes) {
  numerics::SumState<typename VectorProduct<Traits>::Sum> state;
#pragma unroll 1
  for (uint32_t first = piece.begin + (lane_index() & (lanes - 1)); first < piece.end;
       first += lanes * kLaneEntries) {
    const auto terms = product.terms(first, lanes, piece.end);
#pragma unroll
    for (int i = 0; i < kLaneEntries; ++i) state.add_product(terms.values[i], terms.x[i]);
  }
  return merge_lanes(state, lanes).result();
}

// Each four lanes sum their 16 products. Their slices are one row of the first operand, and one column of the
// second, so only the diagonal is wanted, and one of the four lanes gets it.
template <class Unit>
KC_HD numerics::FixedSum sum_by_slices(const numerics::Normalized (&a)[kLaneEntries],
                                       const numerics::Normalized (&b)[kLaneEntries]) {
  constexpr int kTermBits = 4;
  int top = numerics::top_of_products(a, b);
  for (int apart = 1; apart < 4; apart *= 2) top = max(top, __shfl_xor_sync(kWholeWarp, top, apart));
  typename Unit::Sum columns[4][4] = {};
#pragma unroll
  for (int i = 0; i < kLaneEntries; ++i) {
    const Slices aligned = slices_of<Unit>(a[i], top - a[i].top - b[i].top);
    const Slices other = slices_of<Unit>(b[i]).reversed();
#pragma unroll
    for (int pair = 0; pair < 4; ++pair)
      Unit::multiply(columns[pair], other.for_column(2 * pair), other.for_column(2 * pair + 1), aligned);
  }
  const int group = lane_index() / 4;
  const bool is_odd = group % 2 != 0;
  int64_t sum = 0;
#pragma unroll
  for (int pair = 0; pair < 4; ++pair) {
    sum += share_of_columns<Unit>(Unit::whole(is_odd ? columns[pair][1] : columns[pair][0]),
                                  Unit::whole(is_odd ? columns[pair][3] : columns[pair][2]), pair, kTermBits);
  }
  return {lane_index() % 4 == group / 2 ? sum : 0, top + kTermBits - 3};
}

template <class Traits>
KC_HD double emulated_sum(const SpmvArguments& job, const VectorProduct<Traits>& product, const Piece& piece,
                          int lanes) {
  const int lane = lane_index() & (lanes - 1);
  numerics::FixedSum total;
#pragma unroll 1
  for (uint32_t first = piece.begin; __any_sync(kWholeWarp, first < piece.end); first += lanes * kLaneEntries) {
    const auto terms = product.terms(first + lane, lanes, piece.end);
    numerics::Normalized a[kLaneEntries];
    numerics::Normalized b[kLaneEntries];
#pragma unroll
    for (int i = 0; i < kLaneEntries; ++i) {
      a[i] = numerics::normalized(numerics::bits_of(terms.values[i]));
      b[i] = numerics::normalized(numerics::bits_of(terms.x[i]));
    }
    if constexpr (kSameType<typename Traits::Method, WideIntegers>) {
      total.merge(numerics::sum_of_products(a, b));
    } else {
      total.merge(sum_by_slices<typename Traits::Method>(a, b));
    }
  }
  double sum;
  const bool is_accepted = merge_lanes(total, lanes).round(sum);
  if (__all_sync(kWholeWarp, is_accepted)) return sum;
  if (piece.line >= 0 && lane == 0) count_redone(job.counters, !is_accepted);
  const double again = native_sum(product, piece, lanes);
  return is_accepted ? sum : again;
}

// Nibbles take more registers than so many blocks would leave.
template <class Traits>
inline constexpr int kLeastSpmvBlocks =
    kSameType<typename Traits::Method, Fp8Slices> ? kLeastBlocks / 2 : kLeastBlocks;

template <class Traits>
__global__ void __launch_bounds__(kThreads, kLeastSpmvBlocks<Traits>)
    spmv(const __grid_constant__ SpmvArguments job) {
  using Sum = typename VectorProduct<Traits>::Sum;
  await_prior_grids();
  const Lines lines = job.format->rows;
  count_sums<typename Traits::Method>(job.counters, int64_t{lines.piece_count} * job.heads * job.features);
  for_each_piece<Traits>(job, lines,
                         [&](const auto& product, const Piece& piece, int64_t index, int lanes, int vector) {
                           Sum sum;
                           if constexpr (kSameType<typename Traits::Method, Native>) {
                             sum = native_sum(product, piece, lanes);
                           } else {
                             sum = emulated_sum(job, product, piece, lanes);
                           }
                           if (piece.line < 0 || (lane_index() & (lanes - 1)) != 0) return;
                           if (piece.hub < 0) return product.finish(piece.line, sum);
                           static_cast<Sum*>(job.partials)[int64_t{vector} * lines.hub_piece_count + index] = sum;
                         });
}

// A warp takes a hub.
template <class Traits>
__global__ void __launch_bounds__(kThreads, kLeastBlocks)
    add_hub_pieces(const __grid_constant__ SpmvArguments job) {
  using Sum = typename VectorProduct<Traits>::Sum;
  await_prior_grids();
  const Lines lines = job.format->rows;
  for (int64_t task = warp_in_grid(); task < int64_t{lines.hub_count} * job.heads * job.features;
       task += warps_in_grid()) {
    const auto vector = static_cast<int>(task / lines.hub_count);
    const Hub hub = lines.hubs.in(job.format)[task % lines.hub_count];
    const Sum* sums =
        static_cast<const Sum*>(job.partials) + int64_t{vector} * lines.hub_piece_count + hub.first_piece;
    numerics::SumState<Sum> state;
    for (int piece = lane_index(); piece < hub.pieces; piece += kWarpThreads) state.add(sums[piece]);
    const Sum sum = merge_lanes(state, kWarpThreads).result();
    if (lane_index() == 0) VectorProduct<Traits>(job, lines, vector).finish(hub.line, sum);
  }
}

// ---- Exact ----

template <class Traits>
KC_HD void add_exactly(const VectorProduct<Traits>& product, uint32_t first, uint32_t end, int step,
                       LongAccumulator& total) {
  ExactTerms<true> terms(total);
#pragma unroll 1
  for (uint32_t entry = first; entry < end; entry += step) terms.add(product.value(entry), product.x(entry));
  terms.finish();
}

// A lane takes a short row in registers. A long row, or one whose terms are too far apart, takes the whole warp.
template <class Traits>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) exact_spmv(const __grid_constant__ SpmvArguments job) {
  __shared__ LongAccumulator of_warps[kWarps];
  await_prior_grids();
  LongAccumulator& total = of_warps[warp_index()];
  const Lines lines = job.format->rows;
  for_each_piece<Traits>(job, lines, [&](const auto& product, const Piece& piece, int64_t, int lanes, int) {
    const bool is_mine = piece.line >= 0 && piece.hub < 0 && (lanes == 1 || lane_index() == 0);
    numerics::ShortSum short_sum;
#pragma unroll 1
    for (uint32_t entry = piece.begin; lanes == 1 && entry < piece.end; ++entry)
      short_sum.take(product.value(entry), product.x(entry));
    double sum = short_sum.rounded();
#pragma unroll 1
    for (uint32_t left = __ballot_sync(kWholeWarp, is_mine && (lanes > 1 || !short_sum.is_whole())); left != 0;
         left &= left - 1) {
      const int lane = __ffs(static_cast<int>(left)) - 1;
      __syncwarp();
      clear(total, lane_index(), kWarpThreads);
      __syncwarp();
      add_exactly(product, __shfl_sync(kWholeWarp, piece.begin, lane) + lane_index(),
                  __shfl_sync(kWholeWarp, piece.end, lane), kWarpThreads, total);
      __syncwarp();
      const double rounded = round_by_warp(total, false);
      if (lane == lane_index()) sum = rounded;
    }
    if (is_mine) product.finish(piece.line, sum);
  });
}

// A block takes all of a hub, whose pieces follow one another.
template <class Traits>
__global__ void __launch_bounds__(kThreads, kLeastBlocks) exact_hubs(const __grid_constant__ SpmvArguments job) {
  __shared__ LongAccumulator total;
  await_prior_grids();
  const Lines lines = job.format->rows;
  for (int64_t task = blockIdx.x; task < int64_t{lines.hub_count} * job.heads * job.features; task += gridDim.x) {
    const VectorProduct<Traits> product(job, lines, static_cast<int>(task / lines.hub_count));
    const Hub hub = lines.hubs.in(job.format)[task % lines.hub_count];
    const Piece* pieces = lines.pieces.in(job.format) + hub.first_piece;
    __syncthreads();
    clear(total, static_cast<int>(threadIdx.x), kThreads);
    __syncthreads();
    add_exactly(product, pieces[0].begin + threadIdx.x, pieces[hub.pieces - 1].end, kThreads, total);
    __syncthreads();
    if (warp_index() != 0) continue;
    const double sum = round_by_warp(total, false);
    if (threadIdx.x == 0) product.finish(hub.line, sum);
  }
}

}  // namespace kernelc::cuda::sparse
