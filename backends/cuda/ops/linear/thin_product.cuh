// A matrix times a few vectors. Each term of a goes from global memory to the registers of one lane, once.
//
// A Traits has Method, Epilogue, kFastFp64, and kVectors, the most that it takes: 1 or 8.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"
#include "backends/cuda/device/warp_dot.cuh"
#include "backends/cuda/ops/linear/thin_integers.cuh"

namespace kernelc::cuda {

template <class Traits>
KC_HD void finish_entry(const ThinArguments& job, const Place<3>& place, double sum) {
  double handed[] = {job.update.apply(sum, job.update.has_c ? *place.template in<const double>(job.c) : 0.0)};
  evaluate<typename Traits::Epilogue>(job.epilogue, place, 1, handed);
}

// One block's rows, and its part of the terms.
template <class Traits, class Sums>
class ThinTile {
 public:
  KC_HD ThinTile(const ThinArguments& job, int64_t item) : job_(job), part_(static_cast<int>(item % job.parts)) {
    const int64_t blocks_each = divide_up(job.rows, ThinArguments::kBlockRows);
    matrix_ = item / job.parts / blocks_each;
    first_row_ = item / job.parts % blocks_each * ThinArguments::kBlockRows + int64_t{16} * warp_index();
    first_ = part_ * job.part_terms;
    end_ = numerics::lesser(first_ + job.part_terms, job.terms);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int64_t row = numerics::lesser(row_of(half, lane_index()), job.rows - 1);
      next_terms_[half] = Place<3>{{matrix_, row, first_ + lane_index() % 4}}.template in<const double>(job.a);
    }
  }

  KC_HD void run() {
    __shared__ typename Sums::Terms segments[2];
    Sums sums(end_ - first_);
    ThinChunk next;
    const bool has_rows = first_row_ < job_.rows;
    if (has_rows) load(next, first_);
    __syncthreads();
    fetch(segments[0], first_);
    int iteration = 0;
#pragma unroll 1
    for (int64_t start = first_; start < end_; start += kSegmentK, iteration ^= 1) {
      await_copies<0>();
      __syncthreads();
      fetch(segments[iteration ^ 1], start + kSegmentK);
      Sums::prepare(segments[iteration], job_.vectors);
      if (!has_rows) continue;
      const int chunks = static_cast<int>(divide_up(numerics::lesser<int64_t>(end_ - start, kSegmentK), kChunkK));
#pragma unroll 1
      for (int chunk = 0; chunk < chunks; ++chunk) {
        ThinChunk now;
        memcpy(now, next, sizeof now);
        load(next, start + (chunk + int64_t{1}) * kChunkK);
        sums.add(now, segments[iteration], chunk, job_.vectors);
      }
      sums.end_segment(segments[iteration], job_.vectors);
    }
    if (has_rows) finish(sums);
  }

 private:
  static constexpr int kVectors = Traits::kVectors;
  static constexpr int kSegmentK = ThinArguments::kSegmentK;

  KC_HD int64_t row_of(int half, int lane) const { return first_row_ + (8 * half + lane / 4); }
  KC_HD Place<3> place_of(int result, int lane) const {
    return {{matrix_, row_of(result / 2, lane), lane % 4 * 2 + result % 2}};
  }

  // Past the end it gives zeros.
  KC_HD void load(ThinChunk& chunk, int64_t start) {
    const int64_t step = 4 * job_.a.strides[kColumnAxis];
    const int left = static_cast<int>(numerics::lesser<int64_t>(end_ - start, kChunkK)) - lane_index() % 4;
#pragma unroll
    for (int i = 0; i < 2 * kChunkSteps; ++i) {
      chunk[i % 2][i / 2] = 4 * (i / 2) < left ? load_global(next_terms_[i % 2]) : 0;
      next_terms_[i % 2] += step;
    }
  }

