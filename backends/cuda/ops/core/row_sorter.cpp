#include "backends/cuda/ops/core/row_sorter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "backends/cuda/host/operands.hpp"

namespace kernelc::cuda {
namespace {

// select_lowest needs room for new candidates beside those that it keeps.
constexpr int64_t kMostSelected = kSortTile / 2;
// A part of select_lowest sorts its first tile, and must be long enough to pay for that.
constexpr int64_t kLeastSelectedPart = int64_t{4} * kSortTile;

int32_t network_size(int64_t count) {
  return static_cast<int32_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(count, kSortItemsEach))));
}

}  // namespace

std::vector<Kernel> sort_kernels(int element_bytes, bool selects) {
  const std::string pass = fmt::format("SortPass<{}>", element_bytes);
  std::vector<Kernel> kernels = radix_kernels(pass);
  kernels.emplace_back("sort_short_rows", pass);
  if (selects) kernels.insert(kernels.end(), {{"select_lowest", pass}, {"extend_threshold"}});
  return kernels;
}

RowSorter::RowSorter(int element_bytes, int64_t rows, int64_t length, int64_t kept, Output output)
    : output_(output) {
  const int64_t item_bytes = element_bytes == 8 ? sizeof(numerics::SortItem<uint64_t>) : sizeof(uint64_t);
  if (length <= kSortTile) {
    if (output == Output::kItems) items_[0] = reserve(rows, length, item_bytes);
    return;
  }
  // The candidates of select_lowest start the scratch.
  reserve(std::min(rows * (length / kLeastSelectedPart), kWantedRowParts), std::min(kept, kMostSelected),
          item_bytes);
  if (kept <= kMostSelected) return;
  const size_t candidates = std::exchange(bytes_, 0);
  for (size_t& items : items_) items = reserve(rows, std::min(length, 2 * kept), item_bytes);
  counts_ = reserve(1, most_digit_counts(rows, length), sizeof(uint32_t));
  totals_ = reserve(1, most_digit_totals(rows), sizeof(uint32_t));
  thresholds_ = reserve(rows, 1, sizeof(KeyThreshold));
  bytes_ = std::max(bytes_, candidates);
}

size_t RowSorter::reserve(int64_t rows, int64_t length, int64_t element_bytes) {
  constexpr int64_t kAlignment = 256;
  const auto bytes = static_cast<int64_t>(size_product({rows, length, element_bytes}));
  return std::exchange(bytes_, bytes_ + round_up(bytes, kAlignment));
}

// Each step reads the rows that the one before it wrote.
class RowSorter::Launcher {
 public:
  Launcher(const RowSorter& sorter, const backends::SortTensors& tensors, void* scratch, Queue& queue)
      : sorter_(sorter),
        scratch_(static_cast<char*>(scratch)),
        queue_(queue),
        rows_(tensors.rows.count),
        kept_(tensors.kept),
        digits_(std::max<int>(divide_up(std::bit_width(tensors.order.limit), kRadixBits), 1)),
        length_(tensors.length),
        job_{.tensors = tensors} {}

  const void* sort() {
    if (length_ > kSortTile && kept_ <= kMostSelected) {
      select_few();
      return job_.to;
    }
    if (length_ > kSortTile && 2 * kept_ < length_) select_by_radix();
    length_ <= kSortTile ? sort_short_rows() : sort_by_radix();
    return job_.to;
  }

 private:
  // The next kernel writes rows of that length, to the items that it doesn't read or else to the results.
  void write_to(int64_t length, bool is_last) {
    char* const first = scratch_ + sorter_.items_[0];
    char* const items = job_.from == first ? scratch_ + sorter_.items_[1] : first;
    job_.to = is_last && sorter_.output_ == Output::kResults ? nullptr : items;
    job_.to_length = static_cast<uint32_t>(length);
  }

  void read_what_was_written() {
    job_.from = job_.to;
    length_ = job_.to_length;
  }

  void cut_for_radix() {
    job_.cut = cut_rows(rows_, length_);
    job_.cut.counts = reinterpret_cast<uint32_t*>(scratch_ + sorter_.counts_);
    job_.cut.totals = reinterpret_cast<uint32_t*>(scratch_ + sorter_.totals_);
  }

  void sort_short_rows() {
    job_.cut = cut_rows(rows_, length_);
    job_.network_length = network_size(length_);
    job_.network_kept = network_size(kept_);
    write_to(kept_, /*is_last=*/true);
    queue_.start(kSortShortRows, divide_up(rows_, kSortTile / job_.network_length), job_);
  }

  void sort_by_radix() {
    cut_for_radix();
    for (int digit = 0; digit < digits_; ++digit) {
      if (digit > 0) read_what_was_written();
      const bool is_last = digit + 1 == digits_;
      write_to(is_last ? kept_ : length_, is_last);
      job_.shift = digit * kRadixBits;
      start_radix_pass(queue_, job_);
    }
  }

  // One block merges a row's candidates, so a row is cut only until that block has as many items as each part has.
  void select_few() {
    const auto balanced = static_cast<int64_t>(std::sqrt(length_ / kept_));
    job_.cut = cut_rows(rows_, length_, std::min(length_ / kLeastSelectedPart, balanced));
    job_.network_kept = network_size(kept_);
    if (job_.cut.parts > 1) {
      write_to(job_.cut.parts * kept_, /*is_last=*/false);
      queue_.start(kSelectLowest, rows_ * job_.cut.parts, job_);
      read_what_was_written();
      job_.cut = cut_rows(rows_, length_, 1);
    }
    write_to(kept_, /*is_last=*/true);
    queue_.start(kSelectLowest, rows_, job_);
  }

  // Finds the last key that is kept, digit by digit from the top, and moves only the kept items.
  void select_by_radix() {
    cut_for_radix();
    job_.thresholds = reinterpret_cast<KeyThreshold*>(scratch_ + sorter_.thresholds_);
    for (int digit = digits_ - 1; digit >= 0; --digit) {
      // Above the top digit there is no prefix, so the thresholds are written before they are read.
      job_.digit = digit == digits_ - 1 ? SortArguments::Digit::kOfKey : SortArguments::Digit::kWithinPrefix;
      job_.shift = digit * kRadixBits;
      start_digit_count(queue_, job_);
      queue_.start(kExtendThreshold, rows_, job_);
    }
    job_.digit = SortArguments::Digit::kAgainstThreshold;
    write_to(kept_, /*is_last=*/false);
    start_radix_pass(queue_, job_);
    read_what_was_written();
    job_.digit = SortArguments::Digit::kOfKey;
  }

  const RowSorter& sorter_;
  char* scratch_;
  Queue& queue_;
  int64_t rows_;
  int64_t kept_;
  int digits_;
  int64_t length_;  // of the rows that are read next
  SortArguments job_;
};

const void* RowSorter::launch(const backends::SortTensors& tensors, void* scratch, Queue& queue) const {
  return Launcher(*this, tensors, scratch, queue).sort();
}

}  // namespace kernelc::cuda
