// LU with partial pivoting. A team of blocks takes a panel, and each block some of its rows.
//
// They factor a strip of columns at a time. For each column, every block sends its best candidate for the pivot,
// with that row of the strip, and finishes the last column's update while those are on their way. All then pick the
// same pivot. After a strip, they swap the other columns' rows, find U's rows to the right, and subtract the
// product.
#pragma once

#include "backends/cuda/device/block_team.cuh"
#include "backends/cuda/ops/linear/solve/strips.cuh"

namespace kernelc::cuda {

struct PivotCandidate {
  static constexpr uint32_t kNoRow = 0xFFFFFFFF;

  KC_HD void merge(const PivotCandidate& other) {
    if (other.key > key || (other.key == key && other.row < row)) *this = other;
  }

  KC_HD PivotCandidate best_of_warp() const {
    const auto high = static_cast<uint32_t>(key >> 32);
    const uint32_t best_high = __reduce_max_sync(kWholeWarp, high);
    const uint32_t best_low = __reduce_max_sync(kWholeWarp, high == best_high ? static_cast<uint32_t>(key) : 0);
    const uint64_t best = uint64_t{best_high} << 32 | best_low;
    return {best, __reduce_min_sync(kWholeWarp, key == best ? row : kNoRow)};
  }

  // The whole block must call it, with a barrier between two calls.
  KC_HD PivotCandidate best_of_block() const {
    constexpr int kWarps = kBlockThreads / kWarpThreads;
    __shared__ uint64_t keys[kWarps];
    __shared__ uint32_t rows[kWarps];
    const PivotCandidate best = best_of_warp();
    if (lane_index() == 0) {
      keys[threadIdx.x / kWarpThreads] = best.key;
      rows[threadIdx.x / kWarpThreads] = best.row;
    }
    __syncthreads();
    return PivotCandidate{keys[threadIdx.x % kWarps], rows[threadIdx.x % kWarps]}.best_of_warp();
  }

  uint64_t key = 0;
  uint32_t row = kNoRow;
};

// The messages of one column. A lane moves one entry of a row.
template <class Entry>
class PivotMail {
 public:
  KC_HD explicit PivotMail(const BlockTeam& team) : team_(team) {}

  KC_HD void send_candidate(const PivotCandidate& best) const {
    team_.send(team_.rank() * StripShape::kCandidateWords, {best.key >> 16, (best.key & 0xFFFF) << 32 | best.row});
  }

  KC_HD PivotCandidate receive_candidate(int rank) const {
    uint64_t message[StripShape::kCandidateWords];
    team_.receive(rank * StripShape::kCandidateWords, message);
    return {message[0] << 16 | message[1] >> 32, static_cast<uint32_t>(message[1])};
  }

  // `sender` is a block's rank for its candidate's row, or the team's size for the diagonal's.
  KC_HD void send_entry(int sender, const Entry& x) const {
    uint32_t halves[kWords] = {};
    memcpy(halves, &x, sizeof x);
    uint64_t message[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) message[i] = halves[i];
    team_.send(place_of(sender), message);
  }

  KC_HD Entry receive_entry(int sender) const {
    uint64_t message[kWords];
    team_.receive(place_of(sender), message);
    uint32_t halves[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) halves[i] = static_cast<uint32_t>(message[i]);
    Entry x;
    memcpy(&x, halves, sizeof x);
    return x;
  }

 private:
  static constexpr int kWords = StripShape::kRowWords / kStripColumns<Entry>;
  static_assert(kWords * sizeof(uint32_t) >= sizeof(Entry));

  KC_HD int place_of(int sender) const {
    return team_.size() * StripShape::kCandidateWords + sender * StripShape::kRowWords + lane_index() * kWords;
  }

  const BlockTeam& team_;
};

// One block's work on the strip of columns from `first` on. The block's rows start at `own_`, which is not above
// the strip, and a Strip counts rows from there.
template <class Entry>
class LuStrip {
 public:
  KC_HD LuStrip(const LuPanelArguments& job, BlockTeam& team, int64_t matrix, int rows_each, int first)
      : job_(job), team_(team), a_(job.a, matrix), rows_each_(rows_each), first_(first) {
    const int64_t begin = int64_t{team.rank()} * rows_each;
    width_ = numerics::lesser<int64_t>(numerics::lesser(job.extent.m, job.extent.n) - first, kColumns);
    own_ = numerics::greater<int64_t>(numerics::lesser(begin, job.extent.m), first);
    rows_ = numerics::greater<int64_t>(numerics::lesser(begin + rows_each, job.extent.m) - own_, 0);
  }

