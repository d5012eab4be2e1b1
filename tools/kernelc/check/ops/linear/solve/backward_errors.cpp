// What the contracts promise of the dense solves: that a result's factors, multiplied again, give the op's operand
// to within a bound. docs/guide/dense-solves.md states the bounds.
#include <fmt/format.h>

#include <numbers>

#include "tools/kernelc/check/ops/linear/solve/systems.hpp"
#include "tools/kernelc/check/residual.hpp"

namespace kernelc::check::plain {
namespace {

// A matrix, with what bounds the errors of a product that it is a factor of.
struct Sized {
  explicit Sized(Matrix entries)
      : value(std::move(entries)), moduli(value.rows() * value.columns()), norms(value.rows()), ends(value.rows()) {
    for (int64_t i = 0; i < value.rows(); ++i) {
      for (int64_t k = 0; k < value.columns(); ++k) {
        moduli[i * value.columns() + k] = modulus(value(i, k));
        norms[i] += std::norm(value(i, k));
        if (value(i, k) != Complex(0)) ends[i] = k + 1;
      }
      norms[i] = std::sqrt(norms[i]);
    }
  }

  Matrix value;
  std::vector<Real> moduli;
  std::vector<Real> norms;    // of each row
  std::vector<int64_t> ends;  // where each row's trailing zeros begin
};

// Calls visit(i, j, sum, the sum of its terms' moduli) for each entry of left · rightᵀ, from any of the threads.
template <class Visit>
void multiply(const Sized& left, const Sized& right, Workers& workers, const Visit& visit) {
  const int64_t terms = left.value.columns();
  workers.for_each(left.value.rows(), [&](int64_t i) {
    for (int64_t j = 0; j < right.value.rows(); ++j) {
      Complex sum;
      Real magnitude = 0;
      for (int64_t k = 0; k < std::min(left.ends[i], right.ends[j]); ++k) {
        sum += times(left.value(i, k), right.value(j, k));
        magnitude += left.moduli[i * terms + k] * right.moduli[j * terms + k];
      }
      visit(i, j, sum, magnitude);
    }
  });
}

// The transpose of factor · x, with the moduli and norms of one that nothing cancels in.
Sized transposed_product(const Sized& factor, const Sized& transposed_x, Workers& workers) {
  Sized product(Matrix(transposed_x.value.rows(), factor.value.rows()));
  multiply(transposed_x, factor, workers, [&](int64_t j, int64_t i, const Complex& sum, Real magnitude) {
    product.value(j, i) = sum;
    product.moduli[j * factor.value.rows() + i] = magnitude;
  });
  Real squares = 0;
  for (const Real norm : factor.norms) squares += norm * norm;
  for (int64_t j = 0; j < product.value.rows(); ++j) {
    product.norms[j] = std::sqrt(squares) * transposed_x.norms[j];
    product.ends[j] = factor.value.rows();
  }
  return product;
}

class Examination {
 public:
  Examination(const SourceOp& op, const Value& matrices, Workers& workers)
      : contract_(op, matrices), workers_(workers) {}

  // The bound for an entry of left · rightᵀ.
  Real bound(const Sized& left, int64_t i, const Sized& right, int64_t j, Real magnitude) const {
    const auto order = static_cast<Real>(left.value.columns());
    const Real coarse = contract_.bits == 0 ? 0 : std::ldexp(4 * std::sqrt(order), -contract_.bits);
    const Real size = contract_.is_normwise() ? left.norms[i] * right.norms[j] : magnitude;
    const Real tiniest = contract_.is_f64 ? kTiniest : std::numeric_limits<float>::denorm_min();
    const Real underflow = (order + 1) * (1 + left.norms[i]) * tiniest + right.norms[j] * tiniest;
    return (contract_.is_complex ? 4 : 1) * (((2 * order + 8) * contract_.roundoff + coarse) * size + underflow);
  }

  // Holds left · rightᵀ against the entries of `wanted` that `counts` names.
  void compare(
      const Matrix& wanted, const Sized& left, const Sized& right, Real slack = 1,
      const std::function<bool(int64_t, int64_t)>& counts = [](int64_t, int64_t) { return true; }) {
    std::vector<Real> shares(wanted.rows());
    multiply(left, right, workers_, [&](int64_t i, int64_t j, const Complex& sum, Real magnitude) {
      if (!counts(i, j) || std::isnan(shares[i])) return;
      const Real most = slack * bound(left, i, right, j, magnitude);
      const Real error = modulus(sum - wanted(i, j));
      shares[i] = std::isfinite(most + error) ? std::max(shares[i], error / most) : NAN;
    });
    for (const Real share : shares) {
      is_finite_ = is_finite_ && !std::isnan(share);
      largest_share_ = std::max(largest_share_, share);
    }
  }

  void require(bool holds, const char* fault) {
    if (!holds && fault_.empty()) fault_ = fault;
  }

  // Infinities and NaN have no backward error, so a plain evaluation must judge them.
  std::optional<Finding> finding() const {
    const std::string name = !contract_.is_f64     ? "the bound of its type"
                             : contract_.bits != 0 ? fmt::format("the contract bits = {}", contract_.bits)
                                                   : fmt::format("the {} contract", contract_.accuracy);
    if (!fault_.empty()) return Finding{false, fmt::format("{} is BROKEN: {}", name, fault_)};
    if (!is_finite_) return std::nullopt;
    return Finding{largest_share_ <= 1,
                   fmt::format("{} {}: the backward error is at most {:.2g}% of an entry's bound", name,
                               largest_share_ <= 1 ? "holds" : "is BROKEN", 100 * largest_share_)};
  }