  // Neighbouring threads read neighbouring addresses, whichever way b lies.
  KC_HD void fetch(Segment<kVectors>& segment, int64_t start) const {
    if (start >= end_) return;
    const bool vectors_first = kVectors > 1 && job_.b.strides[kRowAxis] == 1 && job_.b.strides[kColumnAxis] != 1;
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const int number = i * kBlockThreads + static_cast<int>(threadIdx.x);
      const int vector = vectors_first ? number % kVectors : number / kSegmentK;
      const int term = vectors_first ? number / kVectors : number % kSegmentK;
      const bool inside = vector < job_.vectors && start + term < end_;
      const Place<3> place{{matrix_, inside ? vector : 0, inside ? start + term : 0}};
      copy_async<sizeof(double)>(
          static_cast<uint32_t>(__cvta_generic_to_shared(&segment.at(vector, term / kChunkK, term % kChunkK))),
          place.template in<const double>(job_.b), inside);
    }
    commit_copies();
  }

  // The whole warp takes one rejected entry.
  KC_HD double redone_entry(const Place<3>& entry) const {
    const auto term = [&](int64_t i) {
      return double2{*Place<3>{{matrix_, entry.at[1], first_ + i}}.template in<const double>(job_.a),
                     *Place<3>{{matrix_, entry.at[2], first_ + i}}.template in<const double>(job_.b)};
    };
    if constexpr (kSameType<typename Traits::Method, WideIntegers>) {
      return special_dot_in_warp(end_ - first_, term);
    } else if constexpr (Traits::kFastFp64) {
      return native_dot_in_warp(end_ - first_, term);
    } else {
      return integer_dot_in_warp(end_ - first_, term);
    }
  }

  KC_HD void finish(const Sums& sums) const {
    double results[4];
    uint32_t accepted = 0;
#pragma unroll
    for (int i = 0; i < 4; i += kVectors == 1 ? 2 : 1) accepted |= sums.result(i, results[i]) ? 1U << i : 0;
#pragma unroll 1
    for (int i = 0; i < 4; i += kVectors == 1 ? 2 : 1) {
      const Place<3> place = place_of(i, lane_index());
      const bool exists = place.at[1] < job_.rows && place.at[2] < job_.vectors;
      double sum = results[0];
      for (int skipped = 0; skipped < (kVectors == 1 ? 2 : 1); ++skipped) shift_down(results);
      if constexpr (!kSameType<typename Traits::Method, Native>) {
#pragma unroll 1
        for (uint32_t lanes = __ballot_sync(kWholeWarp, exists && (accepted >> i & 1) == 0); lanes != 0;
             lanes &= lanes - 1) {
          const int lane = __ffs(static_cast<int>(lanes)) - 1;
          const double again = redone_entry(place_of(i, lane));
          if (lane != lane_index()) continue;
          sum = again;
          count_redone(job_.counters);
        }
      }
      if (!exists) continue;
      if (job_.parts == 1) {
        finish_entry<Traits>(job_, place, sum);
      } else {
        job_.partials[((part_ * job_.batch + matrix_) * job_.rows + place.at[1]) * job_.vectors + place.at[2]] =
            sum;
      }
    }
  }

  const ThinArguments& job_;
  int part_;
  int64_t matrix_;
  int64_t first_row_;  // of the warp
  int64_t first_;
  int64_t end_;
  const double* next_terms_[2];
};

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 1) thin_product(const __grid_constant__ ThinArguments job) {
  using Method = typename Traits::Method;
  await_prior_grids();
  count_sums<Method>(job.counters, job.parts * job.batch * job.rows * job.vectors);
  for (int64_t item = blockIdx.x; item < job.batch * divide_up(job.rows, ThinArguments::kBlockRows) * job.parts;
       item += gridDim.x) {
    if constexpr (kSameType<Method, Native>) {
      ThinTile<Traits, NativeSums<Traits::kVectors>>(job, item).run();
    } else if constexpr (kSameType<Method, WideIntegers>) {
      ThinTile<Traits, IntegerSums<Traits::kVectors>>(job, item).run();
    } else {
      ThinTile<Traits, SlicedSums<Traits::kVectors, Method>>(job, item).run();
    }
  }
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) add_thin_parts(const __grid_constant__ ThinArguments job) {
  await_prior_grids();
  const int64_t entries = job.batch * job.rows * job.vectors;
  for (int64_t entry = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; entry < entries;
       entry += int64_t{gridDim.x} * kBlockThreads) {
    double sum = 0;
#pragma unroll 8
    for (int part = 0; part < job.parts; ++part) sum += job.partials[part * entries + entry];
    const int64_t line = entry / job.vectors;
    finish_entry<Traits>(job, {{line / job.rows, line % job.rows, entry % job.vectors}}, sum);
  }
}

}  // namespace kernelc::cuda
