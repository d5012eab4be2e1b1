// One pass over a run of an operand's terms that writes every plane of digits that the Choice asks for.
//
// `Parts` is 2 for a complex operand. A tile and a thread's run then hold as many real numbers, and half the terms.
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
  int first_term;   // of its block of digits, counted in the whole of K
  int64_t digits;   // an offset, since a pointer from shared memory would take the slower generic stores

  template <int Parts>
  KC_HD static SplitPlace of(const SplitArguments& job, int64_t item, int bytes_each) {
    constexpr int kRows = SplitArguments::kTileRows;
    constexpr int kTerms = SplitArguments::kTileK;
    if (item >= job.extent().tiles(kRows, kTerms)) return {};
    const Tile tile = tile_at<kRows, kTerms, 16>(job.extent(), item);
    const auto term = static_cast<int64_t>(static_cast<uint64_t>(tile.column) / Parts);
    return {job.x.at(tile.matrix, tile.row, term),
            job.scales + tile.matrix * job.digits.rows + tile.row,
            places_inside(tile.row, kRows, job.digits.rows),
            places_inside(tile.column, kTerms, job.size_k),
            places_inside(term * bytes_each, kTerms / Parts * bytes_each, job.digits.row_bytes),
            static_cast<int>(job.first_term + (term & -kTerms)),
            (tile.matrix * job.digits.rows + tile.row) * job.digits.row_bytes + term * bytes_each};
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

  template <int Parts>
  KC_HD void start_loading(const Matrices& x, bool across, const SplitPlace& place) {
    const int row = across ? threadIdx.x % kRows : threadIdx.x / kRowThreads;
    const int first = across ? threadIdx.x / kRows : threadIdx.x % kRowThreads;
    if (row < place.rows) {
      const double* next = place.entries + row * x.row_stride + first / Parts * x.column_stride + first % Parts;
      const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(at(row, first)));
      constexpr int kDistance = kRowThreads / kRun * (kRun + 1) * int{sizeof(double)};
#pragma unroll
      for (int i = 0; i < kRun; ++i, next += kRowThreads / Parts * x.column_stride) {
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
template <int Parts>
struct SplitTables {
  ModulusTable moduli[numerics::kMaxModuli];
  numerics::PlaceValues rooted_places[Parts == 1 ? 1 : numerics::kMaxModuli];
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
    if constexpr (Parts == 2) copy_together(rooted_places, job.tables->rooted_places, count);
    copy_together(&choice, job.choice);
    if (has_codes) copy_together(codes(), job.tables->codes(), job.tables->moduli[count - 1].end_codes);
    if (threadIdx.x == 0) {
      first_guard_plane = job.tables->first_guard_plane;
      magnitude_limit = numerics::magnitude_limit(job.tables->scheme);
    }
  }
};

// Writes one thread's run to each plane.
template <class Digits, int Parts>
class RunSplitter {
 public:
  static constexpr int kRun = SplitTile::kRun;
  static constexpr int kTerms = kRun / Parts;

  KC_HD RunSplitter(const SplitTables<Parts>& tables, const double* entries, bool conjugates,
                    numerics::RowScale scale, uint8_t* in_first_plane, int64_t plane_bytes)
      : tables_(tables), shifts_(scale), in_first_plane_(in_first_plane), plane_bytes_(plane_bytes) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) entries_[i] = numerics::UnpackedEntry(entries[i], i % Parts == 1 && conjugates);
  }

  // A guard product ends at a multiple of kHeadTerms or at the last term, so the tile's place decides.
  KC_HD void write_guard(int first_term_of_tile, bool is_b) const {
    if (first_term_of_tile < tables_.choice.pattern_terms) {
      write_guard_planes(kPatterns, is_b, [&](int i) { return entries_[i].is_zero() ? 0 : Digits::code(1); });
    }
    if (first_term_of_tile < tables_.choice.magnitude_terms) {
      const int limit = tables_.magnitude_limit;
      write_guard_planes(kMagnitudes, is_b,
                         [&](int i) { return Digits::code(entries_[i].magnitude(shifts_, limit)); });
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
      int32_t residues[Parts][kTerms];
      if constexpr (sizeof(typename Digits::Residue) == 1) {
        reduce<false>(index, lifted, residues);
#pragma unroll
        for (int image = 0; image < Parts; ++image, plane += plane_bytes_) {
          write(plane, [&](int i) { return residues[image][i]; });
        }
      } else if (const uint32_t* table = SplitTables<Parts>::codes() + modulus.zero_codes; modulus.planes == 1) {
        // A modulus that one digit covers fits a byte.
        reduce<false>(index, lifted, residues);
#pragma unroll
        for (int image = 0; image < Parts; ++image, plane += plane_bytes_) {
          write(plane, [&](int i) { return table[residues[image][i]]; });
        }
      } else {
        reduce<true>(index, lifted, residues);
#pragma unroll
        for (int image = 0; image < Parts; ++image) {
          uint32_t codes[kTerms];
#pragma unroll
          for (int i = 0; i < kTerms; ++i) codes[i] = table[residues[image][i]];
#pragma unroll
          for (int digit = 0; digit < 3; ++digit, plane += plane_bytes_) {
            write(plane, [&](int i) { return codes[i] >> (digit * Digits::kCodeBits); });
          }
        }
      }
    } while (++index < count);
  }

 private:
  using Run = Packed<8 * Digits::kBytes, kTerms>;

  // The nearest residue of each image of each term.
  template <bool ByHalves, int Limbs>
  KC_HD void reduce(int modulus, const numerics::Wide<Limbs> (&lifted)[kRun],
                    int32_t (&residues)[Parts][kTerms]) const {
    const auto sum = [&](const numerics::PlaceValues& places, int i) {
      return ByHalves ? places.sum_by_halves(lifted[i]) : places.sum_by_bytes(lifted[i]);
    };
    const numerics::PlaceValues& places = tables_.moduli[modulus].places;
#pragma unroll
    for (int i = 0; i < kTerms; ++i) {
      const uint32_t real = sum(places, Parts * i);
      if constexpr (Parts == 1) {
        residues[0][i] = places.nearest_residue(real);
      } else {
        const uint32_t rooted = sum(tables_.rooted_places[modulus], Parts * i + 1);
        residues[0][i] = places.nearest_residue(real + rooted);
        residues[1][i] = places.nearest_residue(places.difference(real, rooted));
      }
    }
  }

  // code(i) is that of the run's real number i.
  template <class Code>
  KC_HD void write_guard_planes(int product, bool is_b, const Code& code) const {
    uint8_t* planes = in_first_plane_ + (tables_.first_guard_plane + product * Parts * Parts) * plane_bytes_;
#pragma unroll
    for (int part = 0; part < Parts; ++part) {
      const Run run = packed([&](int i) { return code(Parts * i + part); });
#pragma unroll
      for (int slot = 0; slot < Parts; ++slot) {
        *reinterpret_cast<Run*>(planes + (slot * Parts + (is_b ? part ^ slot : part)) * plane_bytes_) = run;
      }
    }
  }

  // Bits of code(i) above the code are dropped.
  template <class Code>
  KC_HD static Run packed(const Code& code) {
    return Run::of(
        [&](int i) { return static_cast<uint32_t>(code(i)) << (8 * Digits::kBytes - Digits::kCodeBits); });
  }

  template <class Code>
  KC_HD static void write(uint8_t* to, const Code& code) {
    *reinterpret_cast<Run*>(to) = packed(code);
  }

  const SplitTables<Parts>& tables_;
  numerics::RowShifts shifts_;
  numerics::UnpackedEntry entries_[kRun];
  uint8_t* in_first_plane_;
  int64_t plane_bytes_;
};

