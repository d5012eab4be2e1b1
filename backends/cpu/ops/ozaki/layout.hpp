// How the opaque operands of the residue ops lie in memory. Rows are padded to whole tiles.
#pragma once

#include "backends/cpu/ops/ozaki/kernels.hpp"
#include "numerics/ozaki/choice.hpp"

namespace kernelc::cpu {

// A summary is numerics::RowSummary[batch][row], and a choice is a numerics::Choice.
inline const numerics::Choice& choice_in(const kc_operand& operand) {
  return *static_cast<const numerics::Choice*>(operand.data);
}

// Sets one row's factors.
void set_power_of_two(const Factors& factors, int64_t row, int exponent);

// Each row's scale, both plain and as lanes.
class Scales {
 public:
  // Vectors read this far past the last row.
  static constexpr int64_t kPadding = kMostTileColumns;

  explicit Scales(const kc_operand& operand);

  static size_t bytes(const kc_operand& operand) {
    return count_of(operand) * (ScaleLanes::kFields * sizeof(double) + sizeof(numerics::RowScale));
  }
  const numerics::RowScale* plain(int64_t batch, int64_t row) const { return plain_ + batch * rows_ + row; }
  ScaleLanes lanes(int64_t batch, int64_t row) const { return lanes_.from(batch * rows_ + row); }
  // `row` counts through all batches.
  void set(int64_t row, const numerics::RowScale& scale) const;

 private:
  static int64_t count_of(const kc_operand& operand) { return operand.shape[0] * operand.shape[1] + kPadding; }

  int64_t rows_;
  ScaleLanes lanes_;
  numerics::RowScale* plain_;
};

// Planes of equal size: those of the scheme's moduli, then the guard's two for each part.
class Planes {
 public:
  Planes(void* data, int moduli_planes, int parts, int64_t words);

  size_t bytes() const { return (magnitude_plane_ + 2 * parts_) * plane_words_ * sizeof(Word); }
  int64_t plane_words() const { return plane_words_; }
  int magnitude_plane() const { return magnitude_plane_; }
  int pattern_plane() const { return magnitude_plane_ + parts_; }

 protected:
  Word* start_of(int plane) const { return data_ + plane * plane_words_; }

 private:
  Word* data_;
  int magnitude_plane_;
  int parts_;
  int64_t plane_words_;
};

// One plane for each product: [batch][panel][term / 4][row of the panel] in words, as the register tile reads them.
// a's digits are unsigned and b's signed, which is what vpdpbusd multiplies.
class Digits : public Planes {
 public:
  Digits(const kc_operand& operand, const DigitKernels& kernels, const numerics::Scheme& scheme, int side);

  int64_t height() const { return height_; }
  // `row` begins a panel.
  Word* at(int plane, int64_t batch, int64_t row, int64_t term) const {
    return start_of(plane) + (batch * rows_ + row) * row_words_ + term / kWordBytes * height_;
  }

 private:
  Digits(const kc_operand& operand, int planes, int parts, int64_t height);

  int64_t height_;
  int64_t rows_;
  int64_t row_words_;
};

inline bool needs_high_bytes(int modulus) { return modulus > 256; }

// The planes of bytes that the first `count` moduli take. Each byte of the first image is followed by the same of
// the second.
int residue_planes_before(const numerics::Scheme& scheme, int count);

// Each plane is [batch][row of tiles][tile], of ResidueTile's layout.
class Residues : public Planes {
 public:
  Residues(const kc_operand& operand, const DigitKernels& kernels, const numerics::Scheme& scheme);

  // `row` and `column` begin a tile.
  Word* tile(int plane, int64_t batch, int64_t row, int64_t column) const {
    return start_of(plane) + ((batch * rows_ + row) * columns_ + column * tile_rows_) / kWordBytes;
  }

 private:
  int64_t tile_rows_;
  int64_t rows_;
  int64_t columns_;
};

// A bit for each entry, in masks that each cover kWidth columns of one row: [batch][column / kWidth][row].
class Rejected {
 public:
  // No tile lies across two masks.
  static constexpr int64_t kWidth = kMostTileColumns;

  explicit Rejected(const kc_operand& operand)
      : data_(static_cast<uint64_t*>(operand.data)), shape_(operand), across_(divide_up(shape_.columns, kWidth)) {}

  size_t bytes() const { return shape_.batches * across_ * shape_.rows * sizeof(uint64_t); }
  // Those of the following rows come next. The column's bit is column % kWidth.
  uint64_t* masks(int64_t batch, int64_t row, int64_t column) const {
    return data_ + (batch * across_ + column / kWidth) * shape_.rows + row;
  }

 private:
  uint64_t* data_;
  Shape shape_;
  int64_t across_;
};

}  // namespace kernelc::cpu
