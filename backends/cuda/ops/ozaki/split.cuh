// One pass over a run of an operand's terms that writes every plane of digits that the Choice asks for.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "numerics/ozaki/guard.hpp"

namespace kernelc::cuda {

// A tile goes through shared memory, so that the operand is read along whichever axis is closer in memory, while
// each thread ends up with a run of neighbouring terms.
struct SplitTile {
  static constexpr int kRows = SplitArguments::kTileRows;
  static constexpr int kTerms = SplitArguments::kTileK;
  static constexpr int kRun = kRows * kTerms / kBlockThreads;
  static constexpr int kRowThreads = kTerms / kRun;

  // The gaps put neighbouring runs, and neighbouring rows, on different banks.
  double entries[kRows][kRowThreads * (kRun + 1) + 1];

  KC_HD double& at(int row, int term) { return entries[row][term + term / kRun]; }

  KC_HD void load(const SplitArguments& job, const Tile& tile) {
    const bool across = job.x.rows_are_closer();
    const int row = across ? threadIdx.x % kRows : threadIdx.x / kRowThreads;
    const int first = across ? threadIdx.x / kRows : threadIdx.x % kRowThreads;
    const int size_k = tile.row + row < job.digits.rows ? places_inside(tile.column, kTerms, job.size_k) : 0;
    const double* next = job.x.at(tile.matrix, tile.row + row, tile.column + first);
    double loaded[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i, next += kRowThreads * job.x.column_stride) {
      loaded[i] = first + i * kRowThreads < size_k ? *next : 0.0;
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) at(row, first + i * kRowThreads) = loaded[i];
  }
};

// What a block needs of the scheme and the Choice. It is read from global memory once, not once a warp and tile.
struct SplitTables {
  alignas(16) ModulusTable moduli[numerics::kMaxModuli];
  numerics::Choice choice;
  int first_guard_plane;
  int magnitude_limit;

  KC_HD static uint32_t* codes() {
    extern __shared__ uint32_t shared_codes[];
    return shared_codes;
  }

  // The whole block must call it, and synchronise.
  KC_HD void load(const SplitArguments& job, bool has_codes) {
    const int count = job.choice->count;
    copy_together(moduli, job.tables->moduli, count);
    copy_together(&choice, job.choice);
    if (has_codes) {
      const ModulusTable& last = job.tables->moduli[count - 1];
      copy_together(codes(), job.tables->codes(), last.first_codes + last.places.divisor.modulus());
    }
    if (threadIdx.x == 0) {
      first_guard_plane = job.tables->first_guard_plane;
      magnitude_limit = numerics::magnitude_limit(job.tables->scheme);
    }
  }
};

// Writes one thread's run to each plane.
template <class Digits>
class RunSplitter {
 public:
  static constexpr int kRun = SplitTile::kRun;

  KC_HD RunSplitter(const SplitArguments& job, const SplitTables& tables, const double* entries,
                    const numerics::RowScale& scale, uint8_t* in_first_plane)
      : job_(job), tables_(tables), entries_(entries), scale_(scale), in_first_plane_(in_first_plane) {}

  KC_HD void write_residues() const {
    numerics::Wide<numerics::kEntryLimbs> lifted[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) lifted[i] = numerics::lift_entry(numerics::scale_entry(entries_[i], scale_));
    const int count = tables_.choice.count;
#pragma unroll 1
    for (int index = 0; index < count; ++index) {
      const ModulusTable& modulus = tables_.moduli[index];
      const numerics::PlaceValues places = modulus.places;
      if constexpr (sizeof(typename Digits::Residue) == 1) {
        write(index, [&](int i) { return places.int8_digit(lifted[i]); });
      } else {
        const uint32_t* table = SplitTables::codes() + modulus.first_codes;
        uint32_t codes[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) codes[i] = table[places.residue(lifted[i])];
        const int first_plane = modulus.first_plane;
        const int planes = modulus.planes;
#pragma unroll 1
        for (int plane = 0; plane < planes; ++plane) {
          write(first_plane + plane, [&](int i) { return codes[i] >> (plane * Digits::kCodeBits); });
        }
      }
    }
  }

  // A guard product ends at a multiple of kHeadTerms or at the last term, so the tile's place decides.
  KC_HD void write_guard(int64_t first_term_of_tile) const {
    const int plane = tables_.first_guard_plane;
    if (first_term_of_tile < tables_.choice.pattern_terms) {
      write(plane + kPatterns, [&](int i) { return Digits::code(numerics::pattern_digit(entries_[i])); });
    }
    if (first_term_of_tile < tables_.choice.magnitude_terms) {
      const int limit = tables_.magnitude_limit;
      write(plane + kMagnitudes,
            [&](int i) { return Digits::code(numerics::magnitude_digit(entries_[i], scale_, limit)); });
    }
  }

 private:
  // Bits of code(i) above the code are dropped.
  template <class Code>
  KC_HD void write(int plane, const Code& code) const {
    using Run = Packed<8 * Digits::kBytes, kRun>;
    *reinterpret_cast<Run*>(in_first_plane_ + plane * job_.digits.plane_bytes()) =
        Run::of([&](int i) { return static_cast<uint32_t>(code(i)) << (8 * Digits::kBytes - Digits::kCodeBits); });
  }

  const SplitArguments& job_;
  const SplitTables& tables_;
  const double* entries_;
  numerics::RowScale scale_;
  uint8_t* in_first_plane_;
};

template <class Digits>
__global__ void __launch_bounds__(kBlockThreads) split_rows(const SplitArguments job) {
  await_prior_grids();
  static_assert(SplitTile::kRows == SplitTile::kRowThreads, "either axis can take the faster thread index");
  static_assert(numerics::kHeadTerms % SplitTile::kTerms == 0);
  __shared__ SplitTile staged;
  __shared__ SplitTables tables;
  tables.load(job, sizeof(typename Digits::Residue) > 1);
  const int own_row = threadIdx.x / SplitTile::kRowThreads;
  const int own_term = threadIdx.x % SplitTile::kRowThreads * SplitTile::kRun;
  for (int64_t item = blockIdx.x; item < job.extent().tiles(SplitTile::kRows, SplitTile::kTerms);
       item += gridDim.x) {
    const Tile tile = tile_at<SplitTile::kRows, SplitTile::kTerms, 16>(job.extent(), item);
    staged.load(job, tile);
    __syncthreads();
    const int64_t row = tile.row + own_row;
    const int64_t byte = (tile.column + own_term) * Digits::kBytes;
    if (row < job.digits.rows && byte < job.digits.row_bytes) {
      const RunSplitter<Digits> splitter(job, tables, &staged.at(own_row, own_term),
                                         job.scales[tile.matrix * job.digits.rows + row],
                                         job.digits.row(0, tile.matrix, row) + byte);
      splitter.write_residues();
      splitter.write_guard(job.first_term + tile.column);
    }
    __syncthreads();
  }
}

}  // namespace kernelc::cuda
