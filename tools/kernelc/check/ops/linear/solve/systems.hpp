// The dense solves as products of triangular matrices, in higher precision. A real number is a complex one here.
#pragma once

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {

// Without the standard operator's recovery of infinities, which is slow, and with no 0 times infinity for reals.
inline Complex times(const Complex& x, const Complex& y) {
  if (x.imag() == 0 && y.imag() == 0) return x.real() * y.real();
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

inline Real modulus(const Complex& x) { return x.imag() == 0 ? std::abs(x.real()) : std::sqrt(std::norm(x)); }

class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns) : rows_(rows), columns_(columns), entries_(rows * columns) {}
  // One of a batch's. A vector is one column.
  Matrix(const Value& tensor, int64_t batch);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Complex& operator()(int64_t row, int64_t column) { return entries_[row * columns_ + column]; }
  const Complex& operator()(int64_t row, int64_t column) const { return entries_[row * columns_ + column]; }

  Matrix oriented(bool transposed, bool conjugated = false) const;
  Matrix leading(int64_t rows, int64_t columns) const;
  // With zeros in the other triangle.
  Matrix triangle(bool lower, bool unit_diagonal = false) const;
  void swap_rows(int64_t one, int64_t other);
  // A Fault if one names no row.
  void swap_rows(const std::vector<int64_t>& pivots, bool backward = false);
  void store(const Value& tensor, int64_t batch) const;

 private:
  int64_t rows_;
  int64_t columns_;
  std::vector<Complex> entries_;
};

int64_t batch_size(const Value& matrices);
std::vector<int64_t> pivots_of(const Value& pivots, int64_t batch);

// One matrix of an op that takes a b. With rows swapped and the sides transposed as it says, the op solves
// factors[0] · factors[1] · x = b, or multiplies b by its one factor.
struct System {
  struct Factor {
    Matrix matrix;
    bool lower;
  };

  System(const SourceOp& op, const Values& inputs, int64_t batch);

  std::vector<Factor> factors;
  bool multiplies;
  bool is_transposed = false;
  std::vector<int64_t> swaps_of_b;
  std::vector<int64_t> swaps_of_x;
};

// The contract of a solve.
struct SolveContract {
  SolveContract(const SourceOp& op, const Value& matrices);

  // Whether errors are relative to the 2-norms of a row and a column, and not to the sum of the terms' moduli.
  bool is_normwise() const { return bits != 0 || accuracy == "normwise"; }

  bool is_complex;
  bool is_f64;
  std::string accuracy;
  int bits;
  Real roundoff;
};

}  // namespace kernelc::check::plain
