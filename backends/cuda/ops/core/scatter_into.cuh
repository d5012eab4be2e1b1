// Folds updates into the elements that their indices name. One thread writes each element, so there are no atomics.
//
// `Traits` has Element, the type in memory; Value, the type that is folded; Index, unsigned; kFold and kRun.
#pragma once

#include "backends/cuda/ops/core/sort.cuh"

namespace kernelc::cuda {

using backends::ScatterTensors;
using numerics::kScatterGroup;
using numerics::ScatterFold;

// A thread's work item: one of `count` places in a row of indices, and a run of columns.
struct ScatterWork {
  KC_HD ScatterWork(const ScatterIntoArguments& job, uint64_t number, uint64_t count) {
    const uint64_t place = job.runs == 1 ? number : number / job.runs;
    run = static_cast<int64_t>(number - place * job.runs);
    row = static_cast<int64_t>(place < count ? 0 : place / count);
    at = static_cast<uint32_t>(place - row * count);
  }

  int64_t row;
  uint32_t at;
  int64_t run;
};

template <class Visit>
KC_HD void for_each_scatter_work(const ScatterIntoArguments& job, int64_t count, const Visit& visit) {
#pragma unroll 1
  for (int64_t number = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
       number < job.tensors.rows.count * count * job.runs; number += int64_t{gridDim.x} * kBlockThreads) {
    visit(ScatterWork(job, number, count));
  }
}

// Folds a run of columns in registers.
template <class Traits>
class ScatterRun {
 public:
  using Element = typename Traits::Element;
  using Value = typename Traits::Value;
  using Index = typename Traits::Index;
  static constexpr int kRun = Traits::kRun;

  KC_HD ScatterRun(const ScatterIntoArguments& job, const ScatterWork& work)
      : job_(job), tensors_(job.tensors), row_(work.row), starts_(tensors_.rows.offsets_of(work.row)) {
    const int64_t width = tensors_.columns.sizes[kColumnAxis];
    const int64_t slower = work.run < job.runs_across ? 0 : work.run / job.runs_across;
    const int64_t first = (work.run - slower * job.runs_across) * kRun;
    count_ = static_cast<int>(min(width - first, int64_t{kRun}));
    column_ = slower * width + first;
    const auto offsets = tensors_.columns.offsets_of(column_);
    starts_.in[ScatterTensors::kOut] += offsets.in[ScatterTensors::kOut];
    starts_.in[ScatterTensors::kUpdates] += offsets.in[ScatterTensors::kUpdates];
  }

  KC_HD Index index_at(uint32_t place) const {
    return static_cast<const Index*>(tensors_.indices)[offset(ScatterTensors::kIndices, place)];
  }

  KC_HD void report_bad(uint32_t place) const {
    if (job_.bad_index != nullptr)
      atomicMax(job_.bad_index, ~static_cast<uint64_t>(offset(ScatterTensors::kPosition, place)));
  }

  KC_HD void start_from_out(Index index) { start(out_at(index), stride(ScatterTensors::kOut)); }
  KC_HD void start_from_update(uint32_t place) { start(update_at(place), stride(ScatterTensors::kUpdates)); }

  // Folds the updates at place_of(first), ..., place_of(end - 1), with `Batch` loads in flight.
  template <int Batch, class PlaceOf>
  KC_HD void fold_updates(uint32_t first, uint32_t end, const PlaceOf& place_of) {
    fold<Element, Batch>(first, end, stride(ScatterTensors::kUpdates),
                         [&](uint32_t at) { return update_at(place_of(at)); });
  }

  template <int Batch>
  KC_HD void fold_group_sums(uint32_t first_window, uint32_t end_window) {
    fold<Value, Batch>(first_window, end_window, 1, [&](uint32_t window) { return group_sum_at(window); });
  }

  KC_HD void write_out(Index index) const { write(out_at(index), stride(ScatterTensors::kOut)); }
  KC_HD void write_group_sum(uint32_t window) const { write(group_sum_at(window), 1); }

