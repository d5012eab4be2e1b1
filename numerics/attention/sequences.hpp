// Where each sequence of an attention has its queries and its keys. Every backend takes this from here.
//
// Lengths, offsets and pages come from the device and may be wrong. They are clamped, so that no kernel leaves its
// tensors, and the `has_bad_` functions say whether the call must fail.
#pragma once

#include "numerics/attention/mask.hpp"

namespace kernelc::numerics {

// An optional operand with an entry for each sequence. An empty one may be given and yet have no address.
struct IndexList {
  const int32_t* data;
  int64_t stride;
  bool is_given;

  KC_HD int32_t operator[](int64_t index) const { return data[index * stride]; }
};

// A run of rows in one place along the first axis of q, or of k and v.
template <class Index>
struct SequenceRows {
  Index batch;
  Index first;
  Index count;  // padding included
};

template <class Index>
struct AttentionSequences {
  IndexList lengths;
  IndexList query_lengths;
  IndexList query_offsets;
  IndexList key_offsets;
  IndexList page_table;  // its first column
  int64_t page_stride;   // along a row of the table
  Index count;
  Index queries;    // q's rows
  Index keys;       // k's rows, or those that a row of the table names
  Index pages;      // that k holds
  Index page_size;  // k's rows
  bool causal;
  bool from_first;

  // In q, the result, `bias` and the range of `scores`.
  KC_HD SequenceRows<Index> queries_of(Index sequence) const { return rows_of(query_offsets, sequence, queries); }
  // In k and v, unless they are paged. `first` is also the place of its first key in `bias` and `scores`.
  KC_HD SequenceRows<Index> keys_of(Index sequence) const { return rows_of(key_offsets, sequence, keys); }

  // The page that holds the keys from `index * page_size` on. A sequence has no keys if k has no pages.
  KC_HD Index page_of(Index sequence, Index index) const {
    return clamped(listed_page(sequence, index), pages - 1);
  }

  // Its queries and keys are counted from the sequence's first.
  KC_HD AttentionMask<Index> mask_of(Index sequence) const {
    const Index held = page_table.is_given && pages == 0 ? 0 : keys_of(sequence).count;
    return AttentionMask<Index>::of(length_of(lengths, sequence, held),
                                    length_of(query_lengths, sequence, queries_of(sequence).count),
                                    lengths.is_given, causal, from_first);
  }

  // The rows of packed queries that some sequence has. The others give zeros.
  KC_HD KeyRange<Index> packed_queries() const {
    const Index first = clamped(query_offsets[0], queries);
    return {first, greater(clamped(query_offsets[count], queries), first)};
  }

  // For the counter BAD_OFFSET.
  KC_HD bool has_bad_offset(Index sequence) const {
    return are_bad(query_offsets, sequence, queries) || are_bad(key_offsets, sequence, keys) ||
           is_bad(query_lengths, sequence, queries_of(sequence).count);
  }

  // For the counter BAD_INDEX. Pages past the length, or before every query's window, may be anything. Threads
  // may share out the pages, and each then gives its number among them.
  KC_HD bool has_bad_index(Index sequence, Index window, Index thread = 0, Index threads = 1) const {
    if (is_bad(lengths, sequence, keys_of(sequence).count)) return true;
    if (!page_table.is_given) return false;
    if (pages == 0) return length_of(lengths, sequence, keys) > 0;
    const AttentionMask<Index> mask = mask_of(sequence);
    if (mask.queries == 0) return false;
    const Index first = mask.seen_by(0, causal, window).first;
    const Index end = mask.seen_by(mask.queries - 1, causal, window).end;
    if (first == end) return false;
    for (Index index = first / page_size + thread; index <= (end - 1) / page_size; index += threads) {
      const Index page = listed_page(sequence, index);
      if (page < 0 || page >= pages) return true;
    }
    return false;
  }

 private:
  KC_HD static Index clamped(Index value, Index most) { return lesser(greater<Index>(value, 0), most); }

  KC_HD static SequenceRows<Index> rows_of(const IndexList& offsets, Index sequence, Index rows) {
    if (!offsets.is_given) return {sequence, 0, rows};
    const Index first = clamped(offsets[sequence], rows);
    return {0, first, greater(clamped(offsets[sequence + 1], rows), first) - first};
  }

  KC_HD static Index length_of(const IndexList& list, Index sequence, Index most) {
    return list.is_given ? clamped(list[sequence], most) : most;
  }

  KC_HD static bool is_bad(const IndexList& list, Index sequence, Index most) {
    return list.is_given && (list[sequence] < 0 || list[sequence] > most);
  }

  KC_HD static bool are_bad(const IndexList& offsets, Index sequence, Index rows) {
    return offsets.is_given &&
           (offsets[sequence] < 0 || offsets[sequence + 1] < offsets[sequence] || offsets[sequence + 1] > rows);
  }

  KC_HD Index listed_page(Index sequence, Index index) const {
    return page_table.data[sequence * page_table.stride + index * page_stride];
  }
};

}  // namespace kernelc::numerics
