#include "backends/cpu/ops/core/scatter_sums.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/ops/core/item_sorter.hpp"

namespace kernelc::cpu {
namespace {

using ScatterLaunch = backends::ScatterIntoOp::Launch;
using IndexSorter = ItemSorter<uint64_t>;
using numerics::kScatterGroup;

constexpr int64_t kLongestSumRun = 512;

RowTeam team_for_sums(const Machine& machine, const ScatterLaunch& launch, int64_t length) {
  return {machine, scatter_cycles(launch), IndexSorter::scratch_bytes(length, length)};
}

// `Sum` is double for f64, and else float.
template <class Sum>
class ScatterSums {
 public:
  ScatterSums(const Machine& machine, const ScatterLaunch& launch, const ScatterTensors& tensors)
      : launch_(launch),
        tensors_(tensors),
        team_(team_for_sums(machine, launch, tensors.length)),
        limit_(static_cast<int64_t>(tensors.limit)),
        bytes_(backends::bytes_of(launch.out.element)) {
    if (bytes_ == sizeof(Sum)) return;
    widen_ = expr_kernels(machine).widening(launch.out.element);
    narrow_ = expr_kernels(machine).narrowing(launch.out.element);
  }

  void run() const {
    const int64_t bins_that_fit = IndexSorter::scratch_bytes(tensors_.length, 0) / int64_t{sizeof(Bin)};
    if (ColumnRuns::are_separate(tensors_) && limit_ <= bins_that_fit) {
      const int64_t columns = tensors_.columns.count;
      team_.run(launch_, tensors_.rows.count * columns, 1, [&](int64_t task, const RowThreads&, char* scratch) {
        sum_in_bins(IndexRow(launch_, tensors_, task / columns), task % columns, reinterpret_cast<Bin*>(scratch));
      });
    } else {
      team_.run(launch_, tensors_.rows.count, tensors_.length,
                [&](int64_t row, const RowThreads& threads, char* scratch) {
                  sort_and_sum(IndexRow(launch_, tensors_, row), threads, scratch);
                });
    }
  }

 private:
  using Item = IndexSorter::Item;

  // Adding it changes no bit, not even the sign of a zero.
  static constexpr Sum kNothing = -Sum{0};

  struct Bin {
    Sum earlier_groups;
    Sum group;
    uint32_t updates;
  };

  // Where the axis is not much longer than the row, as in a histogram, each element keeps its sums in a bin.
  void sum_in_bins(const IndexRow row, int64_t column, Bin* bins) const {
    const ColumnRuns::Run start = ColumnRuns(tensors_, 1).of(row, column);
    const int64_t out_step = tensors_.steps[ScatterTensors::kOut];
    const int64_t step = tensors_.steps[ScatterTensors::kUpdates];
    const int64_t limit = limit_;
    Sum buffer[kLongestSumRun];
    for (int64_t first = 0; first < limit; first += kLongestSumRun) {
      const int64_t count = std::min(kLongestSumRun, limit - first);
      const Sum* old = read(tensors_.out, start.out + first * out_step, out_step, count, buffer);
      for (int64_t i = 0; i < count; ++i) bins[first + i] = {kNothing, old[i], 0};
    }
    for (int64_t first = 0; first < tensors_.length; first += kLongestSumRun) {
      const int64_t count = std::min(kLongestSumRun, tensors_.length - first);
      const Sum* updates = read(tensors_.updates, start.updates + first * step, step, count, buffer);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = row[first + i];
        if (index == limit) continue;
        Bin& bin = bins[index];
        bin.group += updates[i];
        if (++bin.updates % kScatterGroup == 0) bin.earlier_groups += std::exchange(bin.group, kNothing);
      }
    }
    // An element that no index names is not written, since narrowing it again might change its bits.
    for (int64_t first = 0; first < limit;) {
      int64_t count = 0;
      for (; count < kLongestSumRun && first + count < limit && bins[first + count].updates > 0; ++count)
        buffer[count] = bins[first + count].earlier_groups + bins[first + count].group;
      if (count > 0) write(start.out + first * out_step, out_step, count, buffer);
      first += std::max<int64_t>(count, 1);
    }
  }