 private:
  KC_HD int64_t offset(ScatterTensors::Tensor tensor, int64_t at) const {
    return starts_.in[tensor] + at * tensors_.steps[tensor];
  }
  KC_HD int64_t stride(ScatterTensors::Tensor tensor) const {
    return tensors_.columns.strides[kColumnAxis][tensor];
  }

  KC_HD Element* out_at(Index index) const {
    return static_cast<Element*>(tensors_.out) + offset(ScatterTensors::kOut, static_cast<int64_t>(index));
  }
  KC_HD const Element* update_at(uint32_t place) const {
    return static_cast<const Element*>(tensors_.updates) + offset(ScatterTensors::kUpdates, place);
  }
  KC_HD Value* group_sum_at(uint32_t window) const {
    return static_cast<Value*>(job_.group_sums) + (row_ * job_.windows + window) * tensors_.columns.count + column_;
  }

  template <class T>
  KC_HD static Value value_of(T x) {
    if constexpr (kSameType<T, Value>) {
      return x;
    } else {
      return widen(x);
    }
  }

  KC_HD void start(const Element* first, int64_t step) {
    Run<Element, kRun> run;
    run.load(first, step, count_);
#pragma unroll
    for (int i = 0; i < kRun; ++i) values_[i] = value_of(run[i]);
  }

  template <class T, int Batch, class Address>
  KC_HD void fold(uint32_t first, uint32_t end, int64_t step, const Address& address) {
#pragma unroll 1
    for (uint32_t at = first; at < end; at += Batch) {
      const T* sources[Batch];
      Run<T, kRun> runs[Batch];
#pragma unroll
      for (int b = 0; b < Batch; ++b) sources[b] = address(min(at + b, end - 1));
#pragma unroll
      for (int b = 0; b < Batch; ++b) runs[b].load(sources[b], step, count_);
#pragma unroll
      for (int b = 0; b < Batch; ++b) {
        if (at + b >= end) break;
#pragma unroll
        for (int i = 0; i < kRun; ++i)
          values_[i] = numerics::fold_update<Traits::kFold>(tensors_.order, values_[i], value_of(runs[b][i]));
      }
    }
  }

  template <class T>
  KC_HD void write(T* first, int64_t step) const {
    Run<T, kRun> run;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if constexpr (kSameType<T, Value>) {
        run.set(i, values_[i]);
      } else {
        run.set(i, narrow<T>(values_[i]));
      }
    }
    run.store(first, step, count_);
  }

  const ScatterIntoArguments& job_;
  const ScatterTensors& tensors_;
  int64_t row_;
  backends::SharedAxes<ScatterTensors::kTensors>::Offsets starts_;
  int64_t column_;
  int count_;
  Value values_[kRun];
};

// A row of sorted indices. Those that are equal form a segment, and the bad ones form the last segment.
template <class Index>
struct SortedIndices {
  using Item = numerics::SortItem<Index>;

  KC_HD SortedIndices(const ScatterIntoArguments& job, int64_t row)
      : items(static_cast<const Item*>(job.sorted) + row * job.tensors.length),
        length(static_cast<uint32_t>(job.tensors.length)) {}

  // How far the segment reaches from `at`, forwards (1) or backwards (-1), up to `most`. The search first doubles
  // its step, so a short segment costs few loads.
  template <int Direction>
  KC_HD uint32_t reach(uint32_t at, uint32_t most) const {
    const Index index = items[at].key;
    uint32_t known = 0;
    bool grows = true;
#pragma unroll 1
    for (uint32_t step = 1; step > 0; step = grows ? step * 2 : step / 2) {
      const bool is_within =
          known + step <= most && items[Direction > 0 ? at + known + step : at - known - step].key == index;
      if (is_within) known += step;
      grows = grows && is_within;
    }
    return known;
  }

  const Item* items;
  uint32_t length;
};

inline constexpr int kScatterBatch = 4;

