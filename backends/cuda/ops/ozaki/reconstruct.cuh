// Rebuilds each entry from its residues, writes those that the guard accepts, and marks the others.
//
// A tile goes through shared memory, so that residues are read in their own order, and c and the result along
// whichever axis is closer in memory.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "backends/cuda/ops/ozaki/rejected_tiles.cuh"
#include "numerics/ozaki/guard.hpp"

namespace kernelc::cuda {

// What a block keeps in shared memory.
struct RebuiltTile {
  static constexpr int kSide = RejectedTile::kSide;
  static_assert(kSide == ResidueSlots::kStripColumns);

  // The same for every tile.
  numerics::Basis basis;
  numerics::Choice choice;
  numerics::Contract contract;
  int first_guard_slot;

  alignas(16) numerics::RowScale scales_a[kSide];
  alignas(16) numerics::RowScale scales_b[kSide];
  RejectedTile rejected;
  double products[kSide][kSide + 1];

  // Half a warp falls on different banks, whether it takes a row, a column, or one entry of each thread's four.
  KC_HD double& product(int row, int column) {
    return products[row][column ^ (column >> 4 & 1) ^ (column >> 5 << 3)];
  }

  KC_HD bool is_rejected(int row, int column) const {
    return (rejected.columns[row][column / 32] >> column % 32 & 1) != 0;
  }
};

// A tile, and how much of it lies inside the matrix.
struct TilePart : Tile {
  int rows;
  int columns;
};

// A thread takes four neighbouring places of a row, which share each load of residues and of weights.
template <class Residue, int Limbs>
class QuadBuilder {
 public:
  static constexpr int kEntries = 4;
  static constexpr int kRowThreads = RebuiltTile::kSide / kEntries;

  KC_HD QuadBuilder(const ReconstructArguments& job, RebuiltTile& staged, const TilePart& tile, int row)
      : job_(job), staged_(staged), tile_(tile), row_(row) {}

  KC_HD void build() const {
    const int first_place = threadIdx.x % kRowThreads * kEntries;
    const Residue* residues =
        job_.residues.at<Residue>(0, tile_.matrix, tile_.row + row_, tile_.column) + first_place;
    const Quad patterns = guard_sums(residues, kPatterns);
    const Quad magnitudes = guard_sums(residues, kMagnitudes);
    Entry entries[kEntries];
    rebuild(residues, entries);
#pragma unroll
    for (int i = 0; i < kEntries; ++i) {
      entries[i].evidence = {numerics::decode_guard_sum(magnitudes[i]),
                             staged_.choice.pattern_terms > 0 && patterns[i] == 0};
    }
#pragma unroll 1
    for (int i = 0; i < kEntries; ++i) {
      settle(ResidueSlots::column_at<Residue>(first_place + i), entries[0]);
      shift_down(entries);
    }
  }

 private:
  using Quad = Packed<8 * sizeof(Residue), kEntries>;

  // With an array for each member, NVRTC 13.0 orders the loop's registers by addresses in its own heap, so the
  // same source can give different bytes.
  struct Entry {
    numerics::Wide<Limbs> integer;
    numerics::Evidence evidence;
  };

  // Zeros if that product wasn't taken.
  KC_HD Quad guard_sums(const Residue* residues, int product) const {
    if (guard_terms(staged_.choice, product) == 0) return {};
    return *reinterpret_cast<const Quad*>(residues +
                                          (staged_.first_guard_slot + product) * job_.residues.slot_entries);
  }

  KC_HD void rebuild(const Residue* slot, Entry (&entries)[kEntries]) const {
    numerics::CrtSum<Limbs> sums[kEntries];
#pragma unroll 4
    for (int modulus = 0; modulus < staged_.choice.count; ++modulus, slot += job_.residues.slot_entries) {
      const Quad quad = *reinterpret_cast<const Quad*>(slot);
#pragma unroll
      for (int i = 0; i < kEntries; ++i) sums[i].add(staged_.basis, modulus, quad[i]);
    }
#pragma unroll
    for (int i = 0; i < kEntries; ++i) entries[i].integer = sums[i].finish(staged_.basis);
  }

  KC_HD void settle(int column, const Entry& entry) const {
    if (column >= tile_.columns) return;
    const numerics::RowScale a = staged_.scales_a[row_];
    const numerics::RowScale b = staged_.scales_b[column];
    const numerics::Verdict verdict = numerics::judge(staged_.contract, entry.integer, a, b, entry.evidence,
                                                      numerics::tolerance_for(job_.size_k));
    if (verdict.accepted) {
      staged_.product(row_, column) = verdict.product;
    } else {
      atomicOr(&staged_.rejected.columns[row_][column / 32], 1U << column % 32);
      atomicAdd(&staged_.rejected.count, 1U);
    }
  }