 private:
  SolveContract contract_;
  Workers& workers_;
  Real largest_share_ = 0;
  bool is_finite_ = true;
  std::string fault_;
};

std::optional<Finding> solve(const SourceOp& op, const Values& inputs, const KnownResults& results,
                             Workers& workers) {
  const Value& result = results[0].value();
  Examination examination(op, result, workers);
  for (int64_t batch = 0; batch < batch_size(inputs[0]); ++batch) {
    const System system(op, inputs, batch);
    Matrix x = Matrix(result, batch).oriented(system.is_transposed);
    Matrix b = Matrix(inputs.back(), batch).oriented(system.is_transposed);
    if (system.multiplies) std::swap(x, b);
    x.swap_rows(system.swaps_of_x);
    b.swap_rows(system.swaps_of_b);
    Sized right(x.oriented(true));
    const bool has_two = system.factors.size() == 2;
    if (has_two) right = transposed_product(Sized(system.factors[1].matrix), right, workers);
    examination.compare(b, Sized(system.factors[0].matrix), right, has_two ? 3 : 1);
  }
  return examination.finding();
}

bool is_same(const Complex& one, const Complex& other) {
  const auto is_same_part = [](Real x, Real y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return is_same_part(one.real(), other.real()) && is_same_part(one.imag(), other.imag());
}

std::optional<Finding> cholesky(const SourceOp& op, const Values& inputs, const KnownResults& results,
                                Workers& workers) {
  const bool is_upper = op.attribute("lower", 1.0) == 0;
  const bool keeps_other = op.attribute<std::string>("other", "zero") == "keep";
  Examination examination(op, inputs[0], workers);
  for (int64_t batch = 0; batch < batch_size(inputs[0]); ++batch) {
    Matrix a = Matrix(inputs[0], batch).oriented(is_upper);
    const Matrix factor = Matrix(results[0].value(), batch).oriented(is_upper);
    int64_t good = 0;
    while (good < a.rows() && factor(good, good).real() > 0 && factor(good, good).imag() == 0) ++good;
    if (const auto& status = results[1])
      examination.require((*status)[batch] == (good == a.rows() ? 0 : good + 1), "the status names another pivot");
    for (int64_t i = 0; i < a.rows(); ++i) {
      a(i, i) = a(i, i).real();
      for (int64_t j = i + 1; j < a.columns(); ++j)
        examination.require(is_same(factor(i, j), keeps_other ? a(i, j) : 0), "the other triangle is wrong");
    }
    const int64_t rows = std::min(good + 1, a.rows());
    const Sized lower(factor.leading(rows, good).triangle(true));
    const Sized conjugate(lower.value.oriented(false, true));
    examination.compare(a.leading(rows, rows), lower, conjugate, 1,
                        [&](int64_t i, int64_t j) { return j <= i && j < good; });
    if (good == rows) continue;
    const Real squares = lower.norms[good] * lower.norms[good];
    examination.require(!(a(good, good).real() - squares > examination.bound(lower, good, lower, good, squares)),
                        "the pivot that is said to fail is positive");
  }
  return examination.finding();
}

std::optional<Finding> lu(const SourceOp& op, const Values& inputs, const KnownResults& results, Workers& workers) {
  const std::optional<Value>& swaps = results[1];
  if (!swaps) return std::nullopt;
  const SolveContract contract(op, inputs[0]);
  // A complex pivot has the largest |re| + |im|, which need not be the largest modulus.
  const Real most = (contract.is_complex ? std::numbers::sqrt2_v<Real> : 1) * (1 + 16 * contract.roundoff);
  Examination examination(op, inputs[0], workers);
  for (int64_t batch = 0; batch < batch_size(inputs[0]); ++batch) {
    Matrix a(inputs[0], batch);
    const Matrix factors(results[0].value(), batch);
    const std::vector<int64_t> pivots = pivots_of(*swaps, batch);
    const int64_t order = std::ssize(pivots);
    a.swap_rows(pivots);
    int64_t good = 0;
    while (good < order && factors(good, good) != Complex(0)) ++good;
    if (const auto& status = results[2])
      examination.require((*status)[batch] == (good == order ? 0 : good + 1), "the status names another pivot");
    const Sized lower(factors.leading(a.rows(), order).triangle(true, true));
    examination.require(std::ranges::none_of(lower.moduli, [&](Real size) { return size > most; }),
                        "a pivot is not the largest entry of its column");
    examination.compare(a, lower, Sized(factors.leading(order, a.columns()).triangle(false).oriented(true)));
  }
  return examination.finding();
}

[[maybe_unused]] const bool kHasSolves = register_residual_checks({{"kc.triangular_solve", solve},
                                                                   {"kc.triangular_multiply", solve},
                                                                   {"kc.cholesky_solve", solve},
                                                                   {"kc.lu_solve", solve},
                                                                   {"kc.cholesky", cholesky},
                                                                   {"kc.lu", lu}});

}  // namespace
}  // namespace kernelc::check::plain
