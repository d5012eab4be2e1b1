// Sums are taken in double-double with a known error. Those that this cannot settle are taken again, exactly.
#include "tools/kernelc/check/product.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "tools/kernelc/check/exact_sum.hpp"

// Without the instruction, std::fma is a slow library call.
#ifdef __x86_64__
#define KERNELC_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define KERNELC_WITH_FMA
#endif

namespace kernelc::check {
namespace {

constexpr int64_t kLanes = Factor::kLanes;
constexpr int64_t kRowsInTask = 32;
// The rounding error of a product of two entries this small is still a normal double.
constexpr double kLeastNarrowRatio = 0x1p-450;
// A few roundings in long double.
constexpr long double kWideRoundoff = 0x1p-62L;

struct Term {
  int64_t index;
  double value;
};
using Terms = std::vector<Term>;

struct PanelSums {
  std::array<double, kLanes> high{};
  std::array<double, kLanes> low{};
  std::array<double, kLanes> magnitude{};
};

// Ogita, Rump and Oishi's Dot2 for one row against a panel. Lanes that the panel lacks hold rubbish.
KERNELC_WITH_FMA PanelSums dot_panel(const Terms& terms, const double* panel, int64_t stride) {
  PanelSums sums{};
  for (const Term& term : terms) {
    const double x = term.value;
    const double* y = panel + term.index * stride;
#pragma omp simd
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const double product = x * y[lane];
      const double high = sums.high[lane] + product;
      const double added = high - sums.high[lane];
      const double lost_in_sum = (sums.high[lane] - (high - added)) + (product - added);
      sums.low[lane] += lost_in_sum + std::fma(x, y[lane], -product);
      sums.high[lane] = high;
      sums.magnitude[lane] += std::abs(product);
    }
  }
  return sums;
}

Terms nonzero_terms(const Factor& factor, int64_t row) {
  Terms terms;
  const double* values = factor.first_term(row);
  const int64_t stride = factor.term_stride(row);
  for (int64_t index = 0; index < factor.source().terms; ++index) {
    if (values[index * stride] != 0) terms.push_back({index, values[index * stride]});
  }
  return terms;
}

// Twice the textbook's bound on the relative error of a sum of so many terms in double.
long double roundoff_of(const Terms& terms) { return 0x1p-52L * (terms.size() + 1); }

Sum sum_of_lane(const PanelSums& sums, int64_t lane, long double roundoff, long double scale) {
  const long double value = (static_cast<long double>(sums.high[lane]) + sums.low[lane]) * scale;
  const long double magnitude = sums.magnitude[lane] * scale * (1 + roundoff);
  return {value, roundoff * roundoff * magnitude + kWideRoundoff * std::abs(value), magnitude};
}

bool rounds_one_way(const Sum& sum) {
  const auto below = static_cast<double>(sum.value - sum.error);
  const auto above = static_cast<double>(sum.value + sum.error);
  return below == above && std::signbit(below) == std::signbit(above);
}

Sum exact_sum(const Terms& terms, const Factor& b, int64_t column, long double scale) {
  const double* values = b.first_term(column);
  const int64_t stride = b.term_stride(column);
  ExactSum sum;
  long double magnitude = 0;
  for (const auto [index, x] : terms) {
    const double y = values[index * stride];
    sum.add_product(x, y);
    magnitude += std::abs(static_cast<long double>(x) * y);
  }
  if (magnitude == 0) return {};
  const long double value = sum.value() * scale;
  return {value, kWideRoundoff * std::abs(value), magnitude * scale * (1 + roundoff_of(terms))};
}

// A term with both factors non-finite is added twice, which changes nothing.
double non_finite_sum(const Factor& a, int64_t row, const Factor& b, int64_t column) {
  double sum = 0;
  for (const auto* indices : {&a.row(row).non_finite, &b.row(column).non_finite}) {
    for (const int64_t index : *indices) {
      sum += a.source().at(row, index) * b.source().at(column, index);
      if (std::isnan(sum)) return sum;
    }
  }
  return sum;
}

void multiply_panel(const Factor& a, int64_t row, const Terms& terms, const Factor& b, int64_t first_column,
                    Precision precision, const SumVisitor& visit) {
  const int64_t lanes = b.term_stride(first_column);
  const PanelSums sums = dot_panel(terms, b.first_term(first_column), lanes);
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const int64_t column = first_column + lane;
    const long double scale = a.row(row).scale * b.row(column).scale;
    const bool narrow = a.row(row).narrow && b.row(column).narrow;
    Sum sum = narrow ? sum_of_lane(sums, lane, roundoff_of(terms), scale) : Sum{};
    if (!narrow || (precision == Precision::kCorrectlyRounded && !rounds_one_way(sum))) {
      sum = exact_sum(terms, b, column, scale);
    }
    sum.non_finite = non_finite_sum(a, row, b, column);
    visit(row, column, sum);
  }
}

}  // namespace

Factor::Factor(const MatrixView& source, int bits)
    : source_(source), scaled_(formats::zeros(formats::Dtype::kF64, {source.rows * source.terms + kLanes})) {
  rows_.reserve(source.rows);
  for (int64_t index = 0; index < source.rows; ++index) rows_.push_back(scale_row(index, bits));
}

Factor::Row Factor::scale_row(int64_t index, int bits) {
  Row row;
  double* values = scaled_.elements<double>().data() + start_of(index);
  const int64_t stride = term_stride(index);
  double largest = 0;
  double least = std::numeric_limits<double>::max();
  for (int64_t term = 0; term < source_.terms; ++term) {
    const double value = source_.at(index, term);
    if (!std::isfinite(value)) {
      row.non_finite.push_back(term);
    } else if (value != 0) {
      values[term * stride] = value;
      largest = std::max(largest, std::abs(value));
      least = std::min(least, std::abs(value));
    }
  }
  row.narrow = bits != 0 || least / largest >= kLeastNarrowRatio;
  if (!row.narrow) return row;
  int exponent = 0;
  std::frexp(largest, &exponent);
  row.scale = std::ldexp(1.0L, exponent - bits);
  for (int64_t term = 0; term < source_.terms; ++term) {
    double& value = values[term * stride];
    if (value == 0) continue;
    value = std::ldexp(value, bits - exponent);
    if (bits != 0) value = std::nearbyint(value);
  }
  return row;
}

void multiply(const Factor& a, const Factor& b, Precision precision, Workers& workers, const SumVisitor& visit) {
  workers.for_each((a.source().rows + kRowsInTask - 1) / kRowsInTask, [&](int64_t task) {
    const int64_t first_row = task * kRowsInTask;
    std::vector<Terms> rows(std::min(kRowsInTask, a.source().rows - first_row));
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = nonzero_terms(a, first_row + i);
    for (int64_t column = 0; column < b.source().rows; column += kLanes) {
      for (int64_t i = 0; i < std::ssize(rows); ++i) {
        multiply_panel(a, first_row + i, rows[i], b, column, precision, visit);
      }
    }
  });
}

}  // namespace kernelc::check
