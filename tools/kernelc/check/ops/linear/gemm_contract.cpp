// What each contract promises about kc.gemm, also when its operands are known only to within a bound.
#include <fmt/format.h>

#include <optional>
#include <utility>

#include "tools/kernelc/check/ops/linear/gemm_shapes.hpp"
#include "tools/kernelc/check/product.hpp"
#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {
namespace {

using formats::Dense;
using formats::Dtype;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Attributes {
  explicit Attributes(const SourceOp& op)
      : alpha(op.attribute("alpha", 1.0)),
        beta(op.attribute("beta", 1.0)),
        bits(op.bits()),
        rounds_once(bits != 0 || op.accuracy() == "exact"),
        is_normwise(!rounds_once && op.accuracy() == "normwise") {}

  std::string contract() const {
    if (bits != 0) return fmt::format("the contract bits = {}", bits);
    if (is_normwise) return "the normwise contract";
    return rounds_once ? "the exact contract" : "the standard contract";
  }

  double alpha;
  double beta;
  int bits;
  bool rounds_once;
  bool is_normwise;
};

// How far each entry may be from its nearest double.
Dense radii_of(const Expected& value) {
  Dense radii = formats::zeros(Dtype::kF64, value.nearest.shape);
  const auto nearest = value.nearest.elements<double>();
  for (size_t at = 0; at < nearest.size(); ++at) {
    const auto [center, radius] = value.enclosures()[at];
    const long double reach = std::isfinite(center) ? radius + std::abs(center - nearest[at]) : radius;
    radii.elements<double>()[at] = reach == 0 ? 0 : std::nextafter(static_cast<double>(reach), kInfinity);
  }
  return radii;
}

// a or b, as [batch, rows, terms].
class Operand {
 public:
  Operand(const Expected& value, Matrices matrices, int bits)
      : value_(value), matrices_(std::move(matrices)), bits_(bits) {
    if (value.is_exact()) return;
    radii_ = radii_of(value);
    if (bits != 0) widen_for_rounding();
  }

  int64_t batches() const { return matrices_.count(); }
  int64_t rows() const { return matrices_.rows; }
  int64_t terms() const { return matrices_.terms; }

  Factor centers(int64_t batch) const { return {view(value_.nearest, batch), radii_ ? 0 : bits_}; }
  std::optional<Factor> radii(int64_t batch) const {
    return radii_ ? std::optional(Factor(view(*radii_, batch), 0)) : std::nullopt;
  }

 private:
  MatrixView view(const Dense& array, int64_t batch) const {
    return {array.elements<double>().data() + batch * rows() * terms(), rows(), terms(),
            matrices_.terms_last ? terms() : 1, matrices_.terms_last ? 1 : rows()};
  }

  // Nobody can say which way an uncertain entry is rounded, only that it moves by half a step at most.
  void widen_for_rounding() {
    const auto centers = value_.nearest.elements<double>();
    const auto radii = radii_->elements<double>();
    for (int64_t line = 0; line < batches() * rows(); ++line) {
      const MatrixView matrix = view(*radii_, line / rows());
      const int64_t first = matrix.data - radii.data() + line % rows() * matrix.row_stride;
      const int64_t end = first + terms() * matrix.term_stride;
      long double largest = 0;
      for (int64_t at = first; at < end; at += matrix.term_stride) {
        const long double reach = std::abs(static_cast<long double>(centers[at])) + radii[at];
        if (std::isfinite(reach)) largest = std::max(largest, reach);
      }
      if (largest == 0) continue;
      const auto half_step = static_cast<double>(std::ldexp(1.0L, std::ilogb(largest) - bits_));
      for (int64_t at = first; at < end; at += matrix.term_stride) {
        radii[at] = std::nextafter(radii[at] + half_step, kInfinity);
      }
    }
  }

  const Expected& value_;
  Matrices matrices_;
  int bits_;
  std::optional<Dense> radii_;
};

// One operand's part in one product of a batch.
struct Side {
  Factor centers;
  std::optional<Factor> radii;

  bool has_unknown_entry(int64_t row) const { return radii && !radii->row(row).non_finite.empty(); }

  // The most that each row's 2-norm can be, over its finite entries. No square leaves a long double's range.
  std::vector<long double> norms() const {
    const MatrixView& x = centers.source();
    std::vector<long double> all(x.rows);
    for (int64_t row = 0; row < x.rows; ++row) {
      long double squares = 0;
      for (int64_t term = 0; term < x.terms; ++term) {
        const long double reach =
            std::abs(static_cast<long double>(x.at(row, term))) + (radii ? radii->source().at(row, term) : 0);
        if (std::isfinite(reach)) squares += reach * reach;
      }
      all[row] = std::sqrt(squares);
    }
    return all;
  }

