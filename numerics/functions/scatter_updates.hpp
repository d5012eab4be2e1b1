// How a scatter folds updates into an element, with the same bits on every backend.
#pragma once

#include "numerics/functions/sort_order.hpp"

namespace kernelc::numerics {

// The updates of one element are taken in their order, in groups of this many. The first group is added to the
// element, one update at a time. Each later group is summed by itself, and those sums are then added in order. So a
// GPU can sum groups side by side, and a long f32 sum doesn't stall once it is 2^24 times its terms.
inline constexpr int kScatterGroup = 256;

// `kLast` keeps the element that comes last in a SortOrder: the maximum, or under a flipped order the minimum.
enum class ScatterFold { kSet, kAdd, kLast };

// `Value` is float or double for a sum of floats, and else an unsigned integer that holds an element's bits.
template <ScatterFold Fold, class Value>
KC_HD Value fold_update(const SortOrder& order, Value value, Value update) {
  if constexpr (Fold == ScatterFold::kSet) {
    return update;
  } else if constexpr (Fold == ScatterFold::kAdd) {
    return static_cast<Value>(value + update);
  } else {
    // As in a reduction, a NaN wins, and +0 is above -0.
    const SortKey<Value> old_bits = value;
    const SortKey<Value> new_bits = update;
    if (order.is_nan(old_bits)) return value;
    if (order.is_nan(new_bits)) return update;
    const auto old_key = order.key_of(old_bits);
    const auto new_key = order.key_of(new_bits);
    const auto of_equals = static_cast<Value>(order.flip == 0 ? value & update : value | update);
    return old_key == new_key ? of_equals : old_key < new_key ? update : value;
  }
}

}  // namespace kernelc::numerics