// For short rows of indices. The thread of the first index that names an element folds all its updates, or if they
// replace it, the thread of the last one does.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2)
    scatter_unsorted(const __grid_constant__ ScatterIntoArguments job) {
  await_prior_grids();
  static_assert(ScatterIntoArguments::kMostUnsorted <= 32, "a row's places are the bits of a word");
  const auto length = static_cast<uint32_t>(job.tensors.length);
  for_each_scatter_work(job, length, [&](const ScatterWork& work) {
    ScatterRun<Traits> run(job, work);
    const auto index = run.index_at(work.at);
    if (index >= job.tensors.limit) return run.report_bad(work.at);
    uint32_t alike = 0;
#pragma unroll 4
    for (uint32_t place = 0; place < length; ++place) alike |= (run.index_at(place) == index ? 1U : 0U) << place;
    if constexpr (Traits::kFold == ScatterFold::kSet) {
      if (alike >> work.at != 1) return;
      run.start_from_update(work.at);
    } else {
      if (__ffs(alike) - 1 != work.at) return;
      run.start_from_out(index);
#pragma unroll 1
      for (; alike != 0; alike &= alike - 1)
        run.template fold_updates<1>(0, 1, [&](uint32_t /*at*/) { return __ffs(alike) - 1; });
    }
    run.write_out(index);
  });
}

// Folds each segment's groups after its first. Such a group belongs to the segment that holds the first item of the
// window in which the group starts, so a window has one at most.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2) sum_groups(const __grid_constant__ ScatterIntoArguments job) {
  await_prior_grids();
  for_each_scatter_work(job, job.windows, [&](const ScatterWork& work) {
    const SortedIndices<typename Traits::Index> sorted(job, work.row);
    const uint32_t window_start = work.at * kScatterGroup;
    const uint32_t earlier = sorted.template reach<-1>(window_start, window_start);
    const uint32_t first = window_start + -earlier % kScatterGroup;
    if (earlier == 0 || first >= sorted.length || sorted.items[first].key != sorted.items[window_start].key) return;
    const uint32_t end = first + 1 + sorted.template reach<1>(first, min(sorted.length - first, kScatterGroup) - 1);
    ScatterRun<Traits> run(job, work);
    run.start_from_update(sorted.items[first].place);
    run.template fold_updates<kScatterBatch>(first + 1, end, [&](uint32_t at) { return sorted.items[at].place; });
    run.write_group_sum(work.at);
  });
}

// The thread of a segment's first item folds its first group and then the sums of the others. If updates replace
// the element, the thread of its last item copies that one.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2)
    scatter_sorted(const __grid_constant__ ScatterIntoArguments job) {
  await_prior_grids();
  for_each_scatter_work(job, job.tensors.length, [&](const ScatterWork& work) {
    const SortedIndices<typename Traits::Index> sorted(job, work.row);
    const auto [place, index] = sorted.items[work.at];
    const bool is_bad = index >= job.tensors.limit;
    const uint32_t neighbour = Traits::kFold == ScatterFold::kSet && !is_bad ? work.at + 1 : work.at - 1;
    if (neighbour < sorted.length && sorted.items[neighbour].key == index) return;
    ScatterRun<Traits> run(job, work);
    if (is_bad) return run.report_bad(place);
    if constexpr (Traits::kFold == ScatterFold::kSet) {
      run.start_from_update(place);
    } else {
      run.start_from_out(index);
      const uint32_t later = sorted.template reach<1>(work.at, sorted.length - 1 - work.at);
      run.template fold_updates<kScatterBatch>(work.at, work.at + min(later + 1, kScatterGroup),
                                               [&](uint32_t at) { return sorted.items[at].place; });
      const uint32_t next_window = work.at / kScatterGroup + 1;
      run.template fold_group_sums<kScatterBatch>(next_window, next_window + later / kScatterGroup);
    }
    run.write_out(index);
  });
}

}  // namespace kernelc::cuda