  // Whether an infinity of the other side meets an entry here that could be zero, or of either sign.
  bool leaves_sign_open(int64_t row, const Side& other, int64_t other_row) const {
    return radii && std::ranges::any_of(other.centers.row(other_row).non_finite, [&](int64_t term) {
             const double radius = radii->source().at(row, term);
             return std::isinf(other.centers.source().at(other_row, term)) && radius > 0 &&
                    radius >= std::abs(centers.source().at(row, term));
           });
  }
};

class Gemm {
 public:
  Gemm(const SourceOp& op, const std::vector<Expected>& inputs)
      : attributes_(op),
        shapes_(op, inputs[0].nearest.shape, inputs[1].nearest.shape),
        a_(inputs[0], shapes_.a, attributes_.bits),
        b_(inputs[1], shapes_.b, attributes_.bits),
        kept_(inputs.size() > 2 ? &inputs[2] : nullptr),
        c_(inputs.size() > 2 && attributes_.beta != 0 ? &inputs[2] : nullptr) {
    const bool operands_known =
        inputs[0].is_exact() && inputs[1].is_exact() &&
        (kept_ == nullptr || kept_->is_exact() || (c_ == nullptr && !op.attributes.contains("triangle")));
    result_ = {attributes_.contract() + (operands_known ? "" : ", widened by its operands' bounds,"),
               formats::zeros(Dtype::kF64, shapes_.result())};
    if (attributes_.rounds_once && operands_known) return;
    result_.enclosed = formats::allocate(result_.nearest.count() * sizeof(Enclosure), "the bound of each entry");
  }

  Expected evaluate(Workers& workers) const {
    for (int64_t batch = 0; std::cmp_less(position(batch, 0, 0), result_.nearest.count()); ++batch) {
      const int64_t of_a = shapes_.source_of(shapes_.a, batch);
      const int64_t of_b = shapes_.source_of(shapes_.b, batch);
      const Side a{a_.centers(of_a), a_.radii(of_a)};
      const Side b{b_.centers(of_b), b_.radii(of_b)};
      if (result_.is_exact()) {
        round_once(batch, a, b, workers);
      } else {
        enclose(batch, a, b, workers);
      }
      keep_outside_triangle(batch);
    }
    return result_;
  }

 private:
  int64_t position(int64_t batch, int64_t row, int64_t column) const {
    return (batch * a_.rows() + row) * b_.rows() + column;
  }
  bool is_bare_product() const { return c_ == nullptr && attributes_.alpha == 1; }

  void keep_outside_triangle(int64_t batch) const {
    for (int64_t row = 0; row < a_.rows(); ++row) {
      for (int64_t column = 0; column < b_.rows(); ++column) {
        if (shapes_.computes(row, column)) continue;
        const int64_t at = position(batch, row, column);
        const double kept = kept_ == nullptr ? 0 : kept_->nearest.elements<double>()[at];
        result_.nearest.elements<double>()[at] = kept;
        if (result_.is_exact()) continue;
        result_.enclosures()[at] =
            kept_ == nullptr || kept_->is_exact() ? Enclosure{kept, 0} : kept_->enclosures()[at];
      }
    }
  }

  void round_once(int64_t batch, const Side& a, const Side& b, Workers& workers) const {
    const auto store = [&](int64_t row, int64_t column, const Sum& sum) {
      const int64_t at = position(batch, row, column);
      const double product = sum.non_finite != 0 ? sum.non_finite : static_cast<double>(sum.value);
      const double addend = c_ == nullptr ? 0.0 : attributes_.beta * c_->nearest.elements<double>()[at];
      result_.nearest.elements<double>()[at] =
          is_bare_product() ? product : std::fma(attributes_.alpha, product, addend);
    };
    multiply(a.centers, b.centers, Precision::kCorrectlyRounded, workers, store);
  }

  // Leaves in each radius how far the operands' own errors can move the true product.
  void inherit_errors(int64_t batch, const Side& a, const Side& b, Workers& workers) const {
    const auto add = [&](int64_t row, int64_t column, const Sum& sum) {
      result_.enclosures()[position(batch, row, column)].radius += sum.magnitude;
    };
    if (a.radii) multiply(*a.radii, b.centers, Precision::kHigh, workers, add);
    if (b.radii) multiply(a.centers, *b.radii, Precision::kHigh, workers, add);
    if (a.radii && b.radii) multiply(*a.radii, *b.radii, Precision::kHigh, workers, add);
  }

