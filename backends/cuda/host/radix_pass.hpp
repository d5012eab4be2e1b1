// Launches one pass of the radix sort in device/radix_pass.cuh.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "backends/cuda/device/radix_arguments.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

// A unit that sorts starts with these kernels.
enum RadixKernel { kCountDigits, kScanCounts, kMoveByDigit, kRadixKernels };

inline std::vector<Kernel> radix_kernels(std::string_view pass) {
  return {{"count_digits", pass}, {"scan_counts"}, {"move_by_digit", pass}};
}

// Rows are cut until there are about this many parts, which is a few for each multiprocessor of a large GPU.
inline constexpr int64_t kWantedRowParts = 1024;

// The length is not 0. The caller sets `counts` and `totals`, if it needs them.
inline RowParts cut_rows(int64_t rows, int64_t length, int64_t most_parts = kWantedRowParts) {
  const int64_t wanted = std::max<int64_t>(std::min(kWantedRowParts / rows, most_parts), 1);
  const int64_t part_length = round_up(divide_up(length, wanted), kSortTile);
  return {rows, static_cast<uint32_t>(length), static_cast<uint32_t>(part_length),
          static_cast<uint32_t>(divide_up(length, part_length))};
}

// The words of RowParts::counts and RowParts::totals, for at most so many rows of at most that length.
inline int64_t most_digit_counts(int64_t rows, int64_t length) {
  return std::min(rows * divide_up(length, kSortTile), std::max(rows, kWantedRowParts)) * kRadix;
}
inline int64_t most_digit_totals(int64_t rows) {
  return std::min(rows, kWantedRowParts / RowParts::kMostUnscanned) * kRadix;
}

inline void start_count_scan(Queue& queue, const CountScanArguments& job) {
  queue.start(kScanCounts, divide_up(job.series, kBlockThreads / kWarpThreads), job);
}

// Afterwards a kernel may call occurrences_of_digit.
template <class Arguments>
void start_digit_count(Queue& queue, const Arguments& job) {
  const RowParts& cut = job.cut;
  queue.start(kCountDigits, cut.rows * cut.parts, job);
  if (cut.is_scanned()) start_count_scan(queue, {cut.counts, cut.totals, cut.rows * kRadix, cut.parts});
}

template <class Arguments>
void start_radix_pass(Queue& queue, const Arguments& job) {
  start_digit_count(queue, job);
  queue.start(kMoveByDigit, job.cut.rows * job.cut.parts, job);
}

}  // namespace kernelc::cuda
