// Rebuilds each entry from its residues, writes those that the guard accepts, and marks the others.
//
// A thread takes one word of each slot, which is four entries or two. Those come in pairs of neighbouring columns,
// and go from registers to the result. `Parts` is 2 for complex entries, whose parts it rebuilds one after the
// other.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "backends/cuda/ops/ozaki/rejected_tiles.cuh"
#include "backends/cuda/ops/ozaki/skipped_tiles.cuh"
#include "numerics/ozaki/ordinary_guard.hpp"

namespace kernelc::cuda {

// What a block keeps in shared memory.
struct RebuiltTile {
  static constexpr int kSide = RejectedTile::kSide;
  static_assert(kSide == ResidueSlots::kStripColumns);

  // The same for every tile.
  numerics::ByteBasis bases[2];  // for each part
  numerics::Contract contract;

  // The rows', and then the columns'. The columns' GuardScales lie as the threads read them.
  alignas(16) numerics::RowScale scales[2 * kSide];
  numerics::GuardScale guard_scales[2 * kSide];
  RejectedTile rejected;
};

// A tile, and how much of it lies inside the matrix.
struct TilePart : Tile {
  int rows;
  int columns;
};

// A thread's entries of a matrix, in one row: pairs of neighbouring columns, 8 apart. `chosen` has a bit for each.
// Their values are [part][entry].
template <int Count, int Parts>
class EntryPairs {
 public:
  KC_HD static int column(int i) { return i / 2 * 8 + i % 2; }

  KC_HD EntryPairs(double* first, int64_t stride, uint32_t chosen)
      : first_(first),
        stride_(stride),
        chosen_(chosen),
        by_pairs_(chosen == (1U << Count) - 1 && (Parts == 2 || stride == 1) &&
                  reinterpret_cast<uint64_t>(first) % sizeof(double2) == 0) {}

  KC_HD void load(double (&values)[Parts][Count]) const {
    visit(values, [](auto& own, const auto& in_memory) { own = in_memory; });
  }
  KC_HD void store(double (&values)[Parts][Count]) const {
    visit(values, [](const auto& own, auto& in_memory) { in_memory = own; });
  }

 private:
  template <class Move>
  KC_HD void visit(double (&values)[Parts][Count], const Move& move) const {
    if (by_pairs_) {
#pragma unroll
      for (int i = 0; i < Count; i += 2 / Parts) {
        double& second = values[Parts - 1][Parts == 1 ? i + 1 : i];
        double2 pair{values[0][i], second};
        move(pair, *reinterpret_cast<double2*>(first_ + column(i) * (Parts == 1 ? 1 : stride_)));
        values[0][i] = pair.x;
        second = pair.y;
      }
      return;
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        if ((chosen_ >> i & 1) != 0) move(values[part][i], first_[column(i) * stride_ + part]);
      }
    }
  }

  double* first_;
  int64_t stride_;
  uint32_t chosen_;
  bool by_pairs_;
};

// One word of each slot.
template <class Residue, int Parts>
class ResidueWords {
 public:
  static constexpr int kEntries = sizeof(uint32_t) / sizeof(Residue);
  static constexpr int kModuli = Parts == 1 ? numerics::kMaxModuli : numerics::kMaxComplexModuli;
  using Integer = numerics::Wide<numerics::kProductLimbs>;

  // All the loads are in flight together.
  KC_HD ResidueWords(const Residue* slot, int64_t slot_entries, int count) : count_(count) {
    // A word that only some paths set would hold its register for good, and the real part's must be freed.
#pragma unroll
    for (int i = 0; Parts == 2 && i < kModuli; ++i) words_[i][0] = 0;
#pragma unroll
    for (int i = 0; i < kModuli; i += 2, slot += slot_entries * 2 * Parts) {
      if (i > 0 && i >= count) break;
#pragma unroll
      for (int image = 0; image < Parts; ++image) {
        const auto word = [&](int next) {
          return *reinterpret_cast<const uint32_t*>(slot + (next * Parts + image) * slot_entries);
        };
        words_[i][image] = word(0);
        words_[i + 1][image] = i + 1 < count ? word(1) : 0;
      }
    }
  }

  // Turns the two images' words into the two parts'.
  KC_HD void combine(const numerics::ByteBasis (&bases)[2]) {
#pragma unroll
    for (int i = 0; i < kModuli; ++i) {
      if (i > 0 && i % 2 == 0 && i >= count_) break;
      const auto [first, second] = words_[i];
#pragma unroll
      for (int part = 0; part < Parts; ++part)
        words_[i][part] = numerics::combine_words<Residue>(part, first, second, bases[part].folds[i]);
    }
  }