  void enclose(int64_t batch, const Side& a, const Side& b, Workers& workers) const {
    inherit_errors(batch, a, b, workers);
    const auto a_norms = attributes_.is_normwise ? a.norms() : std::vector<long double>();
    const auto b_norms = attributes_.is_normwise ? b.norms() : std::vector<long double>();
    multiply(a.centers, b.centers, Precision::kHigh, workers, [&](int64_t row, int64_t column, const Sum& sum) {
      const int64_t at = position(batch, row, column);
      Enclosure& entry = result_.enclosures()[at];
      const bool unknown = a.has_unknown_entry(row) || b.has_unknown_entry(column) ||
                           a.leaves_sign_open(row, b, column) || b.leaves_sign_open(column, a, row);
      const long double magnitude = sum.magnitude + entry.radius;
      const long double norms = attributes_.is_normwise ? a_norms[row] * b_norms[column] : 0;
      entry = unknown ? kNoPromise : with_alpha_and_beta(product_of(sum, entry.radius, norms), magnitude, at);
      result_.nearest.elements<double>()[at] = static_cast<double>(entry.center);
    });
  }

  // `norms` is the product of the two 2-norms under the normwise contract, and else 0.
  Enclosure product_of(const Sum& sum, long double inherited, long double norms) const {
    // Under the standard contract any partial sum may be formed, and may overflow.
    const long double size = (attributes_.rounds_once ? std::abs(sum.value) : sum.magnitude) + inherited;
    if (std::isnan(sum.non_finite)) return {sum.non_finite, 0};
    if (size >= kOverflow) return kNoPromise;
    if (sum.non_finite != 0) return {sum.non_finite, 0};
    const long double rounding = attributes_.rounds_once
                                     ? kRoundoff * size + kTiniest
                                     : (a_.terms() + 2) * kRoundoff * std::max(size, norms) + a_.terms() * kTiniest;
    return {sum.value, inherited + rounding + sum.error};
  }

  Enclosure c_at(int64_t at) const {
    if (c_ == nullptr) return {0, 0};
    return c_->is_exact() ? Enclosure{c_->nearest.elements<double>()[at], 0} : c_->enclosures()[at];
  }

  static Enclosure scaled(double factor, const Enclosure& value) {
    if (std::isnan(factor)) return {factor, 0};
    if (!value.promises()) return kNoPromise;
    if (std::isfinite(factor)) return {factor * value.center, std::abs(factor) * value.radius};
    const bool sign_open = value.radius > 0 && value.radius >= std::abs(value.center);
    return sign_open ? kNoPromise : Enclosure{factor * value.center, 0};
  }

  Enclosure with_alpha_and_beta(const Enclosure& product, long double magnitude, int64_t at) const {
    if (is_bare_product()) return product;
    const Enclosure left = scaled(attributes_.alpha, product);
    const Enclosure right = scaled(attributes_.beta, c_at(at));
    if (!left.promises() || !right.promises()) return kNoPromise;
    const auto reach = [](const Enclosure& term) {
      return std::isfinite(term.center) ? std::abs(term.center) + term.radius : 0;
    };
    const long double center = left.center + right.center;
    if (std::isnan(center)) return {center, 0};
    const bool may_scale_terms = !attributes_.rounds_once && std::isfinite(attributes_.alpha);
    const long double terms_reach = may_scale_terms ? std::abs(attributes_.alpha) * magnitude : 0;
    if (std::max(reach(left), terms_reach) + reach(right) >= kOverflow) return kNoPromise;
    if (std::isinf(center)) return {center, 0};
    // The product is rounded twice more. As in DGEMM's bound, beta c may be the first term of the whole sum.
    const int64_t roundings_of_c = attributes_.rounds_once ? 2 : a_.terms() + 2;
    const long double rounding = kRoundoff * (2 * reach(left) + roundings_of_c * reach(right)) + 2 * kTiniest;
    return {center, left.radius + right.radius + rounding};
  }

  Attributes attributes_;
  GemmShapes shapes_;
  Operand a_;
  Operand b_;
  const Expected* kept_;  // outside the triangle
  const Expected* c_;
  Expected result_;
};

Expected gemm(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  return Gemm(op, inputs).evaluate(workers);
}

[[maybe_unused]] const bool kHasGemm = register_reference("kc.gemm", gemm);

}  // namespace
}  // namespace kernelc::check