  // Gives the panel's first pivot that fails in this strip, counted from 1, or else 0.
  KC_HD int run() {
    const LeafMatrix<Entry> own = a_.from(own_, first_);
    if (rows_each_ <= kBlockThreads) {
      const SharedStrip<Entry> strip;
      const auto is_inside = [&](int /*i*/, int j) { return j < width_; };
      copy_strip<Entry>(own, strip, rows_, is_inside);
      __syncthreads();
      factor(strip);
      copy_strip<Entry>(strip, own, rows_, is_inside);
    } else {
      factor(own);
    }
    if (job_.extent.n > width_) {
      team_.synchronize();
      swap_and_solve();
    }
    if (first_ + width_ < numerics::lesser(job_.extent.m, job_.extent.n)) {
      team_.synchronize();
      rows_each_ <= kBlockThreads ? subtract_product(SharedStrip<Entry>()) : subtract_product(own);
    }
    __syncthreads();
    return failed_;
  }

  // In each lane, the pivot of that column of the strip.
  KC_HD int pivot() const { return pivot_; }
  KC_HD int width() const { return width_; }

 private:
  static constexpr int kColumns = kStripColumns<Entry>;
  static constexpr int kWarps = kBlockThreads / kWarpThreads;

  // The pivots' rows of the strip, and later a square of U to the right of them.
  KC_HD static Entry& top(int i, int j) {
    __shared__ SharedEntry<Entry> entries[kColumns][kColumns + 1];
    return entries[i][j].value;
  }

  KC_HD bool owns(uint32_t row) const { return row - own_ < static_cast<uint32_t>(rows_); }

  // Calls visit(i) for this thread's rows from the panel's `row` on.
  template <class Visit>
  KC_HD void for_rows_from(int row, const Visit& visit) const {
#pragma unroll 1
    for (int i = threadIdx.x; i < rows_; i += kBlockThreads) {
      if (own_ + i >= row) visit(i);
    }
  }

  template <class Strip>
  KC_HD void factor(const Strip& strip) {
#pragma unroll 1
    for (int j = 0;; ++j) {
      PivotCandidate best;
      for_rows_from(first_ + j, [&](int i) {
        Entry x = j < width_ ? strip.get(i, j) : Entry{};
        if (j > 0) {
          const Entry pivot = top(j - 1, j - 1);
          Entry left = strip.get(i, j - 1);
          if (numerics::pivot_key(pivot) != 0) left = LeafDivisor<Entry>(pivot).divide(left);
          strip.set(i, j - 1, left);
          if (j == width_) return;
          x = add_product(x, -left, top(j - 1, j));
          strip.set(i, j, x);
        }
        best.merge({static_cast<uint64_t>(numerics::pivot_key(x)), static_cast<uint32_t>(own_ + i)});
      });
      if (j == width_) break;
      best = best.best_of_block();
      best = team_.size() == 1 ? pivot_alone(strip, j, best) : pivot_together(strip, j, best);
      if (lane_index() == j) pivot_ = best.row;
      if (best.key == 0 && failed_ == 0) failed_ = first_ + j + 1;
      __syncthreads();
    }
    __syncthreads();
  }

  // Takes column j - 1's terms from the columns after j. The search for j's pivot needn't wait for them.
  template <class Strip>
  KC_HD void finish_update(const Strip& strip, int j) const {
    if (j == 0) return;
    for_rows_from(first_ + j, [&](int i) {
      subtract_from_strip_row(strip, i, j + 1, width_, strip.get(i, j - 1), [&](int c) { return top(j - 1, c); });
    });
  }

  // These two swap column j's pivot into place, and keep its row in top().
  template <class Strip>
  KC_HD PivotCandidate pivot_alone(const Strip& strip, int j, const PivotCandidate& best) const {
    finish_update(strip, j);
    __syncthreads();
    if (const int c = threadIdx.x; c < width_) {
      const Entry x = strip.get(best.row - own_, c);
      strip.set(best.row - own_, c, strip.get(j, c));
      strip.set(j, c, x);
      top(j, c) = x;
    }
    return best;
  }

  template <class Strip>
  KC_HD PivotCandidate pivot_together(const Strip& strip, int j, const PivotCandidate& own) const {
    const PivotMail<Entry> mail(team_);
    const uint32_t diagonal = first_ + j;
    const int warp = threadIdx.x / kWarpThreads;
    const int c = lane_index();
    team_.next_turn();
    if (threadIdx.x == 2 * kWarpThreads) mail.send_candidate(own);
    // Warp 0 sends the candidate's row and warp 1 the diagonal's, as they will be after finish_update.
    if (c < kColumns && (warp == 0 || (warp == 1 && owns(diagonal)))) {
      const uint32_t row = warp == 0 ? own.row : diagonal;
      Entry x{};
      if (c < width_ && row != PivotCandidate::kNoRow) {
        x = strip.get(row - own_, c);
        if (j > 0 && c > j) x = add_product(x, -strip.get(row - own_, j - 1), top(j - 1, c));
      }
      mail.send_entry(warp == 0 ? team_.rank() : team_.size(), x);
    }
    __syncthreads();
    finish_update(strip, j);

    PivotCandidate best;
#pragma unroll 1
    for (int rank = threadIdx.x; rank < team_.size(); rank += kBlockThreads)
      best.merge(mail.receive_candidate(rank));
    best = best.best_of_block();
    // Every block receives the diagonal's row, since any may be the next to send it.
    if (c < kColumns && warp < 2) {
      const Entry x = mail.receive_entry(warp == 0 ? best.row / rows_each_ : team_.size());
      const uint32_t row = warp == 0 ? diagonal : best.row;
      if (warp == 0) top(j, c) = x;
      if (c < width_ && owns(row) && (warp == 0 || row != diagonal)) strip.set(row - own_, c, x);
    }
    return best;
  }