  // The integers are at the top of their limbs.
  KC_HD void rebuild(const numerics::ByteBasis& basis, int part, Integer (&integers)[kEntries]) const {
    // As many as the moduli for normally distributed data fill.
    constexpr int kUsualColumns = sizeof(Residue) == 1 ? 7 : 8;
    uint32_t multiples[kEntries];
    numerics::ColumnSums<0, kUsualColumns> high[kEntries];
    add_steps(basis, part, high);
#pragma unroll
    for (int i = 0; i < kEntries; ++i) {
      multiples[i] = high[i].multiple(basis);
      integers[i] = high[i].less(multiples[i], basis);
    }
    if (basis.bits <= kUsualColumns * numerics::kColumnBits) return;
    numerics::ColumnSums<kUsualColumns, numerics::kProductColumns> low[kEntries];
    add_steps(basis, part, low);
#pragma unroll
    for (int i = 0; i < kEntries; ++i) integers[i] = add(integers[i], low[i].less(multiples[i], basis));
  }

 private:
  template <class Sums>
  KC_HD void add_steps(const numerics::ByteBasis& basis, int part, Sums (&sums)[kEntries]) const {
    const auto add_step = [&](int step, int first_entry, uint32_t bytes) {
      sums[first_entry].add(basis.weights[step], bytes, 0);
      sums[first_entry + 1].add(basis.weights[step], bytes, 1);
    };
#pragma unroll
    for (int i = 0; i < kModuli; i += 2) {
      if (i > 0 && i >= count_) break;
      const uint32_t even = words_[i][part];
      const uint32_t odd = words_[i + 1][part];
      if constexpr (sizeof(Residue) == 1) {
        add_step(i, 0, __byte_perm(even, odd, 0x5140));
        add_step(i, 2, __byte_perm(even, odd, 0x7362));
      } else {
        const bool apart = basis.has_step(i + 1);
        add_step(i, 0, apart ? even : even + (odd << 8));
        if (apart) add_step(i + 1, 0, odd);
      }
    }
  }

  uint32_t words_[kModuli][Parts];
  int count_;
};

// One thread's part in rebuilding tiles.
template <class Residue, int Parts>
class TileRebuilder {
 public:
  KC_HD TileRebuilder(const ReconstructArguments& job, RebuiltTile& staged)
      : job_(job),
        staged_(staged),
        choice_(*job.choice),
        guard_offset_(job.residues.slot_entries * job.tables->scheme.count * Parts),
        guard_(staged.contract, job.size_k, staged.bases[0].bits) {
    // A warp takes whole rows, or else parts of four, so that it covers whole sectors of a transposed matrix too.
    const bool across =
        job.results.out.rows_are_closer() || (job.results.epilogue.has_c && job.results.c.rows_are_closer());
    constexpr int kPartWords = kWarpThreads / 4;
    constexpr int kParts = kRowWords / kPartWords;
    const unsigned warp = threadIdx.x / kWarpThreads;
    word_ = across ? warp % kParts * kPartWords + threadIdx.x % kPartWords : threadIdx.x % kRowWords;
    first_row_ = across ? warp / kParts * 4 + lane_index() / kPartWords : threadIdx.x / kRowWords;
  }

  // The whole block must call it, and synchronise.
  KC_HD void stage_scales(const TilePart& tile) const {
    const Extent& extent = job_.results.extent;
    if (threadIdx.x >= 2 * kSide) return;
    const bool of_row = threadIdx.x < kSide;
    const int place = threadIdx.x % kSide;
    const int line = of_row ? place : ResidueSlots::column_at<Residue>(place);
    if (line >= (of_row ? tile.rows : tile.columns)) return;
    const numerics::RowScale* first = of_row ? job_.scales_a + tile.matrix * extent.m + tile.row
                                             : job_.scales_b + tile.matrix * extent.n + tile.column;
    // In one load, where field by field it would take four.
    const auto scale = __builtin_bit_cast(numerics::RowScale, reinterpret_cast<const uint4*>(first)[line]);
    staged_.scales[of_row ? line : kSide + line] = scale;
    staged_.guard_scales[of_row ? line : guard_place(place / kEntries, place % kEntries)] =
        numerics::GuardScale::of(staged_.contract, scale);
  }

