// The residue pipeline in its plainest form: numerics' functions, called one entry at a time. It shows how they fit
// together, and lets tests try the method apart from any backend.
#pragma once

#include <array>
#include <vector>

#include "numerics/ozaki/digits.hpp"
#include "numerics/ozaki/guard.hpp"
#include "numerics/ozaki/reconstruction.hpp"
#include "tests/support/matrix.hpp"

namespace kernelc::testing {

struct ModelResult {
  numerics::Choice choice;
  std::vector<numerics::Verdict> entries;  // row-major

  double rejected_share() const {
    double rejected = 0;
    for (const numerics::Verdict& entry : entries) rejected += entry.accepted ? 0 : 1;
    return rejected / static_cast<double>(entries.size());
  }
};

// Multiplies a by the transpose of b.
class ModelGemm {
 public:
  ModelGemm(const numerics::Scheme& scheme, const Matrix& a, const Matrix& b) : scheme_(scheme), terms_(a.columns) {
    const std::array summaries{summarize(a), summarize(b)};
    choice_ = numerics::choose(scheme, demand(summaries[0]), demand(summaries[1]), terms_);
    basis_ = numerics::make_basis(scheme, choice_.count);
    for (int i = 0; i < choice_.count; ++i) {
      std::vector<numerics::DigitTriple>& table = tables_.emplace_back(scheme.moduli[i]);
      if (scheme.radices[i] != 0) {
        numerics::fill_digit_table(scheme.moduli[i], scheme.radices[i], scheme.digit_limit, table.data());
      }
    }
    for (int64_t i = 0; i < a.rows; ++i) a_.push_back(split(a, i, summaries[0][i], choice_.budget[0]));
    for (int64_t j = 0; j < b.rows; ++j) b_.push_back(split(b, j, summaries[1][j], choice_.budget[1]));
  }

  ModelResult run() const {
    ModelResult result{choice_, {}};
    for (const Row& a : a_) {
      for (const Row& b : b_) result.entries.push_back(entry(a, b));
    }
    return result;
  }

 private:
  using Digits = std::vector<int>;

  struct Row {
    numerics::RowScale scale;
    Digits magnitudes;
    Digits pattern;
    std::vector<std::array<Digits, 3>> residues;  // by modulus, then product
  };

  static std::vector<numerics::RowSummary> summarize(const Matrix& x) {
    std::vector<numerics::RowSummary> rows(x.rows);
    for (int64_t i = 0; i < x.rows; ++i) {
      for (int64_t t = 0; t < x.columns; ++t) rows[i].add(x(i, t), t < numerics::kHeadTerms);
    }
    return rows;
  }

  numerics::Demand demand(const std::vector<numerics::RowSummary>& rows) const {
    numerics::Demand total;
    for (const numerics::RowSummary& row : rows) total.add(scheme_, row, terms_);
    return total;
  }

  Row split(const Matrix& x, int64_t i, const numerics::RowSummary& summary, int budget) const {
    Row row{numerics::scale_row(scheme_, summary, budget, terms_), {}, {}, {}};
    row.residues.resize(choice_.count);
    for (int64_t t = 0; t < terms_; ++t) {
      if (t < choice_.magnitude_terms) {
        row.magnitudes.push_back(numerics::magnitude_digit(x(i, t), row.scale, numerics::magnitude_limit(scheme_)));
      }
      if (t < choice_.pattern_terms) row.pattern.push_back(numerics::pattern_digit(x(i, t)));
      const numerics::ScaledEntry integer = numerics::scale_entry(x(i, t), row.scale);
      for (int m = 0; m < choice_.count; ++m) {
        append_digits(row.residues[m], m, numerics::residue_of(integer, scheme_.moduli[m]));
      }
    }
    return row;
  }

  void append_digits(std::array<Digits, 3>& digits, int m, int residue) const {
    if (scheme_.radices[m] == 0) {
      digits[0].push_back(numerics::single_digit(residue, scheme_.moduli[m], scheme_.digit_limit));
      return;
    }
    digits[0].push_back(tables_[m][residue].low);
    digits[1].push_back(tables_[m][residue].high);
    digits[2].push_back(tables_[m][residue].sum);
  }

  static int64_t dot(const Digits& a, const Digits& b) {
    int64_t sum = 0;
    for (size_t t = 0; t < a.size(); ++t) sum += int64_t{a[t]} * b[t];
    return sum;
  }

  numerics::Verdict entry(const Row& a, const Row& b) const {
    numerics::CrtSum sum;
    for (int m = 0; m < choice_.count; ++m) {
      const int modulus = scheme_.moduli[m];
      int64_t total = 0;
      for (int p = 0; p < numerics::products_of(scheme_, m); ++p) {
        total += dot(a.residues[m][p], b.residues[m][p]) * numerics::product_weight(modulus, scheme_.radices[m], p);
      }
      sum.add(basis_, m, (total % modulus + modulus) % modulus);
    }
    const numerics::Evidence evidence{
        numerics::decode_guard_sum(numerics::encode_guard_sum(dot(a.magnitudes, b.magnitudes))),
        choice_.pattern_terms > 0 && dot(a.pattern, b.pattern) == 0};
    return numerics::judge(scheme_.contract, sum.finish(basis_), a.scale, b.scale, evidence,
                           numerics::tolerance_for(terms_));
  }

  numerics::Scheme scheme_;
  int64_t terms_;
  numerics::Choice choice_{};
  numerics::Basis basis_{};
  std::vector<std::vector<numerics::DigitTriple>> tables_;
  std::vector<Row> a_;
  std::vector<Row> b_;
};

}  // namespace kernelc::testing