  // Sorting brings each element's updates together, in their order.
  void sort_and_sum(const IndexRow& row, const RowThreads& threads, char* scratch) const {
    const int64_t length = tensors_.length;
    IndexSorter sorter(threads, scratch, length, tensors_.limit);
    RowParts(threads, length).each([&, items = sorter.items()](int64_t /*part*/, int64_t begin, int64_t end) {
      for (int64_t place = begin; place < end; ++place)
        items[place] = {static_cast<uint32_t>(place), static_cast<uint64_t>(row[place])};
    });
    sorter.sort(length, length);

    // A task takes a run of columns, of the elements whose first update lies in its share of the items.
    const Item* const items = sorter.items();
    const ColumnRuns runs(tensors_, kLongestSumRun);
    const int64_t share = whole_units(kTaskUpdates / runs.of(row, 0).length, 1);
    threads.run(divide_up(length, share) * runs.count(), [&](int64_t task) {
      const ColumnRuns::Run run = runs.of(row, task % runs.count());
      int64_t first = task / runs.count() * share;
      const int64_t end = std::min(first + share, length);
      while (first < end && first > 0 && items[first].key == items[first - 1].key) ++first;
      while (first < end && items[first].key != tensors_.limit) {
        int64_t count = 1;
        while (first + count < length && items[first + count].key == items[first].key) ++count;
        sum_segment(runs, run, items + first, count);
        first += count;
      }
    });
  }

  void sum_segment(const ColumnRuns& runs, const ColumnRuns::Run& run, const Item* items, int64_t count) const {
    Sum buffer[kLongestSumRun];
    Sum total[kLongestSumRun];
    Sum group[kLongestSumRun];
    const auto add = [length = run.length](Sum* __restrict sums, const Sum* __restrict terms) {
      for (int64_t i = 0; i < length; ++i) sums[i] += terms[i];
    };
    const auto add_group = [&](Sum* sums, int64_t first) {
      for (int64_t at = first; at < std::min(first + kScatterGroup, count); ++at) {
        const int64_t offset = run.updates + items[at].place * tensors_.steps[ScatterTensors::kUpdates];
        add(sums, read(tensors_.updates, offset, runs.stride(ScatterTensors::kUpdates), run.length, buffer));
      }
    };
    const int64_t out = run.out + static_cast<int64_t>(items->key) * tensors_.steps[ScatterTensors::kOut];
    std::copy_n(read(tensors_.out, out, runs.stride(ScatterTensors::kOut), run.length, buffer), run.length, total);
    add_group(total, 0);
    for (int64_t first = kScatterGroup; first < count; first += kScatterGroup) {
      std::fill_n(group, run.length, kNothing);
      add_group(group, first);
      add(total, group);
    }
    write(out, runs.stride(ScatterTensors::kOut), run.length, total);
  }

  // Gives the elements as contiguous sums: where they are if that will do, and else in the buffer.
  const Sum* read(const void* tensor, int64_t offset, int64_t stride, int64_t count, Sum* buffer) const {
    const void* from = static_cast<const char*>(tensor) + offset * bytes_;
    uint16_t narrow[kLongestSumRun];
    if (stride != 1 && count > 1) {
      void* packed = widen_ != nullptr ? static_cast<void*>(narrow) : buffer;
      copy_strided(packed, {0, 1}, from, {0, stride}, 1, count, bytes_);
      if (widen_ == nullptr) return buffer;
      from = packed;
    } else if (widen_ == nullptr) {
      return static_cast<const Sum*>(tensor) + offset;
    }
    widen_(buffer, from, count);
    return buffer;
  }

  void write(int64_t offset, int64_t stride, int64_t count, const Sum* sums) const {
    uint16_t narrow[kLongestSumRun];
    if (narrow_ != nullptr) narrow_(narrow, sums, count);
    copy_strided(static_cast<char*>(tensors_.out) + offset * bytes_, {0, stride},
                 narrow_ != nullptr ? static_cast<const void*>(narrow) : sums, {0, 1}, 1, count, bytes_);
  }

  // Enough to pay for a task's set-up.
  static constexpr int64_t kTaskUpdates = 8192;

  const ScatterLaunch& launch_;
  const ScatterTensors& tensors_;
  RowTeam team_;
  int64_t limit_;
  int bytes_;
  Convert widen_ = nullptr;  // both are null if the elements are sums already
  Convert narrow_ = nullptr;
};

}  // namespace

size_t scatter_sums_scratch(const Machine& machine, const ScatterLaunch& launch, int64_t length) {
  return team_for_sums(machine, launch, length).scratch_bytes();
}

void scatter_sums(const Machine& machine, const ScatterLaunch& launch, const ScatterTensors& tensors) {
  if (launch.out.element == KC_ELEMENT_F64) return ScatterSums<double>(machine, launch, tensors).run();
  ScatterSums<float>(machine, launch, tensors).run();
}

}  // namespace kernelc::cpu
