// The op `sort`. It works on bits, so types of one size share their code.
#include "backends/common/ops/core/sort.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/core/unsigned_types.hpp"
#include "backends/cpu/ops/core/item_sorter.hpp"

namespace kernelc::cpu {
namespace {

using backends::SortTensors;

// To keep so few, each candidate is inserted at its place.
constexpr int64_t kMostKeptInOrder = 16;

// How many candidates a thread collects before it drops all but the lowest.
int64_t most_candidates(int64_t kept) {
  return kept <= kMostKeptInOrder ? kept : std::max<int64_t>(4 * kept, 1024);
}

// For all the threads that may share a row.
int64_t row_capacity(int64_t length, int64_t kept) {
  return std::min(length + RowParts::kMost, RowParts::most(length) * most_candidates(kept));
}

template <class Bits>
class RowSort {
 public:
  using Key = numerics::SortKey<Bits>;
  using Item = numerics::SortItem<Key>;

  RowSort(const SortTensors& tensors, int64_t row) : tensors_(tensors), row_(tensors, row) {}

  void run(const RowThreads& threads, char* scratch) const {
    const int64_t kept = tensors_.kept;
    ItemSorter<Key> sorter(threads, scratch, row_capacity(tensors_.length, kept), tensors_.order.limit);
    const RowParts parts(threads, tensors_.length);
    const int64_t room = std::min(parts.part_length(), most_candidates(kept));
    std::array<int64_t, RowParts::kMost> found;
    parts.each([&](int64_t part, int64_t begin, int64_t end) {
      found[part] = collect(sorter.of_part(part, part * room), room, begin, end);
    });
    int64_t count = found[0];
    for (int64_t part = 1; part < parts.count(); count += found[part++]) {
      if (count < part * room)
        std::memmove(sorter.items() + count, sorter.items() + part * room, found[part] * sizeof(Item));
    }
    sorter.sort(count, kept);
    RowParts(threads, kept).each([&, items = sorter.items()](int64_t /*part*/, int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) row_.write_result(at, items[at]);
    });
  }

 private:
  // Leaves at most `room` items of that part in the sorter, its lowest `kept` among them, and gives their number.
  int64_t collect(ItemSorter<Key> sorter, int64_t room, int64_t begin, int64_t end) const {
    // Copies that the stores of items can't alias stay in registers.
    const auto item_at = [order = tensors_.order, x = row_.x(),
                          step = tensors_.steps[SortTensors::kX]](int64_t place) {
      return Item{static_cast<uint32_t>(place), order.key_of(Key{x[place * step]})};
    };
    const int64_t kept = tensors_.kept;
    Item* const items = sorter.items();
    int64_t count = std::min(room, end - begin);
    if (kept <= kMostKeptInOrder) {
      insert_lowest(items, count, end - begin, [=](int64_t i) { return item_at(begin + i); });
      return count;
    }
    for (int64_t i = 0; i < count; ++i) items[i] = item_at(begin + i);
    for (int64_t place = begin + count; place < end;) {
      // An item at the bar would lose to those that are kept, which came earlier.
      const Key bar = sorter.select(count, kept);
      for (count = kept; place < end && count < room; ++place) {
        const Item item = item_at(place);
        if (item.key < bar) items[count++] = item;
      }
    }
    return count;
  }

  const SortTensors& tensors_;
  backends::SortRow<Bits> row_;
};

class Sort : public OperationOf<backends::SortOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const SortTensors tensors = op_.bind(launch);
    if (tensors.kept == 0) return;
    with_unsigned_of_size(element_bytes_, [&]<class Bits>(Bits) {
      team_for(launch).run(launch, tensors.rows.count, RowParts::most(tensors.length),
                           [&](int64_t row, const RowThreads& threads, char* scratch) {
                             RowSort<Bits>(tensors, row).run(threads, scratch);
                           });
    });
  }

 private:
  RowTeam team_for(const Launch& launch) const {
    constexpr double kCyclesToRead = 4;
    constexpr double kCyclesToSortAByte = 8;
    const int64_t length = launch.x.shape[op_.axis];
    const int64_t kept = op_.kept(launch);
    const double cycles_of_a_row = kCyclesToRead * static_cast<double>(length) +
                                   kCyclesToSortAByte * element_bytes_ * static_cast<double>(kept);
    const auto scratch_bytes =
        element_bytes_ == 8 ? ItemSorter<uint64_t>::scratch_bytes : ItemSorter<uint32_t>::scratch_bytes;
    return {machine_, cycles_of_a_row * static_cast<double>(backends::rows_along(launch.x, op_.axis)),
            scratch_bytes(row_capacity(length, kept), length)};
  }

  const int element_bytes_ = backends::bytes_of(op_.types.x.element);
};

}  // namespace

std::unique_ptr<Operation> make_sort(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Sort>(machine, op);
}

}  // namespace kernelc::cpu