  // Each warp of the team takes a few of the other columns, and a lane one swap and one row of U.
  KC_HD void swap_and_solve() const {
    constexpr int kTogether = 4;
    const int lane = lane_index();
    const int64_t shares = divide_up(job_.extent.n - width_, kTogether);
    int64_t share = int64_t{warp_index()} * team_.size() + team_.rank();
    if (share >= shares) return;
    const ComposedSwaps swaps(first_ + lane, pivot_, width_);
    const bool moves_down = lane < width_ && pivot_ >= first_ + width_;
#pragma unroll 1
    for (; share < shares; share += int64_t{kWarps} * team_.size()) {
      const bool is_right = share * kTogether >= first_;
      const int64_t column = share * kTogether + (is_right ? width_ : 0);
      Entry upper[kTogether];
      Entry lower[kTogether];
#pragma unroll
      for (int j = 0; j < kTogether; ++j) {
        const bool is_inside = column + j < job_.extent.n;
        upper[j] = is_inside && lane < width_ ? a_.get(swaps.sources[0], column + j) : Entry{};
        lower[j] = is_inside && moves_down ? a_.get(swaps.sources[1], column + j) : Entry{};
      }
      __syncwarp();
#pragma unroll 1
      for (int k = 0; is_right && k + 1 < width_; ++k) {
        const bool takes_term = lane > k && lane < width_;
        const Entry left = takes_term ? top(lane, k) : Entry{};
#pragma unroll
        for (Entry& x : upper) {
          const Entry right = entry_of_lane(x, k);
          if (takes_term) x = add_product(x, -left, right);
        }
      }
#pragma unroll
      for (int j = 0; j < kTogether; ++j) {
        const bool is_inside = column + j < job_.extent.n;
        if (is_inside && lane < width_) a_.set(first_ + lane, column + j, upper[j]);
        if (is_inside && moves_down) a_.set(pivot_, column + j, lower[j]);
      }
    }
  }

  // Only a whole strip has rows below it and columns after it.
  template <class Strip>
  KC_HD void subtract_product(const Strip& strip) const {
    using Product = StripProduct<Entry>;
    const int skipped = numerics::greater(first_ + kColumns - own_, 0);
    const int rows = rows_ - skipped;
#pragma unroll 1
    for (int64_t column = first_ + kColumns; rows > 0 && column < job_.extent.n; column += kColumns) {
      const int columns = numerics::lesser<int64_t>(job_.extent.n - column, kColumns);
      __syncthreads();
#pragma unroll
      for (int each = 0; each < kColumns * kColumns; each += kBlockThreads) {
        const int k = (each + threadIdx.x) / kColumns;
        const int j = threadIdx.x % kColumns;
        if (j < columns) top(k, j) = a_.get(first_ + k, column + j);
      }
      __syncthreads();
#pragma unroll 1
      for (int row = warp_index() * Product::kRows; row < rows; row += kWarps * Product::kRows) {
#pragma unroll 1
        for (int left = 0; left < columns; left += Product::kColumns) {
          Product::subtract(
              a_.from(own_ + skipped, column), row, left, rows, columns, /*lower=*/false, kColumns,
              [&](int i, int k) { return strip.get(skipped + i, k); }, [&](int k, int j) { return top(k, j); });
        }
      }
    }
  }

  const LuPanelArguments& job_;
  BlockTeam& team_;
  LeafMatrix<Entry> a_;
  int rows_each_;
  int first_;
  int width_;
  int own_;
  int rows_;
  int pivot_ = 0;
  int failed_ = 0;
};

template <class Entry>
__global__ void __launch_bounds__(kBlockThreads, 2) lu_panel(const __grid_constant__ LuPanelArguments job) {
  await_prior_grids();
  BlockTeam team(job.teams);
  if (team.number() == team.count()) return;
  const int pivots = numerics::lesser(job.extent.m, job.extent.n);
  const int rows_each = (static_cast<uint32_t>(job.extent.m) + team.size() - 1) / team.size();
  for (int64_t matrix = team.number(); matrix < job.extent.batch; matrix += team.count()) {
    int failed = 0;
#pragma unroll 1
    for (int first = 0; first < pivots; first += kStripColumns<Entry>) {
      LuStrip<Entry> strip(job, team, matrix, rows_each, first);
      const int found = strip.run();
      if (failed == 0) failed = found;
      if (team.rank() == 0 && threadIdx.x < strip.width())
        LeafMatrix<int32_t>(job.pivots, matrix).at(first + threadIdx.x, 0) = job.status.first + strip.pivot();
    }
    if (team.rank() == 0 && threadIdx.x == 0) report_leaf_status(job.status, matrix, failed);
  }
}

}  // namespace kernelc::cuda
