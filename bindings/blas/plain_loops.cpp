#include "bindings/blas/plain_loops.hpp"

#include <complex>

namespace kernelc::blas {
namespace {

// Number is double or std::complex<double>.
template <class Number>
struct PlainLoops {
  static Number& stored(const Matrix& matrix, int64_t row, int64_t column) {
    return *reinterpret_cast<Number*>(matrix.at(row, column));
  }
  static Number conjugate_if(bool conjugates, Number x) {
    if constexpr (std::is_same_v<Number, double>) {
      return x;
    } else {
      return conjugates ? std::conj(x) : x;
    }
  }
  static Number entry(const Matrix& matrix, int64_t row, int64_t column) {
    const bool is_hermitian = matrix.symmetry == Symmetry::kHermitian;
    if (row == column && matrix.unit_diagonal) return 1;
    if (row == column && is_hermitian) return *matrix.at(row, row);
    if (!matrix.holds(row, column)) return conjugate_if(is_hermitian, stored(matrix, column, row));
    return conjugate_if(matrix.conjugate, stored(matrix, row, column));
  }
  static Number times(const Scalar& scalar, Number x) {
    if (scalar.is_real()) return *scalar.data * x;
    return *reinterpret_cast<const Number*>(scalar.data) * x;
  }

  static void multiply(const Call& call) {
    const auto sum = [&](int64_t row, int64_t column) {
      Number total = 0;
      for (int64_t term = 0; term < call.a.columns; ++term)
        total += entry(call.a, row, term) * entry(call.b, term, column);
      return times(call.alpha, total);
    };
    const bool is_hermitian = call.c.symmetry == Symmetry::kHermitian;
    for (int64_t column = 0; column < call.c.columns; ++column) {
      for (int64_t row = 0; row < call.c.rows; ++row) {
        if (!call.c.holds(row, column)) continue;
        Number result = sum(row, column);
        if (call.kind == Kind::kRank2Update) result += conjugate_if(is_hermitian, sum(column, row));
        if (call.reads_its_output()) result += times(call.beta, entry(call.c, row, column));
        stored(call.c, row, column) = is_hermitian && row == column ? std::real(result) : result;
      }
    }
  }

  // x becomes a⁻¹·x or a·x. A solve needs the rows that are done, and a product those that are not.
  static void apply_triangle(const Matrix& a, const Matrix& x, bool solves) {
    const bool is_lower = a.part == Part::kLower;
    for (int64_t column = 0; column < x.columns; ++column) {
      for (int64_t step = 0; step < x.rows; ++step) {
        const int64_t row = is_lower == solves ? step : x.rows - 1 - step;
        Number others = 0;
        for (int64_t term = is_lower ? 0 : row + 1; term < (is_lower ? row : x.rows); ++term)
          others += entry(a, row, term) * stored(x, term, column);
        Number& own = stored(x, row, column);
        own = solves ? (own - others) / entry(a, row, row) : entry(a, row, row) * own + others;
      }
    }
  }

  static void scale(const Scalar& alpha, const Matrix& x) {
    for (int64_t column = 0; column < x.columns; ++column) {
      for (int64_t row = 0; row < x.rows; ++row) stored(x, row, column) = times(alpha, stored(x, row, column));
    }
  }

  static void swap_rows(const Matrix& x, int64_t row, int64_t other) {
    for (int64_t column = 0; column < x.columns; ++column)
      std::swap(stored(x, row, column), stored(x, other, column));
  }

  // These two give LAPACK's info.
  static int64_t factor_lu(const Matrix& a, const Integers& pivots) {
    const auto size = [](Number x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
    int64_t info = 0;
    for (int64_t step = 0; step < std::min(a.rows, a.columns); ++step) {
      int64_t largest = step;
      for (int64_t row = step + 1; row < a.rows; ++row) {
        if (size(stored(a, row, step)) > size(stored(a, largest, step))) largest = row;
      }
      pivots.set(step, largest + 1);
      swap_rows(a, step, largest);
      const Number pivot = stored(a, step, step);
      if (pivot == 0.0 && info == 0) info = step + 1;
      for (int64_t row = step + 1; row < a.rows && pivot != 0.0; ++row) stored(a, row, step) /= pivot;
      for (int64_t column = step + 1; column < a.columns; ++column) {
        for (int64_t row = step + 1; row < a.rows; ++row)
          stored(a, row, column) -= stored(a, row, step) * stored(a, step, column);
      }
    }
    return info;
  }

  static int64_t factor_cholesky(const Matrix& lower) {
    for (int64_t column = 0; column < lower.columns; ++column) {
      for (int64_t row = column; row < lower.rows; ++row) {
        Number& own = stored(lower, row, column);
        for (int64_t term = 0; term < column; ++term)
          own -= stored(lower, row, term) * conjugate_if(true, stored(lower, column, term));
        if (row == column && !(std::real(own) > 0)) return column + 1;
        own = row == column ? std::sqrt(std::real(own)) : own / std::real(stored(lower, column, column));
      }
    }
    return 0;
  }

  static void solve_lu(const Call& call) {
    Matrix lower = call.a;
    Matrix upper = call.a;
    lower.part = Part::kLower;
    lower.unit_diagonal = true;
    upper.part = Part::kUpper;
    const int64_t order = call.c.rows;
    if (call.solves_transposed) {
      for (const Matrix& factor : {upper, lower}) apply_triangle(factor.transposed(), call.c, true);
      for (int64_t row = order - 1; row >= 0; --row) swap_rows(call.c, row, call.pivots[row] - 1);
    } else {
      for (int64_t row = 0; row < order; ++row) swap_rows(call.c, row, call.pivots[row] - 1);
      for (const Matrix& factor : {lower, upper}) apply_triangle(factor, call.c, true);
    }
  }

  static void solve_cholesky(const Call& call) {
    Matrix factor = call.a;
    factor.symmetry = Symmetry::kNone;
    Matrix adjoint = factor.transposed();
    adjoint.conjugate = true;
    if (factor.part == Part::kUpper) std::swap(factor, adjoint);
    for (const Matrix& triangle : {factor, adjoint}) apply_triangle(triangle, call.c, true);
  }

  static void run(const Call& call) {
    if (call.is_product()) return multiply(call);
    if (call.factors) {
      const Matrix lower = call.a.part == Part::kUpper ? call.a.transposed() : call.a;
      call.status.set(0, call.kind == Kind::kLu ? factor_lu(call.a, call.pivots) : factor_cholesky(lower));
      if (call.status[0] != 0) return;
    }
    if (call.kind == Kind::kLu) return solve_lu(call);
    if (call.kind == Kind::kCholesky) return solve_cholesky(call);
    scale(call.alpha, call.c);
    apply_triangle(call.a, call.c, call.kind == Kind::kTriangularSolve);
  }
};

}  // namespace

void run_plainly(const Call& call) {
  if (call.width == 1) return PlainLoops<double>::run(call);
  PlainLoops<std::complex<double>>::run(call);
}

}  // namespace kernelc::blas
