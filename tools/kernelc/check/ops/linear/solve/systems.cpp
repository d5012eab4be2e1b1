#include "tools/kernelc/check/ops/linear/solve/systems.hpp"

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check::plain {

// ---- Matrix ----

Matrix::Matrix(const Value& tensor, int64_t batch)
    : Matrix(tensor.shape().size() == 1 ? tensor.shape()[0] : tensor.shape().end()[-2],
             tensor.shape().size() == 1 ? 1 : tensor.shape().back()) {
  for (int64_t at = batch * std::ssize(entries_); Complex& entry : entries_) entry = tensor.complex_at(at++);
}

void Matrix::store(const Value& tensor, int64_t batch) const {
  for (int64_t at = batch * std::ssize(entries_); const Complex& entry : entries_) tensor.set(at++, entry);
}

Matrix Matrix::oriented(bool transposed, bool conjugated) const {
  Matrix result(transposed ? columns_ : rows_, transposed ? rows_ : columns_);
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t j = 0; j < columns_; ++j)
      (transposed ? result(j, i) : result(i, j)) = conjugated ? std::conj((*this)(i, j)) : (*this)(i, j);
  }
  return result;
}

Matrix Matrix::leading(int64_t rows, int64_t columns) const {
  Matrix result(rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) result(i, j) = (*this)(i, j);
  }
  return result;
}

Matrix Matrix::triangle(bool lower, bool unit_diagonal) const {
  Matrix result(rows_, columns_);
  for (int64_t i = 0; i < rows_; ++i) {
    for (int64_t j = 0; j < columns_; ++j) {
      if (lower ? j <= i : j >= i) result(i, j) = i == j && unit_diagonal ? Complex(1) : (*this)(i, j);
    }
  }
  return result;
}

void Matrix::swap_rows(int64_t one, int64_t other) {
  for (int64_t j = 0; j < columns_; ++j) std::swap((*this)(one, j), (*this)(other, j));
}

void Matrix::swap_rows(const std::vector<int64_t>& pivots, bool backward) {
  for (int64_t done = 0; done < std::ssize(pivots); ++done) {
    const int64_t row = backward ? std::ssize(pivots) - 1 - done : done;
    if (pivots[row] < 0 || pivots[row] >= rows_) throw formats::Fault("pivot {} is no row of the matrix", row);
    swap_rows(row, pivots[row]);
  }
}

int64_t batch_size(const Value& matrices) { return matrices.shape().size() == 3 ? matrices.shape()[0] : 1; }

std::vector<int64_t> pivots_of(const Value& pivots, int64_t batch) {
  std::vector<int64_t> rows(pivots.shape().back());
  for (int64_t at = batch * std::ssize(rows); int64_t& row : rows) row = static_cast<int64_t>(pivots[at++]);
  return rows;
}

// ---- Systems ----

System::System(const SourceOp& op, const Values& inputs, int64_t batch)
    : multiplies(op.name == "kc.triangular_multiply") {
  const auto is_set = [&](const char* flag, double usual = 0) { return op.attribute(flag, usual) != 0; };
  const Matrix a(inputs[0], batch);
  const auto add = [&](bool lower, bool unit_diagonal, bool transposed, bool conjugated) {
    factors.push_back({a.triangle(lower, unit_diagonal).oriented(transposed, conjugated), lower != transposed});
  };
  if (op.name == "kc.cholesky_solve") {
    const bool lower = is_set("lower", 1);
    for (const bool is_adjoint : {!lower, lower}) add(lower, false, is_adjoint, is_adjoint);
  } else if (op.name == "kc.lu_solve") {
    const bool transposed = is_set("trans_a");
    for (const bool is_l : {!transposed, transposed}) add(is_l, is_l, transposed, is_set("conj_a"));
    (transposed ? swaps_of_x : swaps_of_b) = pivots_of(inputs[1], batch);
  } else {
    const bool on_right = op.attribute<std::string>("side", "left") == "right";
    add(is_set("lower"), is_set("unit_diagonal"), is_set("trans_a") != on_right, is_set("conj_a"));
    is_transposed = on_right && inputs[1].shape().size() > 1;
  }
}

SolveContract::SolveContract(const SourceOp& op, const Value& matrices)
    : is_complex(matrices.is_complex()),
      is_f64(matrices.dtype() == Dtype::kF64),
      accuracy(is_f64 ? op.accuracy() : "standard"),
      bits(is_f64 ? op.bits() : 0),
      roundoff(working_roundoff(matrices.dtype())) {}

}  // namespace kernelc::check::plain
