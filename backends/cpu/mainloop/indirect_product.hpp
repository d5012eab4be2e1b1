// A product whose left operand is read where it lies, through a table of pointers, in f32 or f64.
#pragma once

#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

// Memory that the caller will need soon, in pairs of lines. A product fetches a pair every few terms, so that they
// arrive while it computes. Fetching them all at once would fill the queue of misses, and stall.
struct Lookahead {
  static constexpr int64_t kMostPairs = 2048;

  explicit Lookahead(const char** memory) : first(memory), next(memory), end(memory) {}

  // Forgets those that have not been fetched yet.
  void clear() { next = end = first; }
  void add(const void* data, int64_t bytes) {
    constexpr int64_t kPairBytes = 2 * kLineBytes;
    const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kLineBytes);
    const int64_t count = lesser(divide_up(offset + bytes, kPairBytes), first + kMostPairs - end);
    const char** to = end;
    for (int64_t pair = 0; pair < count; ++pair) to[pair] = static_cast<const char*>(data) + pair * kPairBytes;
    end += count;
  }

  const char** first;
  const char** next;
  const char** end;
};

// sums (+)= a · bᵀ. Each row of a is a number of runs, and the terms of a run are contiguous.
template <class Real>
struct IndirectProduct {
  const Real* const* a;  // [run][row]
  int64_t table_stride;  // between runs
  int64_t rows;
  int64_t runs;
  int64_t run_terms;
  const Real* b;  // [panel][run][term][two vectors of columns]
  int64_t panel_stride;
  int64_t columns;  // the sums have room for whole panels
  bool add;
  Real* sums;
  int64_t sums_stride;
  Lookahead* ahead;
  int64_t a_offset = 0;  // is added to each pointer
};

}  // namespace kernelc::cpu