template <class Digits, int Parts>
__global__ void __launch_bounds__(kBlockThreads, 4) split_rows(const SplitArguments job) {
  await_prior_grids();
  if (job.choice->skips()) return;
  static_assert(SplitTile::kRows == SplitTile::kRowThreads, "either axis can take the faster thread index");
  static_assert(numerics::kHeadTerms % SplitTile::kTerms == 0);
  __shared__ SplitTile staged;
  __shared__ SplitTables<Parts> tables;
  __shared__ SplitPlace places[2];
  tables.load(job, sizeof(typename Digits::Residue) > 1);
  const int own_row = threadIdx.x / SplitTile::kRowThreads;
  const int own_term = threadIdx.x % SplitTile::kRowThreads * SplitTile::kRun;
  const int own_byte = own_term / Parts * Digits::kBytes;
  uint8_t* const own_digits = job.digits.data + own_row * job.digits.row_bytes + own_byte;
  // Each turn loads one tile and splits the one before, which in the first turn is empty.
  if (threadIdx.x == 0) places[1] = {};
  int turn = 0;
#pragma unroll 1
  for (int64_t item = blockIdx.x;; item += gridDim.x, turn ^= 1) {
    if (threadIdx.x == 0) places[turn] = SplitPlace::of<Parts>(job, item, Digits::kBytes);
    await_copies<0>();
    __syncthreads();
    const SplitPlace next = places[turn];
    const SplitPlace place = places[turn ^ 1];
    const RunSplitter<Digits, Parts> splitter(tables, staged.at(own_row, own_term), job.conjugates,
                                              staged.scales[own_row], own_digits + place.digits,
                                              job.digits.plane_bytes());
    __syncthreads();
    staged.start_loading<Parts>(job.x, job.across, next);
    if (own_row < place.rows && own_byte < place.digit_bytes) {
      splitter.write_guard(place.first_term, job.is_b);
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
