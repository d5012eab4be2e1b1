// Which keys a query of an attention sees. Every backend takes this from here.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// From `first` up to `end`. It is empty if they are equal.
template <class Index>
struct KeyRange {
  Index first;
  Index end;
};

// The mask of one sequence.
template <class Index>
struct AttentionMask {
  Index keys;     // that are not padding
  Index queries;  // likewise
  Index shift;    // from a query to its own key

  // The last query goes with the last key. But if `has_lengths` and the keys run out first, the sequence was padded
  // on the right, so each query goes with the key at its own place. Under a causal mask the rest are padding.
  // With `from_first`, each query always goes with the key at its own place.
  KC_HD static AttentionMask of(Index keys, Index queries, bool has_lengths, bool causal, bool from_first = false) {
    const Index aligned = has_lengths ? lesser(queries, keys) : queries;
    return {keys, causal ? aligned : queries, from_first ? 0 : keys - aligned};
  }

  // Both ends rise with the query, up to the padding, which sees nothing. `window` is 0 for none.
  KC_HD KeyRange<Index> seen_by(Index query, bool causal, Index window) const {
    if (query >= queries) return {0, 0};
    const Index after_own = greater<Index>(query + 1 + shift, 0);
    const Index end = causal ? lesser(after_own, keys) : keys;
    return {window == 0 ? 0 : lesser(greater<Index>(after_own - window, 0), end), end};
  }
};

}  // namespace kernelc::numerics
