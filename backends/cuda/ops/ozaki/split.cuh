// One pass over a run of an operand's terms that writes every plane of digits that the Choice asks for.
#pragma once

#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "numerics/ozaki/unpacked_entry.hpp"

namespace kernelc::cuda {

// Where a tile lies. That takes several divisions, so one thread works it out for the block.
struct alignas(16) SplitPlace {
  const double* entries;
  const numerics::RowScale* scales;
  int rows;  // inside the operand; 0 past the last tile
  int terms;
  int digit_bytes;  // of each row, with its padding
  int first_term;   // counted in the whole of K
  int64_t digits;   // an offset, since a pointer from shared memory would take the slower generic stores

  KC_HD static SplitPlace of(const SplitArguments& job, int64_t item, int bytes_each) {
    constexpr int kRows = SplitArguments::kTileRows;
    constexpr int kTerms = SplitArguments::kTileK;
    if (item >= job.extent().tiles(kRows, kTerms)) return {};
    const Tile tile = tile_at<kRows, kTerms, 16>(job.extent(), item);
    return {job.x.at(tile.matrix, tile.row, tile.column),
            job.scales + tile.matrix * job.digits.rows + tile.row,
            places_inside(tile.row, kRows, job.digits.rows),
            places_inside(tile.column, kTerms, job.size_k),
            places_inside(tile.column * bytes_each, kTerms * bytes_each, job.digits.row_bytes),
            static_cast<int>(job.first_term + tile.column),
            (tile.matrix * job.digits.rows + tile.row) * job.digits.row_bytes + tile.column * bytes_each};
  }
};

// A tile goes through shared memory, so that the operand is read along whichever axis is closer in memory, while
// each thread ends up with a run of neighbouring terms. The next tile arrives while this one is split.
struct SplitTile {
  static constexpr int kRows = SplitArguments::kTileRows;
  static constexpr int kTerms = SplitArguments::kTileK;
  static constexpr int kRun = kRows * kTerms / kBlockThreads;
  static constexpr int kRowThreads = kTerms / kRun;

  alignas(16) numerics::RowScale scales[kRows];
  // The gaps put neighbouring runs, and neighbouring rows, on different banks.
  double entries[kRows][kRowThreads * (kRun + 1) + 1];

  KC_HD double* at(unsigned row, unsigned term) { return &entries[row][term + term / kRun]; }

  KC_HD void start_loading(const Matrices& x, bool across, const SplitPlace& place) {
    const int row = across ? threadIdx.x % kRows : threadIdx.x / kRowThreads;
    const int first = across ? threadIdx.x / kRows : threadIdx.x % kRowThreads;
    if (row < place.rows) {
      const double* next = place.entries + row * x.row_stride + first * x.column_stride;
      const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(at(row, first)));
      constexpr int kDistance = kRowThreads / kRun * (kRun + 1) * int{sizeof(double)};
#pragma unroll
      for (int i = 0; i < kRun; ++i, next += kRowThreads * x.column_stride) {
        copy_async<sizeof(double)>(to + i * kDistance, next, i * kRowThreads < place.terms - first);
      }
      if (first == 0) {
        copy_async<sizeof(numerics::RowScale)>(__cvta_generic_to_shared(scales + row), place.scales + row, true);
      }
    }
    commit_copies();
  }
};

// What a block needs of the scheme and the Choice. It is read from global memory once, not once a warp and tile.
struct SplitTables {
  ModulusTable moduli[numerics::kMaxModuli];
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
    if (has_codes) copy_together(codes(), job.tables->codes(), job.tables->moduli[count - 1].end_codes);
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

