// The innermost loops of the residue ops, which each vector path compiles. Digits and residues are bytes, four to
// a word.
#pragma once

#include "backends/cpu/core/kernels.hpp"
#include "numerics/ozaki/scheme.hpp"

namespace kernelc::cpu {

// Runs of digits are padded with zeros to a multiple of this many terms.
inline constexpr int kTermUnit = 16;

// Asks for the words to be brought to the second cache. Any address will do.
[[gnu::always_inline]] inline void prefetch(const Word* words, int64_t count) {
  for (int64_t i = 0; i < count; i += kLineBytes / kWordBytes) __builtin_prefetch(words + i, 0, 2);
}

// A power of two as two factors, since one double can't hold every power that rows are scaled by. One for each row.
struct Factors {
  double* first;
  double* second;
};

// Of the magnitudes of each row's finite nonzero entries.
struct Extremes {
  double largest[kMostTileColumns];
  double smallest[kMostTileColumns];
  double lowest_bit[kMostTileColumns];  // its value, not its place
  int64_t nonzeros[kMostTileColumns];
  int64_t non_finite[kMostTileColumns];  // not 0 if any entry is
};

// numerics::RowScale, with an array for each field, in the forms that vectors use.
struct ScaleLanes {
  static constexpr int kFields = 8;

  Factors scale;      // 2^shift; 0 for an unusable row
  Factors magnitude;  // 2^magnitude_shift; 0 for an unusable row
  double* half_sum;
  double* guard_unit;  // 2^(shift - magnitude_shift)
  int64_t* shift;
  int64_t* flags;

  ScaleLanes from(int64_t row) const {
    return {{scale.first + row, scale.second + row},
            {magnitude.first + row, magnitude.second + row},
            half_sum + row,
            guard_unit + row,
            shift + row,
            flags + row};
  }
};

// Takes an integer below 2^44 in magnitude to the one that is congruent to it, from `least` to least + modulus - 1.
struct Reducer {
  double modulus;
  double inverse;
  double offset;  // minus the middle of that range, over the modulus

  static Reducer onto(int least, int modulus) {
    return {static_cast<double>(modulus), 1.0 / modulus, -(least + 0.5 * (modulus - 1)) / modulus};
  }
};

// How an entry's integer becomes the digits of one modulus.
struct DigitRule {
  Reducer reducer;
  double piece_weight[2];      // 2^32 and 2^64, reduced
  double imaginary_weight[3];  // 1, 2^32 and 2^64 times the root of -1, reduced
  const Word* table;  // by residue, a byte for each product; null if the reduced integer is itself the digit
  int products;       // for each image
};

// A panel of `height` rows, to be split.
struct SplitJob {
  const double* entries;  // [term][part][row]
  int parts;
  int64_t height;
  int64_t size_k;  // a multiple of kTermUnit
  ScaleLanes rows;
  const DigitRule* rules;
  int moduli;
  bool is_signed;
  int magnitude_limit;
  Word* digits;  // [term / 4][row], in the first plane
  int64_t plane_words;
  Word* magnitudes;  // a plane for each part; null if not wanted
  Word* pattern;     // likewise
};

// A tile of residues is [row / 4][column] in words. A modulus above 256 has a second plane for its high bytes.
struct ResidueTile {
  Word* low;
  Word* high;  // or null
};

inline constexpr int kLimbBits = 40;
inline constexpr int kMostLimbs = 4;

// numerics::Basis in signed limbs of kLimbBits, whose sums a double holds exactly. Each plane of bytes has a
// weight, which a complex entry's two images share.
struct LimbBasis {
  int planes;
  int limbs;  // 3 or 4
  double weight[2 * numerics::kMaxModuli][kMostLimbs];
  double minus_product[kMostLimbs];
  double inverse_product;
};

struct RebuildJob {
  const LimbBasis* basis;  // one for each part
  int parts;
  numerics::Contract contract;
  double tolerance;
  const Word* residues;  // the tile, in the first plane
  int64_t plane_words;
  const Word* magnitudes;  // a plane for each part; null if that product wasn't taken
  const Word* pattern;     // likewise
  ScaleLanes a;
  ScaleLanes b;
  int64_t rows;
  int64_t columns;
};

// Each mask has a bit for each column.
struct RebuiltTile {
  alignas(64) double products[kMostTileEntries];  // [row][digit_columns]
  uint64_t rejected[kMostTileRows];
  uint64_t undecided[kMostTileRows];  // left to numerics::judge
};

struct DigitKernels {
  int tile_rows;
  int digit_columns;  // of a tile of digits' products
  int widening;       // the bytes that a digit takes when it is multiplied
  int digit_terms;    // the most terms for one call of multiply_digits

  // These two read one packed panel, of at most kMostTileColumns rows.
  void (*find_extremes)(const double* packed, int64_t height, int64_t size_k, Extremes& found);
  void (*add_magnitudes)(const double* packed, int64_t height, int64_t size_k, const Factors& factors, double* sums,
                         double* squares);

  void (*split)(const SplitJob& job);
  // Writes count · widening words. Null where widening is 1.
  void (*widen)(const Word* digits, int64_t count, bool is_signed, Word* wide);
  // One tile, [row][digit_columns], from widened panels of unsigned and of signed digits. Sums wrap around.
  void (*multiply_digits)(const Word* a, const Word* b, int64_t size_k, bool add, int32_t* sums);
  // residues = weight · sums, plus what they were if `add`, reduced.
  void (*reduce)(const int32_t* sums, const Reducer& reducer, double weight, bool add, const ResidueTile& residues);
  // numerics::extend_guard_sum, from codes of 0 unless `add`.
  void (*encode_guard)(const int32_t* sums, bool add, Word* codes);
  // Fills a tile for each part.
  void (*rebuild)(const RebuildJob& job, RebuiltTile* tiles);
};

}  // namespace kernelc::cpu
