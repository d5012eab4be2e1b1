// How a group of lanes goes through a piece: four entries at a time, with their rows' features spread over the
// lanes.
//
// `Width` is the elements in a vector: 16 bytes of them, or 1 where strides or sizes allow no more.
#pragma once

#include "backends/cuda/ops/sparse/vectors.cuh"

namespace kernelc::cuda::sparse {

struct Task {
  Piece piece;
  int32_t index;  // of the piece in its list
  int32_t head;
  int32_t chunk;
  int32_t lanes;  // of the group
  int32_t lane;
  bool is_real;  // a group with nothing to do gets an empty piece, since it must join the warp's shuffles
};

KC_HD Lines lines_of(const Work& work) {
  return *(work.by_columns != 0 ? &work.format->columns : &work.format->rows);
}

template <class Visit>
KC_HD void for_each_task(const Work& work, const Lines& lines, const Visit& visit) {
  const int lanes = 1 << work.lane_bits;
  const int groups = kWarpThreads >> work.lane_bits;
  const uint32_t each = work.heads * work.chunks;
  const int64_t count = int64_t{lines.piece_count} * each;
#pragma unroll 1
  for (int64_t first = warp_in_grid() * groups; first < count; first += warps_in_grid() * groups) {
    const int64_t wanted = first + (lane_index() >> work.lane_bits);
    const uint64_t number = lesser(wanted, count - 1);
    const auto index = static_cast<int32_t>(number / each);
    const auto part = static_cast<uint32_t>(number - uint64_t{each} * index);
    Task task{lines.pieces.in(work.format)[index],
              index,
              static_cast<int32_t>(part / work.chunks),
              static_cast<int32_t>(part % work.chunks),
              lanes,
              lane_index() & (lanes - 1),
              wanted < count};
    if (!task.is_real) task.piece.end = task.piece.begin;
    visit(task);
  }
}

// Lane n of each four looks after entry n of a batch. A missing entry has -1 as its other index, and 0 as its
// place.
struct Batch {
  int32_t other;
  int32_t place;
  int32_t others[kBatchEntries];

  KC_HD bool has_entry() const { return other >= 0; }
};

// Bit n says whether entry n of this lane's batch is masked. The whole warp must call it.
KC_HD uint32_t masked_entries(bool is_masked) {
  return __ballot_sync(kWholeWarp, is_masked) >> (lane_index() & -kBatchEntries);
}

// The whole warp must call it. Indices are loaded a batch ahead, so that a batch waits for memory only once.
template <class Visit>
KC_HD void for_each_batch(const Work& work, const Lines& lines, const Task& task, const Visit& visit) {
  const auto fetch = [&](uint32_t first) {
    const uint32_t entry = first + task.lane % kBatchEntries;
    Batch batch{-1, 0};
    if (entry < task.piece.end) batch = {lines.others.in(work.format)[entry], lines.places_in(work.format)[entry]};
    return batch;
  };
  Batch next = fetch(task.piece.begin);
#pragma unroll 1
  for (uint32_t first = task.piece.begin; __any_sync(kWholeWarp, first < task.piece.end); first += kBatchEntries) {
    Batch batch = next;
    next = fetch(first + kBatchEntries);
#pragma unroll
    for (int i = 0; i < kBatchEntries; ++i)
      batch.others[i] = __shfl_sync(kWholeWarp, batch.other, i, kBatchEntries);
    visit(batch);
  }
}

// A lane's share of one chunk of a row.
template <class T, int Width>
struct Slice {
  static constexpr int kVectors = lane_vectors(Width);
  static constexpr int kElements = kVectors * Width;

  KC_HD static int feature(const Task& task, int chunk, int vector) {
    return ((chunk * kVectors + vector) * task.lanes + task.lane) * Width;
  }

  KC_HD void load(const Features& x, int32_t row, const Task& task, int chunk) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      vectors[i] = load_vector<T, Width, (Width > 1)>(x, row, task.head, feature(task, chunk, i));
    }
  }

  KC_HD SumOf<T> operator[](int i) const { return widen(vectors[i / Width][i % Width]); }

  Run<T, Width> vectors[kVectors];
};