  // Registers hold only a few rows' residues, so the others are on their way to L2 meanwhile.
  KC_HD void prefetch(const TilePart& tile) const {
    constexpr int kLineEntries = 128 / sizeof(Residue);
    constexpr int kSlotLines = kSide * kSide / kLineEntries;
    const int entry = threadIdx.x % kSlotLines * kLineEntries;
    if (entry >= tile.rows * kSide) return;
#pragma unroll 1
    for (int slot = threadIdx.x / kSlotLines; slot < choice_.count * Parts; slot += kBlockThreads / kSlotLines) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(
          job_.residues.at<Residue>(slot, tile.matrix, tile.row, tile.column) + entry));
    }
  }

  KC_HD void rebuild(const TilePart& tile) const {
    constexpr int kRowsAtOnce = kBlockThreads / kRowWords;
    const Results& results = job_.results;
    const int column = ResidueSlots::column_at<Residue>(word_ * kEntries);
    uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < kEntries; ++i) inside |= column + Pairs::column(i) < tile.columns ? 1U << i : 0;
    if (inside == 0) return;
    const bool is_cut = !results.triangle.from(tile.row, tile.column).covers(kSide, kSide);
    const Residue* residues =
        job_.residues.at<Residue>(0, tile.matrix, tile.row + first_row_, tile.column) + word_ * kEntries;
    double* out = results.out.at(tile.matrix, tile.row + first_row_, tile.column + column);
#pragma unroll 1
    for (int row = first_row_; row < tile.rows;
         row += kRowsAtOnce, residues += kRowsAtOnce * kSide, out += kRowsAtOnce * results.out.row_stride) {
      Word patterns[Parts];
      Word magnitudes[Parts];
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        patterns[part] = guard_sums(residues, kPatterns, part, ~0U);
        magnitudes[part] = guard_sums(residues, kMagnitudes, part, 0);
      }
      Words words(residues, job_.residues.slot_entries, choice_.count);
      if constexpr (Parts == 2) words.combine(staged_.bases);
      double products[Parts][kEntries];
      uint32_t accepted = is_cut ? inside & in_triangle(tile, row, column) : inside;
#pragma unroll
      for (int part = 0; part < Parts; ++part) {
        Integer integers[kEntries];
        words.rebuild(staged_.bases[part], part, integers);
        accepted = judge(accepted, row, column, integers, patterns[part], magnitudes[part], products[part]);
      }
      if (job_.has_epilogue) apply_epilogue(tile, row, column, accepted, products);
      Pairs(out, results.out.column_stride, accepted).store(products);
    }
  }

 private:
  static constexpr int kSide = RebuiltTile::kSide;
  using Words = ResidueWords<Residue, Parts>;
  static constexpr int kEntries = Words::kEntries;
  static constexpr int kRowWords = kSide / kEntries;
  using Integer = typename Words::Integer;
  using Word = Packed<8 * sizeof(Residue), kEntries>;
  using Pairs = EntryPairs<kEntries, Parts>;

  KC_HD static int guard_place(int word, int entry) { return kSide + entry * kRowWords + word; }

  // A bit for each of the thread's entries in this row. Its pairs are 8 columns apart.
  KC_HD uint32_t in_triangle(const TilePart& tile, int row, int column) const {
    const auto bits =
        static_cast<uint32_t>(job_.results.triangle.from(tile.row, tile.column).column_mask(row) >> column);
    return (bits & 3) | (bits >> 6 & 12);
  }

  KC_HD Word guard_sums(const Residue* residues, int product, int part, uint32_t if_not_taken) const {
    if (guard_terms(choice_, product) == 0) return {{if_not_taken}};
    return *reinterpret_cast<const Word*>(residues + guard_offset_ +
                                          (product * Parts + part) * job_.residues.slot_entries);
  }

  // Returns those of the `wanted` entries that it accepts, and marks the others as rejected.
  KC_HD uint32_t judge(uint32_t wanted, int row, int first_column, const Integer (&integers)[kEntries],
                       Word patterns, Word magnitudes, double (&products)[kEntries]) const {
    uint32_t accepted = 0;
    const auto judge_each = [&](const auto& verdict_of) {
#pragma unroll
      for (int i = 0; i < kEntries; ++i) {
        const numerics::Verdict verdict =
            verdict_of(i, staged_.guard_scales[row], staged_.guard_scales[guard_place(word_, i)]);
        products[i] = verdict.product;
        accepted |= verdict.accepted ? 1U << i : 0;
      }
    };
    if (job_.is_normwise) {
      judge_each([&](int i, auto a, auto b) { return guard_.judge_normwise(integers[i], a, b); });
    } else {
      judge_each(
          [&](int i, auto a, auto b) { return guard_.judge(integers[i], a, b, magnitudes[i], patterns[i] == 0); });
    }
    accepted &= wanted;
    if (accepted == wanted) return accepted;
    return accepted |
           judge_in_full(wanted & ~accepted, row, first_column, integers, patterns, magnitudes, products);
  }

  // The same, for the entries that are not ordinary.
  KC_HD uint32_t judge_in_full(uint32_t undecided, int row, int first_column, const Integer (&integers)[kEntries],
                               Word patterns, Word magnitudes, double (&products)[kEntries]) const {
    uint32_t accepted = 0;
#pragma unroll 1
    for (; undecided != 0; undecided &= undecided - 1) {
      const int entry = __ffs(static_cast<int>(undecided)) - 1;
      const int column = first_column + Pairs::column(entry);
      Integer integer = integers[0];
#pragma unroll
      for (int i = 1; i < kEntries; ++i) integer = i == entry ? integers[i] : integer;
      const numerics::Verdict verdict = numerics::judge(
          staged_.contract, numerics::lower_integer(integer, staged_.bases[0].bits), staged_.scales[row],
          staged_.scales[kSide + column], {numerics::decode_guard_sum(magnitudes[entry]), patterns[entry] == 0},
          numerics::tolerance_for(job_.size_k));
#pragma unroll
      for (int i = 0; i < kEntries; ++i) products[i] = i == entry ? verdict.product : products[i];
      if (verdict.accepted) {
        accepted |= 1U << entry;
      } else {
        atomicOr(&staged_.rejected.columns[row][column / 32], 1U << column % 32);
        atomicAdd(&staged_.rejected.count, 1U);
      }
    }
    return accepted;
  }

  KC_HD void apply_epilogue(const TilePart& tile, int row, int column, uint32_t accepted,
                            double (&products)[Parts][kEntries]) const {
    const Results& results = job_.results;
    double c[Parts][kEntries] = {};
    if (results.epilogue.has_c) {
      Pairs(results.c.at(tile.matrix, tile.row + row, tile.column + column), results.c.column_stride, accepted)
          .load(c);
    }
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
#pragma unroll
      for (int i = 0; i < kEntries; ++i) products[part][i] = results.epilogue.apply(products[part][i], c[part][i]);
    }
  }

  const ReconstructArguments& job_;
  RebuiltTile& staged_;
  numerics::Choice choice_;
  int64_t guard_offset_;
  numerics::OrdinaryGuard guard_;
  int word_;
  int first_row_;
};

