// Attention's sequences: which one a tile of rows belongs to, where its keys lie, and which of them each row sees.
// Queries and keys are counted along their whole axes, so those of a packed sequence do not start at 0.
#pragma once

#include "backends/cuda/ops/attention/tile.cuh"

namespace kernelc::cuda {

// From `first` up to `end`. It is empty if they are equal.
struct IndexRange {
  int first;
  int end;

  KC_HD bool holds(int from, int count = 1) const { return from >= first && from + count <= end; }
};

// Stating the layout here lets the compiler drop the others.
template <class Features>
KC_HD numerics::AttentionSequences<int> sequences_of(const AttentionArguments& job) {
  numerics::AttentionSequences<int> sequences = job.sequences;
  sequences.query_offsets.is_given = Features::kPacksQueries;
  sequences.key_offsets.is_given = Features::kPacksKeys;
  sequences.page_table.is_given = Features::kIsPaged;
  return sequences;
}

// The mask of one sequence, at its place.
struct SequenceMask {
  numerics::AttentionMask<int> own;
  int first_query;
  int first_key;

  // Sequences -1 and `count` are the packed queries before the first and after the last, which see nothing.
  template <class Features>
  KC_HD static SequenceMask of(const AttentionArguments& job, int sequence) {
    const auto all = sequences_of<Features>(job);
    if (Features::kPacksQueries && (sequence < 0 || sequence == all.count)) return {};
    return {all.mask_of(sequence), all.queries_of(sequence).first, all.keys_of(sequence).first};
  }

  // Without the padding.
  KC_HD int end_query() const { return first_query + own.queries; }
  KC_HD int end_key() const { return first_key + own.keys; }
};

// A row past the last is never written, and counts as the last so that it makes no warp apply a mask.
KC_HD IndexRange visible_keys(const AttentionArguments& job, const SequenceMask& mask, uint32_t row) {
  const int query = numerics::lesser<int>(row / job.group, job.queries() - 1);
  const auto [first, end] = mask.own.seen_by(query - mask.first_query, job.sequences.causal, job.window);
  return {mask.first_key + first, mask.first_key + end};
}

// Of `count` rows from `row`. Both ends rise with the row, up to the padding, which sees nothing.
KC_HD IndexRange keys_visible_to_all(const AttentionArguments& job, const SequenceMask& mask, int row, int count) {
  const IndexRange last = visible_keys(job, mask, row + count - 1);
  return {last.first, numerics::lesser(visible_keys(job, mask, row).end, last.end)};
}

// The rows of one of a head's AttentionArguments::row_tiles.
struct SequenceTile {
  int sequence;
  IndexRange rows;

  // No tile has rows of two packed sequences. If a sequence has i before it and starts at row r, its first tile is
  // number i + r / item_rows. That leaves room for each without a sum over the others, and some tiles empty.
  template <class Features>
  KC_HD static SequenceTile at(const AttentionArguments& job, int batch, int index) {
    if constexpr (!Features::kPacksQueries) {
      const int first = index * job.item_rows;
      return {batch, {first, numerics::lesser(first + job.item_rows, job.rows())}};
    } else {
      const auto tiles_from = [&](int sequence) { return index - (sequence + 1); };
      int sequence = -1;
      IndexRange rows{0, job.rows()};
#pragma unroll 1
      for (int end = job.sequences.count + 1; sequence + 1 < end;) {
        const int middle = (sequence + end) >> 1;
        const int query = numerics::greater(job.sequences.query_offsets[middle], 0);
        // Offsets that are out of order must not give a row to two items.
        const int row = numerics::lesser(
            numerics::greater(numerics::lesser(query, job.queries()) * job.group.value, rows.first), rows.end);
        const bool has_begun = row < int64_t{tiles_from(middle) + 1} * job.item_rows;
        (has_begun ? sequence : end) = middle;
        (has_begun ? rows.first : rows.end) = row;
      }
      const int own_index = tiles_from(sequence) - rows.first / job.item_rows;
      const int first = numerics::lesser<int64_t>(rows.first + int64_t{own_index} * job.item_rows, rows.end);
      return {sequence, {first, numerics::lesser(first + job.item_rows, rows.end)}};
    }
  }
};

// In every block, so many threads must call it, and `thread` counts them.
template <class Features>
KC_HD void report_bad_sequences(const AttentionArguments& job, int thread = threadIdx.x, int threads = blockDim.x) {
  if (job.bad_index == nullptr) return;
  const auto all = sequences_of<Features>(job);
  const auto report = [](uint64_t* counter, uint32_t sequence) {
    atomicMax(reinterpret_cast<unsigned long long*>(counter), ~uint64_t{0} - sequence);
  };
  // A sequence may have thousands of pages, so it gets a whole block.
  constexpr bool kShares = Features::kIsPaged;
  if (!kShares && blockIdx.x != 0) return;
#pragma unroll 1
  for (uint32_t i = kShares ? blockIdx.x : thread; i < all.count; i += kShares ? gridDim.x : threads) {
    if (all.has_bad_index(i, job.window, kShares ? thread : 0, threads)) report(job.bad_index, i);
    if (all.has_bad_offset(i)) report(job.bad_offset, i);
  }
}

}  // namespace kernelc::cuda