  const ReconstructArguments& job_;
  RebuiltTile& staged_;
  const TilePart& tile_;
  int row_;
};

template <class Residue, int Limbs>
KC_HD void build_tile(const ReconstructArguments& job, RebuiltTile& staged, const TilePart& tile) {
  using Builder = QuadBuilder<Residue, Limbs>;
#pragma unroll 1
  for (int row = threadIdx.x / Builder::kRowThreads; row < tile.rows; row += kBlockThreads / Builder::kRowThreads) {
    Builder(job, staged, tile, row).build();
  }
}

// Calls visit(product, entry) for this thread's accepted entries of x.
template <class Visit>
KC_HD void for_accepted(RebuiltTile& staged, const TilePart& tile, const Matrices& x, const Visit& visit) {
  constexpr int kLines = kBlockThreads / RebuiltTile::kSide;
  const bool across = x.rows_are_closer();
  int row = across ? threadIdx.x % RebuiltTile::kSide : threadIdx.x / RebuiltTile::kSide;
  int column = across ? threadIdx.x / RebuiltTile::kSide : threadIdx.x % RebuiltTile::kSide;
  double* entry = x.at(tile.matrix, tile.row + row, tile.column + column);
  const int64_t distance = kLines * (across ? x.column_stride : x.row_stride);
#pragma unroll 4
  for (int line = 0; line < RebuiltTile::kSide; line += kLines, entry += distance) {
    if (row < tile.rows && column < tile.columns && !staged.is_rejected(row, column)) {
      visit(staged.product(row, column), *entry);
    }
    row += across ? 0 : kLines;
    column += across ? kLines : 0;
  }
}

KC_HD void write_tile(const Results& results, RebuiltTile& staged, const TilePart& tile) {
  const numerics::Epilogue& epilogue = results.epilogue;
  if (epilogue.has_c) {
    for_accepted(staged, tile, results.c, [&](double& product, double c) { product = epilogue.apply(product, c); });
    __syncthreads();
  }
  for_accepted(staged, tile, results.out,
               [&](double product, double& out) { out = epilogue.has_c ? product : epilogue.apply(product, 0); });
}

template <class Digits>
__global__ void __launch_bounds__(kBlockThreads, 2) reconstruct_entries(const ReconstructArguments job) {
  using Residue = typename Digits::Residue;
  await_prior_grids();
  static_assert(numerics::kProductLimbs == 5);
  constexpr int kRejectedWords = sizeof(RejectedTile) / sizeof(uint32_t);
  __shared__ RebuiltTile staged;
  auto* const rejected_words = reinterpret_cast<uint32_t*>(&staged.rejected);
  const Extent& extent = job.results.extent;
  const int limbs = numerics::limbs_for(job.tables->scheme, job.choice->count);
  copy_together(&staged.basis, &job.tables->bases[job.choice->count - 1]);
  copy_together(&staged.choice, job.choice);
  if (threadIdx.x == 0) {
    staged.contract = job.tables->scheme.contract;
    staged.first_guard_slot = job.tables->scheme.count;
  }
  const bool counts = threadIdx.x == 0 && job.entries_seen != nullptr;
  if (counts && blockIdx.x == 0) {
    atomicAdd(job.entries_seen, static_cast<uint64_t>(extent.batch * extent.m * extent.n));
  }
  for (int64_t item = blockIdx.x; item < extent.tiles(RebuiltTile::kSide, RebuiltTile::kSide); item += gridDim.x) {
    const Tile corner = rejected_tile_at(extent, item);
    const TilePart tile{corner, places_inside(corner.row, RebuiltTile::kSide, extent.m),
                        places_inside(corner.column, RebuiltTile::kSide, extent.n)};
    copy_together(staged.scales_a, job.scales_a + tile.matrix * extent.m + tile.row, tile.rows);
    copy_together(staged.scales_b, job.scales_b + tile.matrix * extent.n + tile.column, tile.columns);
    if (threadIdx.x < kRejectedWords) rejected_words[threadIdx.x] = 0;
    __syncthreads();
    if (limbs == 3) {
      build_tile<Residue, 3>(job, staged, tile);
    } else if (limbs == 4) {
      build_tile<Residue, 4>(job, staged, tile);
    } else {
      build_tile<Residue, 5>(job, staged, tile);
    }
    __syncthreads();
    write_tile(job.results, staged, tile);
    const uint32_t count = staged.rejected.count;
    if (threadIdx.x < (count == 0 ? 1 : kRejectedWords)) {
      reinterpret_cast<uint32_t*>(&job.rejected[item])[threadIdx.x] = rejected_words[threadIdx.x];
    }
    if (counts && count != 0) atomicAdd(job.entries_rejected, uint64_t{count});
    __syncthreads();
  }
}

}  // namespace kernelc::cuda