template <class Digits, int Parts>
__global__ void __launch_bounds__(kBlockThreads, 2) reconstruct_entries(const ReconstructArguments job) {
  await_prior_grids();
  if (job.choice->skips()) return reject_every_entry(job);
  constexpr int kRejectedWords = sizeof(RejectedTile) / sizeof(uint32_t);
  __shared__ RebuiltTile staged;
  auto* const rejected_words = reinterpret_cast<uint32_t*>(&staged.rejected);
  const Extent& extent = job.results.extent;
  const int first_basis = (job.choice->count - 1) * Parts;
  copy_together(staged.bases, &job.tables->bases[first_basis], Parts);
  if (threadIdx.x == 0) staged.contract = job.tables->scheme.contract;
  const bool counts = threadIdx.x == 0 && job.entries_seen != nullptr;
  if (counts && blockIdx.x == 0) {
    atomicAdd(job.entries_seen,
              static_cast<uint64_t>(extent.batch * job.results.triangle.entries(extent.m, extent.n)));
  }
  __syncthreads();
  const TileRebuilder<typename Digits::Residue, Parts> rebuilder(job, staged);
#pragma unroll 1
  for (int64_t item = blockIdx.x; item < extent.tiles(RebuiltTile::kSide, RebuiltTile::kSide); item += gridDim.x) {
    const Tile corner = rejected_tile_at(extent, item);
    const TilePart tile{corner, places_inside(corner.row, RebuiltTile::kSide, extent.m),
                        places_inside(corner.column, RebuiltTile::kSide, extent.n)};
    if (!job.results.triangle.meets(tile.row, tile.column, tile.rows, tile.columns)) {
      if (threadIdx.x == 0) job.rejected[item].count = 0;
      continue;
    }
    rebuilder.prefetch(tile);
    rebuilder.stage_scales(tile);
    if (threadIdx.x < kRejectedWords) rejected_words[threadIdx.x] = 0;
    __syncthreads();
    rebuilder.rebuild(tile);
    __syncthreads();
    const uint32_t count = staged.rejected.count;
    if (threadIdx.x < (count == 0 ? 1 : kRejectedWords)) {
      reinterpret_cast<uint32_t*>(&job.rejected[item])[threadIdx.x] = rejected_words[threadIdx.x];
    }
    if (counts && count != 0) atomicAdd(job.entries_rejected, uint64_t{count});
    __syncthreads();
  }
}

}  // namespace kernelc::cuda
