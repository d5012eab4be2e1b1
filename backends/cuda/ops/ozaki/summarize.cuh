// One pass over an operand that learns each row's RowSummary.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "numerics/ozaki/summary_run.hpp"

namespace kernelc::cuda {

// Summarises one thread's terms of a row, from `first` up to `end`, with several loads in flight.
KC_HD numerics::RowSummary summarize_terms(const SummarizeArguments& job, const double* row, int64_t first,
                                           int64_t end) {
  constexpr int kRun = 8;
  static_assert(numerics::kHeadTerms % (kRun * kWarpThreads) == 0, "a run is wholly in the head or wholly past it");
  numerics::RowSummary summary;
  const int stride = job.row_threads;
  const int64_t distance = job.thread_stride;
  const double* next = row + (first >> job.is_complex) * job.x.column_stride + (first & job.is_complex);
  const auto past_head = static_cast<int>(end - (numerics::kHeadTerms << job.is_complex));
  double entries[kRun];
#pragma unroll 1
  for (auto left = static_cast<int>(end - first); left > 0; left -= kRun * stride, next += kRun * distance) {
#pragma unroll 1
    for (; left > (kRun - 1) * stride; left -= kRun * stride, next += kRun * distance) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) entries[i] = next[i * distance];
      if (!numerics::add_ordinary_run(summary, entries, left > past_head)) break;
    }
    // A run that is cut short, or that holds an unusual number.
#pragma unroll
    for (int i = 0; i < kRun; ++i) entries[i] = i * stride < left ? next[i * distance] : 0.0;
#pragma unroll 1
    for (int i = 0; i < kRun && i * stride < left; ++i) {
      summary.add(entries[0], left > past_head);
      shift_down(entries);
    }
  }
  return summary;
}

// A work item is one part of a few rows. Rows are counted through the whole batch.
__global__ void __launch_bounds__(kBlockThreads) summarize_rows(const SummarizeArguments job) {
  __shared__ alignas(numerics::RowSummary) uint8_t storage[kWarpThreads * sizeof(numerics::RowSummary)];
  await_prior_grids();
  auto* const finished = reinterpret_cast<numerics::RowSummary*>(storage);
  const int block_rows = kBlockThreads / job.row_threads;
  const bool along = job.row_threads == kWarpThreads;
  const int own_row = along ? threadIdx.x / kWarpThreads : threadIdx.x % kWarpThreads;
  const int place = along ? threadIdx.x % kWarpThreads : threadIdx.x / kWarpThreads;
  const int64_t all_rows = job.batch * job.rows;
  const int64_t groups = divide_up(all_rows, block_rows);
  for (int64_t item = blockIdx.x; item < groups * job.parts; item += gridDim.x) {
    const int64_t part = item / groups;
    const int64_t first_row = item % groups * block_rows;
    const int64_t row = first_row + own_row;
    const int64_t first = part * job.part_terms;
    const int64_t end = row < all_rows ? numerics::lesser(first + job.part_terms, job.size_k) : 0;
    const numerics::RowSummary own =
        summarize_terms(job, job.x.at(row / job.rows, row % job.rows, 0), first + place, end);
    const numerics::RowSummary merged = merge_in_groups(own, job.row_threads, along ? 1 : kWarpThreads);
    if (place == 0) finished[own_row] = merged;
    __syncthreads();
    copy_together(job.summaries + part * all_rows + first_row, finished,
                  places_inside(first_row, block_rows, all_rows));
  }
}

// In three loads, where field by field it would take eight.
KC_HD numerics::RowSummary load_summary(const numerics::RowSummary* from) {
  constexpr int kChunks = 3;
  static_assert(sizeof(numerics::RowSummary) == kChunks * sizeof(uint4));
  uint4 chunks[kChunks];
#pragma unroll
  for (int i = 0; i < kChunks; ++i) chunks[i] = reinterpret_cast<const uint4*>(from)[i];
  numerics::RowSummary summary;
  memcpy(&summary, chunks, sizeof summary);
  return summary;
}

// A warp merges the parts of one row.
__global__ void __launch_bounds__(kBlockThreads) merge_summaries(const MergeArguments job) {
  constexpr int kBlockRows = kBlockThreads / kWarpThreads;
  await_prior_grids();
  for (int64_t item = blockIdx.x; item * kBlockRows < job.rows; item += gridDim.x) {
    const int64_t row = item * kBlockRows + warp_index();
    numerics::RowSummary summary;
#pragma unroll 1
    for (int64_t part = lane_index(); row < job.rows && part < job.parts; part += kWarpThreads) {
      summary.merge(load_summary(job.partial + part * job.rows + row));
    }
    summary = merge_in_groups(summary, kWarpThreads, 1);
    if (lane_index() == 0 && row < job.rows) job.summaries[row] = summary;
  }
}

}  // namespace kernelc::cuda
