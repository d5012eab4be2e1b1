// What the kernels of the dense solves' leaves share: entries, matrices in global memory, and composed swaps.
#pragma once

#include "backends/cuda/device/ptx/shared_memory.cuh"
#include "backends/cuda/ops/linear/solve/leaf_arguments.hpp"
#include "numerics/functions/dense_solves.hpp"

namespace kernelc::cuda {

using LeafF32 = numerics::DenseEntry<float, 1>;
using LeafF64 = numerics::DenseEntry<double, 1>;
using LeafComplexF32 = numerics::DenseEntry<float, 2>;
using LeafComplexF64 = numerics::DenseEntry<double, 2>;

template <class Entry>
using LeafDivisor = numerics::DenseDivisor<typename Entry::Part, Entry::kParts>;

// In shared memory, both parts move in one instruction.
template <class Entry>
struct alignas(sizeof(Entry)) SharedEntry {
  Entry value;
};

template <class Entry>
KC_HD SharedEntry<Entry>* dynamic_shared_entries() {
  return static_cast<SharedEntry<Entry>*>(__cvta_shared_to_generic(dynamic_shared_address()));
}

// The whole warp must call it.
template <class Entry>
KC_HD Entry entry_of_lane(Entry x, int lane) {
#pragma unroll
  for (auto& part : x.part) part = __shfl_sync(kWholeWarp, part, lane);
  return x;
}

template <class Entry>
class LeafMatrix {
 public:
  KC_HD LeafMatrix(const LeafOperand& operand, int64_t matrix)
      : operand_(operand), data_(static_cast<Entry*>(operand.data) + matrix * operand.batch_stride) {}

  KC_HD Entry& at(int64_t i, int64_t j) const {
    return data_[i * operand_.row_stride + j * operand_.column_stride];
  }
  KC_HD Entry get(int64_t i, int64_t j) const { return at(i, j); }
  KC_HD void set(int64_t i, int64_t j, Entry x) const {
#pragma unroll
    for (auto& part : x.part) part = numerics::with_one_nan(part);
    at(i, j) = x;
  }

  KC_HD LeafMatrix from(int64_t i, int64_t j) const {
    LeafMatrix part = *this;
    part.data_ = &at(i, j);
    return part;
  }
  KC_HD bool rows_are_closer() const {
    return Matrices{nullptr, 0, operand_.row_stride, operand_.column_stride}.rows_are_closer();
  }

 private:
  const LeafOperand& operand_;
  Entry* data_;
};

// For one thread. `failed` is the leaf's first pivot that failed, counted from 1, or else 0.
KC_HD void report_leaf_status(const LeafStatus& job, int64_t matrix, int failed) {
  int32_t& status = LeafMatrix<int32_t>(job.status, matrix).at(0, 0);
  if (numerics::update_solve_status(status, job.first, failed) && job.counter != nullptr)
    atomicMax(job.counter, ~static_cast<uint64_t>(job.first + failed));
}

// The net effect of up to 32 swaps, one from each lane in turn. They can then be done at once: all loads, and then
// all stores.
struct ComposedSwaps {
  // The whole warp must call it. A lane without a swap gives the same row twice, or lies beyond `count`.
  KC_HD ComposedSwaps(int row, int pivot, int count) : rows{row, pivot}, sources{row, pivot} {
#pragma unroll 4
    for (int lane = count - 1; lane >= 0; --lane) {
      const int one = __shfl_sync(kWholeWarp, row, lane);
      const int other = __shfl_sync(kWholeWarp, pivot, lane);
#pragma unroll
      for (int& source : sources) source = source == one ? other : (source == other ? one : source);
    }
  }

  int rows[2];     // this lane's, which other lanes may name too
  int sources[2];  // where the rows that end up there were at first
};

}  // namespace kernelc::cuda
