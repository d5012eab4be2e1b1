// How digits, residues and the tables of a scheme lie in device memory. Host and kernels both compile this file.
#pragma once

#include "backends/cuda/device/layouts.hpp"
#include "numerics/ozaki/byte_reconstruction.hpp"
#include "numerics/ozaki/modular.hpp"

namespace kernelc::cuda {

// Digits, as [plane][batch][row][term]. A row is padded with zeros to a whole number of blocks.
struct DigitPlanes {
  static constexpr int kBlockBytes = 128;

  uint8_t* data;
  int64_t batch;
  int64_t rows;
  int64_t row_bytes;

  KC_HD int64_t plane_bytes() const { return batch * rows * row_bytes; }
  KC_HD uint8_t* row(int plane, int64_t matrix, int64_t index) const {
    return data + plane * plane_bytes() + (matrix * rows + index) * row_bytes;
  }
};

// Residues, as [slot][batch][strip][row][place in strip], so that a strip's rows are a constant distance apart.
// The rows are padded to an even number.
struct ResidueSlots {
  static constexpr int kStripColumns = 64;
  static constexpr int kRunBytes = 16;

  // The tensor cores give each of four threads 2 neighbouring columns out of every 8. A strip is ordered so that a
  // thread's columns make runs, which it stores without exchanging anything.
  template <class Residue>
  KC_HD static int column_at(unsigned place) {
    constexpr unsigned kRun = kRunBytes / sizeof(Residue);
    return place / (4 * kRun) * (4 * kRun) + place % kRun / 2 * 8 + place / kRun % 4 * 2 + place % 2;
  }

  void* data;
  int64_t strips;
  int64_t rows;
  int64_t slot_entries;

  // `column` is the first of a strip.
  template <class Residue>
  KC_HD Residue* at(int slot, int64_t matrix, int64_t row, uint64_t column) const {
    const int64_t strip = matrix * strips + static_cast<int64_t>(column / kStripColumns);
    return static_cast<Residue*>(data) + slot * slot_entries + (strip * rows + row) * kStripColumns;
  }
};

// The entries of one square tile that the guard rejected. If there are none, only the count is written.
struct RejectedTile {
  static constexpr int kSide = 64;

  // With more rejected entries, a tile is multiplied whole. On fast FP64 units that takes 64 cycles a term, and a
  // lone entry, which its loads bound, about one. On the integer units, a listed entry costs under twice as much as
  // one of a whole tile.
  KC_HD static constexpr int most_one_by_one(bool fast_fp64) { return fast_fp64 ? 64 : kSide * kSide / 2; }

  uint32_t count;
  uint32_t columns[kSide][2];  // a bit each
};

// The guard's planes follow those of the longest list of moduli, and its slots follow their slots, in this order.
// The exact contract has only the first, and the bits and normwise contracts neither.
//
// A complex scheme has two slots for each real one: a modulus's for the two images, and a guard product's for the
// two parts. Slot p of a guard product has two planes, of which plane h holds a's part h, or b's part h ^ p.
enum GuardProduct : int { kPatterns = 0, kMagnitudes = 1 };

KC_HD int guard_terms(const numerics::Choice& choice, int product) {
  return product == kPatterns ? choice.pattern_terms : choice.magnitude_terms;
}

// How digits are stored. A *code* is a digit's leading kCodeBits, and the others are zeros.
struct Int8Digits {
  using Residue = uint8_t;
  static constexpr int kBytes = 1;
  static constexpr int kCodeBits = 8;
  KC_HD static uint32_t code(int digit) { return digit & 0xFF; }
};

struct E4m3Digits {
  using Residue = uint16_t;
  static constexpr int kBytes = 1;
  static constexpr int kCodeBits = 8;
  KC_HD static uint32_t code(int digit) { return numerics::encode_digit<4, 3>(digit); }
};

struct F16Digits {
  using Residue = uint16_t;
  static constexpr int kBytes = 2;
  static constexpr int kCodeBits = 10;
  KC_HD static uint32_t code(int digit) { return numerics::encode_digit<5, 4>(digit); }
};

struct ModulusTable {
  numerics::PlaceValues places;
  int32_t first_plane;
  int32_t planes;      // of each image
  int32_t zero_codes;  // the place of its residue 0 in SchemeTables::codes()
  int32_t end_codes;
  numerics::Divisor divisor;
  uint32_t weights[3];  // of each plane's product
};

// All that the kernels need to know of a scheme, worked out once on the host.
struct SchemeTables {
  numerics::Scheme scheme;
  int32_t first_guard_plane;
  ModulusTable moduli[numerics::kMaxModuli];
  numerics::PlaceValues rooted_places[numerics::kMaxModuli];  // times the root of -1, for imaginary parts
  numerics::ByteBasis bases[2 * numerics::kMaxModuli];  // for each prefix, by its last modulus, and then each part

  // On FP8 units a word follows for each residue of each modulus, from -modulus / 2 to modulus / 2: its digits'
  // codes, the first plane's lowest.
  KC_HD const uint32_t* codes() const { return reinterpret_cast<const uint32_t*>(this + 1); }
};

}  // namespace kernelc::cuda
