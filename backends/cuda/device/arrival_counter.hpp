// Tells the last of several blocks that it is the last, in scratch that nobody has to zero first.
//
// A counter's word holds a tag above its count. The tag is random and new for each launch, and a word without it
// counts as zero, whatever the scratch held: poison, another op's data, or the counts of a call that failed. The
// chance that such a word passes for a tagged one is 2^-57. The last to arrive erases the tag, so a graph may
// replay the launch. Nothing lives outside the call's own scratch, so calls on other streams can't interfere.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

struct ArrivalCounters {
  static constexpr int kCountBits = 6;
  static constexpr int kMostArrivals = (1 << kCountBits) - 1;

  uint64_t* words;
  uint64_t tag;  // never 0, and with no count
};

}  // namespace kernelc::cuda