  KC_HD RunSplitter(const SplitTables& tables, const double* entries, numerics::RowScale scale,
                    uint8_t* in_first_plane, int64_t plane_bytes)
      : tables_(tables), shifts_(scale), in_first_plane_(in_first_plane), plane_bytes_(plane_bytes) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) entries_[i] = numerics::UnpackedEntry(entries[i]);
  }

  // A guard product ends at a multiple of kHeadTerms or at the last term, so the tile's place decides.
  KC_HD void write_guard(int first_term_of_tile) const {
    const auto plane = [&](int product) {
      return in_first_plane_ + (tables_.first_guard_plane + product) * plane_bytes_;
    };
    if (first_term_of_tile < tables_.choice.pattern_terms) {
      write(plane(kPatterns), [&](int i) { return entries_[i].is_zero() ? 0 : Digits::code(1); });
    }
    if (first_term_of_tile < tables_.choice.magnitude_terms) {
      const int limit = tables_.magnitude_limit;
      write(plane(kMagnitudes), [&](int i) { return Digits::code(entries_[i].magnitude(shifts_, limit)); });
    }
  }

  template <int Limbs>
  KC_HD void write_residues() const {
    numerics::Wide<Limbs> lifted[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) lifted[i] = entries_[i].template lifted<Limbs>(shifts_);
    uint8_t* plane = in_first_plane_;
    const int count = tables_.choice.count;
    int index = 0;
#pragma unroll 1
    do {
      const ModulusTable& modulus = tables_.moduli[index];
      const numerics::PlaceValues& places = modulus.places;
      if constexpr (sizeof(typename Digits::Residue) == 1) {
        write(plane, [&](int i) { return places.nearest_residue(places.sum_by_bytes(lifted[i])); });
        plane += plane_bytes_;
      } else if (const uint32_t* table = SplitTables::codes() + modulus.zero_codes; modulus.planes == 1) {
        // A modulus that one digit covers fits a byte.
        write(plane, [&](int i) { return table[places.nearest_residue(places.sum_by_bytes(lifted[i]))]; });
        plane += plane_bytes_;
      } else {
        uint32_t codes[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) codes[i] = table[places.nearest_residue(places.sum_by_halves(lifted[i]))];
#pragma unroll
        for (int digit = 0; digit < 3; ++digit, plane += plane_bytes_) {
          write(plane, [&](int i) { return codes[i] >> (digit * Digits::kCodeBits); });
        }
      }
    } while (++index < count);
  }

 private:
  // Bits of code(i) above the code are dropped.
  template <class Code>
  KC_HD static void write(uint8_t* to, const Code& code) {
    using Run = Packed<8 * Digits::kBytes, kRun>;
    *reinterpret_cast<Run*>(to) =
        Run::of([&](int i) { return static_cast<uint32_t>(code(i)) << (8 * Digits::kBytes - Digits::kCodeBits); });
  }

  const SplitTables& tables_;
  numerics::RowShifts shifts_;
  numerics::UnpackedEntry entries_[kRun];
  uint8_t* in_first_plane_;
  int64_t plane_bytes_;
};

template <class Digits>
__global__ void __launch_bounds__(kBlockThreads, 4) split_rows(const SplitArguments job) {
  await_prior_grids();
  static_assert(SplitTile::kRows == SplitTile::kRowThreads, "either axis can take the faster thread index");
  static_assert(numerics::kHeadTerms % SplitTile::kTerms == 0);
  __shared__ SplitTile staged;
  __shared__ SplitTables tables;
  __shared__ SplitPlace places[2];
  tables.load(job, sizeof(typename Digits::Residue) > 1);
  const int own_row = threadIdx.x / SplitTile::kRowThreads;
  const int own_term = threadIdx.x % SplitTile::kRowThreads * SplitTile::kRun;
  uint8_t* const own_digits = job.digits.data + own_row * job.digits.row_bytes + own_term * Digits::kBytes;
  // Each turn loads one tile and splits the one before, which in the first turn is empty.
  if (threadIdx.x == 0) places[1] = {};
  int turn = 0;
#pragma unroll 1
  for (int64_t item = blockIdx.x;; item += gridDim.x, turn ^= 1) {
    if (threadIdx.x == 0) places[turn] = SplitPlace::of(job, item, Digits::kBytes);
    await_copies<0>();
    __syncthreads();
    const SplitPlace next = places[turn];
    const SplitPlace place = places[turn ^ 1];
    const RunSplitter<Digits> splitter(tables, staged.at(own_row, own_term), staged.scales[own_row],
                                       own_digits + place.digits, job.digits.plane_bytes());
    __syncthreads();
    staged.start_loading(job.x, job.across, next);
    if (own_row < place.rows && own_term * Digits::kBytes < place.digit_bytes) {
      splitter.write_guard(place.first_term);
      if (numerics::greater(tables.choice.budget[0], tables.choice.budget[1]) <= numerics::kTwoLimbBudget) {
        splitter.template write_residues<2>();
      } else {
        splitter.template write_residues<numerics::kEntryLimbs>();
      }
    }
    if (next.rows == 0) return;
  }
}

}  // namespace kernelc::cuda
