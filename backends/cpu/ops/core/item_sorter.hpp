// A stable radix sort and a radix select of the items of one row, on one thread or several.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backends/cpu/ops/core/row_team.hpp"
#include "numerics/functions/sort_order.hpp"

namespace kernelc::cpu {

// A row that is cut into parts, one for each thread.
class RowParts {
 public:
  static constexpr int64_t kMost = 64;

  static int64_t most(int64_t length) { return std::clamp<int64_t>(length / kLeastLength, 1, kMost); }

  RowParts(const RowThreads& threads, int64_t length)
      : threads_(threads),
        length_(length),
        count_(std::min(most(length), threads.size())),
        part_length_(count_ == 1 ? length : divide_up(length, count_)) {}

  int64_t count() const { return count_; }
  int64_t part_length() const { return part_length_; }

  // Calls work(part, begin, end).
  template <class Work>
  void each(const Work& work) const {
    threads_.run(count_, [&](int64_t part) {
      work(part, part * part_length_, std::min((part + 1) * part_length_, length_));
    });
  }

 private:
  // Enough to pay for waking a thread in each pass.
  static constexpr int64_t kLeastLength = 32768;

  const RowThreads& threads_;
  int64_t length_;
  int64_t count_;
  int64_t part_length_;
};

// Puts the lowest `kept` of item_at(0), ..., item_at(count - 1) in order, by insertion. Item i may be best[i].
template <class Item, class ItemAt>
void insert_lowest(Item* best, int64_t kept, int64_t count, const ItemAt& item_at) {
  for (int64_t i = 0; i < count; ++i) {
    const Item item = item_at(i);
    if (i >= kept && item.key >= best[kept - 1].key) continue;
    int64_t at = std::min(i, kept - 1);
    for (; at > 0 && item.key < best[at - 1].key; --at) best[at] = best[at - 1];
    best[at] = item;
  }
}

// Items with equal keys stay in the order that they have in `items()`.
template <class Key>
class ItemSorter {
 public:
  using Item = numerics::SortItem<Key>;

  // For at most `capacity` items, which lie in a row of that length.
  static int64_t scratch_bytes(int64_t capacity, int64_t length) {
    return 2 * capacity * int64_t{sizeof(Item)} + RowParts::most(length) * int64_t{sizeof(Counts)};
  }

  // No key is above `limit`.
  ItemSorter(const RowThreads& threads, char* scratch, int64_t capacity, uint64_t limit)
      : threads_(threads),
        items_(reinterpret_cast<Item*>(scratch)),
        spare_(items_ + capacity),
        counts_(reinterpret_cast<Counts*>(spare_ + capacity)),
        key_bits_(static_cast<int>(round_up(std::bit_width(limit), kDigitBits))) {}

  // A sorter for one thread, whose items start at `first`. Those of different parts can work at the same time.
  ItemSorter of_part(int64_t part, int64_t first) const {
    ItemSorter own = *this;
    own.threads_ = {};
    own.items_ += first;
    own.spare_ += first;
    own.counts_ += part;
    return own;
  }

  // `sort` may change it.
  Item* items() const { return items_; }

  // Afterwards the lowest `kept` of the first `count` items come first, in order.
  void sort(int64_t count, int64_t kept) {
    if (count <= kMostInserted) return insert_lowest(items_, kept, count, [&](int64_t i) { return items_[i]; });
    if (2 * kept < count) {
      select(count, kept);
      return sort(kept, kept);
    }
    const RowParts parts(threads_, count);
    for (int shift = 0; shift < key_bits_; shift += kDigitBits) {
      const auto digit_of = [shift](Key key) { return key >> shift & (kRadix - 1); };
      count_digits(parts, digit_of);
      // Small integers share their high digits, and short fractions their low ones.
      if (occurrences(parts, digit_of(items_[0].key)) == count) continue;
      move_to_spare(parts, digit_of);
      std::swap(items_, spare_);
    }
  }

  // Afterwards the lowest `kept` come first, unsorted. It gives a key that none of those is above.
  Key select(int64_t count, int64_t kept) {
    const RowParts parts(threads_, count);
    Key prefix = 0;  // the bits, from `shift` up, of the last key that is kept
    int shift = key_bits_;
    // Of the `candidates` that have the prefix, `wanted` are kept.
    for (int64_t candidates = count, wanted = kept; shift > 0 && wanted < candidates;) {
      shift -= kDigitBits;
      prefix <<= kDigitBits;
      count_digits(parts, [=](Key key) { return std::min<Key>((key >> shift) - prefix, kRadix); });
      Key digit = 0;
      for (; (candidates = occurrences(parts, digit)) < wanted; ++digit) wanted -= candidates;
      prefix |= digit;
    }
    const auto side_of = [=](Key key) { return Key{key >> shift >= prefix} + Key{key >> shift > prefix}; };
    count_digits(parts, side_of);
    move_to_spare(parts, side_of);
    std::copy_n(spare_, kept, items_);
    return prefix << shift | ((Key{1} << shift) - 1);
  }

 private:
  static constexpr int kDigitBits = 8;
  static constexpr int kRadix = 1 << kDigitBits;
  // Below this, clearing and summing the counts would cost more than the items do.
  static constexpr int64_t kMostInserted = 64;
  // Of one part. The last is for items that a select has ruled out.
  using Counts = std::array<uint32_t, kRadix + 1>;

  template <class DigitOf>
  void count_digits(const RowParts& parts, DigitOf digit_of) const {
    parts.each([&](int64_t part, int64_t begin, int64_t end) {
      // On the stack, the counts can't be aliases of the items, and share no cache line with another thread's.
      Counts counts{};
      for (const Item* item = items_ + begin; item != items_ + end; ++item) ++counts[digit_of(item->key)];
      counts_[part] = counts;
    });
  }

  int64_t occurrences(const RowParts& parts, Key digit) const {
    int64_t sum = 0;
    for (int64_t part = 0; part < parts.count(); ++part) sum += counts_[part][digit];
    return sum;
  }

  template <class DigitOf>
  void move_to_spare(const RowParts& parts, DigitOf digit_of) const {
    uint32_t start = 0;
    for (int digit = 0; digit < kRadix; ++digit) {
      for (int64_t part = 0; part < parts.count(); ++part) {
        const uint32_t count = std::exchange(counts_[part][digit], start);
        start += count;
      }
    }
    parts.each([&, from = items_, to = spare_](int64_t part, int64_t begin, int64_t end) {
      Counts next = counts_[part];
      for (int64_t i = begin; i < end; ++i) to[next[digit_of(from[i].key)]++] = from[i];
    });
  }

  RowThreads threads_;
  Item* items_;
  Item* spare_;
  Counts* counts_;
  int key_bits_;
};

}  // namespace kernelc::cpu