template <class T, int Width>
struct Gathered {
  KC_HD Gathered(const Features& x, const Batch& batch, const Task& task, int chunk)
      : is_short(Width > 1 && (chunk * lane_vectors(Width) + 1) * task.lanes * Width >= x.size) {
#pragma unroll
    for (int i = 0; i < kBatchEntries; ++i) rows[i].load(x, batch.others[i], task, chunk);
  }

  // Calls visit(entry, element, value), and leaves out vectors in which no lane has a feature.
  template <class Visit>
  KC_HD void for_each(const Visit& visit) const {
#pragma unroll
    for (int first = 0; first < Slice<T, Width>::kElements; first += Width) {
      if (first > 0 && is_short) break;
#pragma unroll
      for (int i = first; i < first + Width; ++i) {
#pragma unroll
        for (int n = 0; n < kBatchEntries; ++n) visit(n, i, rows[n][i]);
      }
    }
  }

  bool is_short;
  Slice<T, Width> rows[kBatchEntries];
};

// The products of a line's own row with the rows that its entries name.
template <class T, int Width>
class Dots {
 public:
  using Sum = SumOf<T>;

  KC_HD Dots(const Features& own, const Features& other, const Task& task) : own_(own), other_(other), task_(task) {
    slice_.load(own, task.piece.line, task, 0);
  }

  // For this lane's entry.
  KC_HD Sum of(const Batch& batch) {
    const int span = task_.lanes * Slice<T, Width>::kElements;
    Sum sums[kBatchEntries] = {};
#pragma unroll 1
    for (int chunk = 0; chunk * span < own_.size; ++chunk) {
      if (own_.size > span) slice_.load(own_, task_.piece.line, task_, chunk);
      const Gathered<T, Width> others(other_, batch, task_, chunk);
      others.for_each([&](int n, int i, Sum other) { sums[n] = fma(slice_[i], other, sums[n]); });
    }
    Sum sum = trade(trade(sums[0], sums[1], 1), trade(sums[2], sums[3], 1), 2);
#pragma unroll 1
    for (int distance = kBatchEntries; distance < task_.lanes; distance *= 2) {
      sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    }
    return sum;
  }

 private:
  // Of two lanes, the lower gets the sum of their first values, and the higher that of their second.
  KC_HD Sum trade(Sum first, Sum second, int distance) const {
    const bool higher = (task_.lane & distance) != 0;
    return (higher ? second : first) + __shfl_xor_sync(kWholeWarp, higher ? first : second, distance);
  }

  const Features& own_;
  const Features& other_;
  const Task& task_;
  Slice<T, Width> slice_;
};

// A weighted sum of gathered rows.
template <class T, int Width>
class RowSum {
 public:
  using Sum = SumOf<T>;

  // `weight` is that of this lane's entry. Entries in `masked` are left out, whatever x holds for them.
  KC_HD void add(Sum weight, const Gathered<T, Width>& x, const Batch& batch, uint32_t masked = 0) {
    Sum weights[kBatchEntries];
#pragma unroll
    for (int n = 0; n < kBatchEntries; ++n) {
      weights[n] = __shfl_sync(kWholeWarp, batch.has_entry() ? weight : 0, n, kBatchEntries);
    }
    // Even a sum's sign of zero must not depend on how long the warp's other pieces are.
    if (batch.others[0] < 0) return;
    x.for_each([&](int n, int i, Sum value) {
      if ((masked >> n & 1) == 0) sums_[i] = fma(weights[n], value, sums_[i]);
    });
  }

  KC_HD void scale(Sum factor) {
#pragma unroll
    for (Sum& sum : sums_) sum *= factor;
  }

  template <class Out>
  KC_HD void store(const SumTargets& targets, const Task& task) const {
    if (!task.is_real) return;
    const Destination to = destination_of(task);
#pragma unroll
    for (int i = 0; i < Share::kVectors; ++i) {
      to.store_sums<Out, Width, (Width > 1)>(targets, Share::feature(task, task.chunk, i),
                                             [&](int j) { return sums_[i * Width + j]; });
    }
  }

  KC_HD static Destination destination_of(const Task& task) {
    return {task.piece.hub >= 0, task.piece.hub >= 0 ? task.index : task.piece.line, task.head};
  }

 private:
  using Share = Slice<T, Width>;

  Sum sums_[Share::kElements] = {};
};

}  // namespace kernelc::cuda::sparse
