// The order in which `sort` puts elements, as unsigned keys made from their bits.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// The order of one element type, as data, so that all types of one size share their code. A `Key` is an unsigned
// integer of 32 or 64 bits, whose low bits hold the element or its key. Every NaN has the greatest key, and the two
// zeros have one key.
struct SortOrder {
  uint64_t sign;     // the sign bit, or 0 if the type has none
  uint64_t negates;  // the same for a float, whose other bits are a magnitude, and 0 for an integer
  uint64_t largest;  // any greater magnitude counts as NaN
  uint64_t limit;    // the key of NaN, which no other is above
  uint64_t flip;     // `limit` to sort from high to low, and else 0

  template <class Key>
  KC_HD bool is_nan(Key bits) const {
    return (bits & ~static_cast<Key>(sign)) > static_cast<Key>(largest);
  }

  // The key of zero is `sign`. Signs are unpredictable, so a magnitude is negated with a mask and not with a
  // branch.
  template <class Key>
  KC_HD Key key_of(Key bits) const {
    const auto zero = static_cast<Key>(sign);
    const Key negative = Key{0} - static_cast<Key>((bits & static_cast<Key>(negates)) != 0);
    const Key key = (bits ^ zero ^ negative) - negative + (negative & zero);
    return (is_nan(bits) ? static_cast<Key>(limit) : key) ^ static_cast<Key>(flip);
  }

  // Whether several bit patterns have this key, so that bits_of_key can't tell which of them it came from.
  template <class Key>
  KC_HD bool is_ambiguous(Key key) const {
    key ^= static_cast<Key>(flip);
    return negates != 0 && (key == static_cast<Key>(sign) || key == static_cast<Key>(limit));
  }

  template <class Key>
  KC_HD Key bits_of_key(Key key) const {
    const auto zero = static_cast<Key>(sign);
    key ^= static_cast<Key>(flip);
    return key < static_cast<Key>(negates) ? (zero - key) | zero : key ^ zero;
  }
};

template <int ElementBytes>
struct SortKeyOf {
  using Type = uint32_t;
};
template <>
struct SortKeyOf<8> {
  using Type = uint64_t;
};
template <class Bits>
using SortKey = typename SortKeyOf<sizeof(Bits)>::Type;

// A key, and the place in its row that it came from. No two items of a row are equal, so any method that sorts
// items is stable.
template <class Key>
struct alignas(2 * sizeof(Key)) SortItem {
  uint32_t place;
  Key key;

  // It comes after every real item.
  KC_HD static SortItem padding() { return {~uint32_t{0}, ~Key{0}}; }

  KC_HD bool operator<(const SortItem& other) const {
    if constexpr (sizeof(Key) == sizeof(place)) {
      return (uint64_t{key} << 32 | place) < (uint64_t{other.key} << 32 | other.place);
    } else {
      return key == other.key ? place < other.place : key < other.key;
    }
  }
};

// A place has 32 bits, and the loops that step past the last one need the top bit.
inline constexpr int64_t kLongestSortedRow = 0x7FFFFFFF;

}  // namespace kernelc::numerics
