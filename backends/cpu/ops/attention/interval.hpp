// A run of rows, or of keys.
#pragma once

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

struct Interval {
  int64_t first;
  int64_t end;

  int64_t size() const { return end - first; }
  // Its part in `bounds`.
  Interval cut_to(const Interval& bounds) const {
    const int64_t start = lesser(greater(first, bounds.first), bounds.end);
    return {start, greater(lesser(end, bounds.end), start)};
  }
  // The same, counted from their start.
  Interval within(const Interval& bounds) const {
    const Interval part = cut_to(bounds);
    return {part.first - bounds.first, part.end - bounds.first};
  }
};

}  // namespace kernelc::cpu
