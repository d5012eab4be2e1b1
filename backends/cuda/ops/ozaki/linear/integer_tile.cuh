// The rejected entries of a tile on the integer units, with a RunningSum for each.
//
// In a whole tile each thread has 4×4 entries, which share their limbs. Otherwise the rejected ones are listed, and
// dealt out to the threads. Either way a thread first finds its entries' largest exponents in a stage, and a warp
// none of whose sums would feel those leaves the products out.
#pragma once

#include "backends/cuda/ops/ozaki/linear/limb_stages.cuh"

namespace kernelc::cuda {

// The whole block must use it together.
class IntegerTile {
 public:
  KC_HD explicit IntegerTile(const RejectedPart& part) : listed_(part.is_whole ? 0 : part.rejected.count) {
    if (!part.is_whole) list(part.rejected);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const bool is_wanted = part.is_whole
                                 ? (part.columns_of(first_row() + i / 4) >> (first_column() + i % 4) & 1) != 0
                                 : is_listed(i);
      if (!is_wanted) sums_[i] = numerics::RunningSum::idle();
    }
  }

  KC_HD void add(const StagedLimbs& a, const StagedLimbs& b) {
    if (listed_ != 0) return add_listed(a, b);
    if (make_room(a, b)) add_whole(a, b);
  }

  // Calls finish(row, column, sum) for each of the thread's sums, with its place in the tile. One that is idle is
  // for no entry. The whole warp makes each call together.
  template <class Finish>
  KC_HD void for_each_sum(const Finish& finish) {
#pragma unroll 1
    for (int i = 0; i < (listed_ == 0 ? kEach : divide_up(listed_, kBlockThreads)); ++i) {
      const Entry entry = listed_ != 0 ? listed_entry(i) : Entry::at(first_row() + i / 4, first_column() + i % 4);
      finish(entry.row, entry.column, sums_[0]);
      shift_down(sums_);
    }
  }

 private:
  static constexpr int kTerms = StagedLimbs::kTerms;
  static constexpr int kEach = 16;
  static constexpr int kMostListed = RejectedTile::most_one_by_one(/*fast_fp64=*/false);

  struct alignas(2) Entry {
    uint8_t row;
    uint8_t column;

    KC_HD static Entry at(int row, int column) { return {static_cast<uint8_t>(row), static_cast<uint8_t>(column)}; }
  };

  // ---- A whole tile ----

  // A warp has 16 rows of 32 columns.
  KC_HD static int first_row() { return static_cast<int>(threadIdx.x / 64 * 16 + threadIdx.x / 8 % 4 * 4); }
  KC_HD static int first_column() { return static_cast<int>(threadIdx.x / 32 % 2 * 32 + threadIdx.x % 8 * 4); }

  // False if the stage changes none of the warp's sums.
  KC_HD bool make_room(const StagedLimbs& a, const StagedLimbs& b) {
    int largest[kEach];
#pragma unroll
    for (int& exponent : largest) exponent = 2 * numerics::Limbs::kOfZero;
#pragma unroll 4
    for (int term = 0; term < kTerms; ++term) {
      int32_t of_a[4];
      int32_t of_b[4];
      StagedLimbs::load(a.exponent, term, first_row(), of_a);
      StagedLimbs::load(b.exponent, term, first_column(), of_b);
#pragma unroll
      for (int i = 0; i < kEach; ++i) largest[i] = max(largest[i], of_a[i / 4] + of_b[i % 4]);
    }
    bool is_felt = false;
#pragma unroll
    for (int i = 0; i < kEach; ++i) is_felt |= sums_[i].feels(largest[i]);
    if (!__any_sync(kWholeWarp, is_felt)) return false;
#pragma unroll
    for (int i = 0; i < kEach; ++i) sums_[i].make_room(largest[i]);
    return true;
  }

  KC_HD void add_whole(const StagedLimbs& a, const StagedLimbs& b) {
#pragma unroll 2
    for (int term = 0; term < kTerms; ++term) {
      numerics::Limbs of_a[4];
      numerics::Limbs of_b[4];
      a.load(term, first_row(), of_a);
      b.load(term, first_column(), of_b);
#pragma unroll
      for (int i = 0; i < kEach; ++i) sums_[i].add(of_a[i / 4], of_b[i % 4]);
    }
  }

  // ---- Listed entries ----

  KC_HD static Entry* entries() {
    __shared__ Entry all[kMostListed];
    return all;
  }

  // The left half of the tile comes first, so that a warp's columns lie on different banks.
  KC_HD static void list(const RejectedTile& rejected) {
    constexpr int kSide = RejectedTile::kSide;
    const auto word_at = [&](int index) { return rejected.columns[index % kSide][index / kSide]; };
    const auto own = static_cast<int>(threadIdx.x);
    __syncthreads();
    if (own < 2 * kSide) {
      int place = 0;
#pragma unroll 4
      for (int earlier = 0; earlier < own; ++earlier) place += __popc(word_at(earlier));
#pragma unroll 1
      for (uint32_t word = word_at(own); word != 0; word &= word - 1)
        entries()[place++] = Entry::at(own % kSide, own / kSide * 32 + __ffs(static_cast<int>(word)) - 1);
    }
    __syncthreads();
  }

  KC_HD bool is_listed(int i) const { return i * kBlockThreads + threadIdx.x < listed_; }
  KC_HD Entry listed_entry(int i) const { return entries()[min(i * kBlockThreads + threadIdx.x, listed_ - 1)]; }

  KC_HD void add_listed(const StagedLimbs& a, const StagedLimbs& b) {
#pragma unroll
    for (int i = 0; i < kMostListed / kBlockThreads; ++i) {
      if (!__any_sync(kWholeWarp, is_listed(i))) break;
      const Entry entry = listed_entry(i);
      numerics::Limbs of_a[kTerms];
      numerics::Limbs of_b[kTerms];
#pragma unroll
      for (int term = 0; term < kTerms; ++term) {
        of_a[term].exponent = a.exponent[term][entry.row];
        of_b[term].exponent = b.exponent[term][entry.column];
      }
      if (!__any_sync(kWholeWarp, sums_[i].feels(numerics::largest_exponent(of_a, of_b)))) continue;
#pragma unroll
      for (int term = 0; term < kTerms; ++term) {
        of_a[term] = a.at(term, entry.row);
        of_b[term] = b.at(term, entry.column);
      }
      sums_[i].add_group(of_a, of_b);
    }
  }

  uint32_t listed_;  // 0 for a whole tile
  numerics::RunningSum sums_[kEach];
};

}  // namespace kernelc::cuda
