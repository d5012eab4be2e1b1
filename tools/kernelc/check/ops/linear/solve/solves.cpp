// The dense solves by their textbook loops, for results whose backward error can't be seen: those whose operands
// the function computes and doesn't return, and those that it computes with.
#include "tools/kernelc/check/ops/linear/solve/systems.hpp"

namespace kernelc::check::plain {
namespace {

// The sums of one matrix of a batch, each as wrong as the trial allows.
class Sums {
 public:
  Sums(const Call& call, int64_t batch) : call_(call), contract_(call.op, call.inputs[0]), draws_(batch << 40) {}

  // start + sign · Σ left(k) · right(k), for k from `first` up to `end`.
  template <class Left, class Right>
  Complex of(const Complex& start, Real sign, int64_t first, int64_t end, const Left& left, const Right& right) {
    Complex sum;
    Real magnitude = 0;
    Real left_squares = 0;
    Real right_squares = 0;
    for (int64_t k = first; k < end; ++k) {
      const Complex term = times(left(k), right(k));
      sum += term;
      magnitude += std::abs(term.real()) + std::abs(term.imag());
      left_squares += std::norm(left(k));
      right_squares += std::norm(right(k));
    }
    if (contract_.is_normwise()) magnitude = std::sqrt(left_squares) * std::sqrt(right_squares);
    const Real coarse = contract_.bits == 0 ? 0 : std::ldexp(1.0L, 1 - contract_.bits);
    const Real roundings = (contract_.is_complex ? 2 : 1) * (std::sqrt(static_cast<Real>(end - first)) + 1);
    const Real allowance = roundings * contract_.roundoff * (magnitude + modulus(start)) + coarse * magnitude;
    const Complex value = start + sign * sum;
    const Real real = call_.stray(value.real(), allowance, draws_++);
    return {real, contract_.is_complex ? call_.stray(value.imag(), allowance, draws_++) : 0};
  }

 private:
  const Call& call_;
  SolveContract contract_;
  int64_t draws_;
};

Complex over(const Complex& x, const Complex& y) {
  return x.imag() == 0 && y.imag() == 0 ? Complex(x.real() / y.real()) : x / y;
}

void apply(const System::Factor& factor, bool multiplies, Sums& sums, Matrix& x) {
  const Matrix& a = factor.matrix;
  for (int64_t done = 0; done < x.rows(); ++done) {
    const int64_t i = factor.lower != multiplies ? done : x.rows() - 1 - done;
    for (int64_t j = 0; j < x.columns(); ++j) {
      const Complex sum = sums.of(
          multiplies ? times(a(i, i), x(i, j)) : x(i, j), multiplies ? 1 : -1, factor.lower ? 0 : i + 1,
          factor.lower ? i : x.rows(), [&](int64_t k) { return a(i, k); }, [&](int64_t k) { return x(k, j); });
      x(i, j) = multiplies ? sum : over(sum, a(i, i));
    }
  }
}

Values solve(const Call& call) {
  const Value result = call.result(call.inputs.back().shape());
  call.workers.for_each(batch_size(call.inputs[0]), [&](int64_t batch) {
    const System system(call.op, call.inputs, batch);
    Sums sums(call, batch);
    Matrix x = Matrix(call.inputs.back(), batch).oriented(system.is_transposed);
    x.swap_rows(system.swaps_of_b);
    for (const System::Factor& factor : system.factors) apply(factor, system.multiplies, sums, x);
    x.swap_rows(system.swaps_of_x, /*backward=*/true);
    x.oriented(system.is_transposed).store(result, batch);
  });
  return {result};
}

Shape batch_shape(const Value& matrices) { return {matrices.shape().begin(), matrices.shape().end() - 2}; }

Values cholesky(const Call& call) {
  const Value factor = call.result(call.inputs[0].shape());
  const Value status = call.result(batch_shape(factor), 1);
  const bool is_upper = call.op.attribute("lower", 1.0) == 0;
  const bool keeps_other = call.op.attribute<std::string>("other", "zero") == "keep";
  call.workers.for_each(batch_size(factor), [&](int64_t batch) {
    Matrix a = Matrix(call.inputs[0], batch).oriented(is_upper);
    Sums sums(call, batch);
    for (int64_t i = 0; i < a.rows(); ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        const Complex rest = sums.of(
            i == j ? a(i, j).real() : a(i, j), -1, 0, j, [&](int64_t k) { return a(i, k); },
            [&](int64_t k) { return std::conj(a(j, k)); });
        const bool fails = i == j && !(rest.real() > 0);
        if (fails && status[batch] == 0) status[batch] = static_cast<Real>(i + 1);
        a(i, j) = i != j ? over(rest, a(j, j)) : fails ? rest.real() : std::sqrt(rest.real());
      }
    }
    (keeps_other ? a : a.triangle(true)).oriented(is_upper).store(factor, batch);
  });
  return {factor, status};
}

int64_t pivot_row(const Matrix& a, int64_t column) {
  const auto size = [&](int64_t row) { return std::abs(a(row, column).real()) + std::abs(a(row, column).imag()); };
  int64_t best = column;
  for (int64_t row = column + 1; row < a.rows() && !std::isnan(size(best)); ++row) {
    if (!(size(row) <= size(best))) best = row;
  }
  return best;
}

Values lu(const Call& call) {
  const Value factors = call.result(call.inputs[0].shape());
  const int64_t order = std::min(factors.shape().end()[-2], factors.shape().back());
  Shape swaps = batch_shape(factors);
  swaps.push_back(order);
  const Value pivots = call.result(swaps, 1);
  const Value status = call.result(batch_shape(factors), 2);
  call.workers.for_each(batch_size(factors), [&](int64_t batch) {
    Matrix a(call.inputs[0], batch);
    Sums sums(call, batch);
    for (int64_t j = 0; j < a.columns(); ++j) {
      for (int64_t i = 0; i < a.rows(); ++i) {
        if (std::min(i, j) == 0) continue;
        a(i, j) = sums.of(
            a(i, j), -1, 0, std::min(i, j), [&](int64_t k) { return a(i, k); }, [&](int64_t k) { return a(k, j); });
      }
      if (j >= order) continue;
      const int64_t row = pivot_row(a, j);
      pivots[batch * order + j] = static_cast<Real>(row);
      a.swap_rows(j, row);
      const bool fails = a(j, j) == Complex(0);
      if (fails && status[batch] == 0) status[batch] = static_cast<Real>(j + 1);
      for (int64_t i = j + 1; i < a.rows() && !fails; ++i) a(i, j) = over(a(i, j), a(j, j));
    }
    a.store(factors, batch);
  });
  return {factors, pivots, status};
}

[[maybe_unused]] const bool kHasSolves = register_rules({{"kc.triangular_solve", solve},
                                                         {"kc.triangular_multiply", solve},
                                                         {"kc.cholesky_solve", solve},
                                                         {"kc.lu_solve", solve},
                                                         {"kc.cholesky", cholesky},
                                                         {"kc.lu", lu}});

}  // namespace
}  // namespace kernelc::check::plain
