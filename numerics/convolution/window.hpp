// Where the taps of a sliding window lie along one spatial axis. Every backend takes this from here.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

template <class Index>
struct WindowAxis {
  // From `first` up to `end`. It is empty if they are equal.
  struct Taps {
    Index first;
    Index end;

    KC_HD Index count() const { return end - first; }
  };

  Index taps;
  Index stride;
  Index dilation;
  Index padding;  // before the input
  // How far before the input, and how far after it, the taps still count towards an average.
  Index counted_before;
  Index counted_after;

  // The input's coordinate that a tap of the result's position reads.
  KC_HD Index source(Index position, Index tap) const { return position * stride + tap * dilation - padding; }

  // The taps that read from coordinate `low` up to `high`.
  KC_HD Taps taps_between(Index position, Index low, Index high) const {
    const Index start = source(position, 0);
    const Index end = high > start ? lesser<Index>((high - start + dilation - 1) / dilation, taps) : 0;
    return {low > start ? lesser<Index>((low - start + dilation - 1) / dilation, end) : 0, end};
  }
  KC_HD Taps taps_within(Index position, Index size) const { return taps_between(position, 0, size); }
  // An average's divisor is the product of this over the axes.
  KC_HD Index counted_taps(Index position, Index size) const {
    return taps_between(position, -counted_before, size + counted_after).count();
  }
};

}  // namespace kernelc::numerics
