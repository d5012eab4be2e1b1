// A product whose left operand is read where it lies, through a table of pointers, in f32 or f64.
#pragma once

#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

// Lines of memory that the caller will need soon. A product fetches one every few terms, so that they arrive while
// it computes. Fetching them all at once would fill the queue of misses, and stall.
class Lookahead {
 public:
  static constexpr int64_t kMostLines = 4096;

  explicit Lookahead(const char** memory) : first_(memory), next(memory), end(memory) {}

  // Forgets those that have not been fetched yet.
  void clear() { next = end = first_; }
  void add(const void* data, int64_t bytes) {
    const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) % kLineBytes);
    const int64_t count = lesser(divide_up(offset + bytes, kLineBytes), first_ + kMostLines - end);
    const char** to = end;
    for (int64_t line = 0; line < count; ++line) to[line] = static_cast<const char*>(data) + line * kLineBytes;
    end += count;
  }

 private:
  const char** first_;

 public:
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
