#include "tools/kernelc/check/ops/core/reduced.hpp"

#include <algorithm>
#include <array>

namespace kernelc::check::plain {
namespace {

constexpr std::array<std::string_view, 9> kKindNames{"sum",    "norm2",  "prod", "max", "min",
                                                     "argmax", "argmin", "any",  "all"};

// The least value of the type, and the greatest.
std::pair<Real, Real> limits_of(Dtype dtype) {
  if (is_float(dtype)) return {-INFINITY, INFINITY};
  if (dtype == Dtype::kBool) return {0, 1};
  const Real count = std::ldexp(1.0L, static_cast<int>(8 * info_of(dtype).bytes));
  const Real least = dtype == Dtype::kU8 ? 0 : -count / 2;
  return {least, least + (count - 1)};
}

uint64_t bits_of(Real integer) { return static_cast<uint64_t>(static_cast<int64_t>(integer)); }

}  // namespace

Reduced::Reduced(std::string_view kind, Dtype terms, Dtype result)
    : kind_(static_cast<Kind>(std::ranges::find(kKindNames, kind) - kKindNames.begin())),
      result_(result),
      is_f64_(terms == Dtype::kF64 || result == Dtype::kF64),
      integer_(kind_ == Kind::kProd ? 1 : 0),
      extreme_(kind.ends_with("min") ? limits_of(terms).second : limits_of(terms).first) {}

// The first NaN stays, and so does the first of equal terms.
bool Reduced::is_better(Real term) const {
  if (std::isnan(extreme_) || std::isnan(term)) return !std::isnan(extreme_);
  const bool is_lowest = kind_ == Kind::kMin || kind_ == Kind::kArgmin;
  if (term != extreme_) return (term < extreme_) == is_lowest;
  // Only max and min tell the two zeros apart.
  return (kind_ == Kind::kMax || kind_ == Kind::kMin) && std::signbit(term) == is_lowest;
}

void Reduced::add(Real term, Real factor) {
  if (kind_ == Kind::kSum && !is_float(result_)) {
    integer_ += bits_of(term) * bits_of(factor);
  } else if (kind_ == Kind::kProd && !is_float(result_)) {
    integer_ *= bits_of(term);
  } else if (kind_ == Kind::kSum || kind_ == Kind::kNorm2) {
    sum_.add(term * (kind_ == Kind::kNorm2 ? term : factor));
  } else if (kind_ == Kind::kProd) {
    int exponent = 0;
    fraction_ = std::frexp(fraction_ * term, &exponent);
    exponent_ += std::isfinite(fraction_) ? exponent : 0;
  } else if (is_better(term)) {
    extreme_ = term;
    position_ = count_;
  }
  nonzeros_ += term != 0 ? 1 : 0;
  ++count_;
}

Real Reduced::result(const Call& call, int64_t at) const {
  if (kind_ == Kind::kMax || kind_ == Kind::kMin) return extreme_;
  if (kind_ == Kind::kArgmax || kind_ == Kind::kArgmin) return static_cast<Real>(position_);
  if (kind_ == Kind::kAny) return nonzeros_ > 0 ? 1 : 0;
  if (kind_ == Kind::kAll) return nonzeros_ == count_ ? 1 : 0;
  if (!is_float(result_)) return wrapped_to(result_, integer_);
  const Real roundoff = working_roundoff(is_f64_ ? Dtype::kF64 : Dtype::kF32);
  if (kind_ == Kind::kProd) {
    // Beyond this, it is 0 or infinite in every type. The comparison must be able to square it.
    constexpr int64_t kFar = 4000;
    const Real product = std::ldexp(fraction_, static_cast<int>(std::clamp(exponent_, -kFar, kFar)));
    const auto count = static_cast<Real>(count_);
    return call.stray(product, roundoff * std::abs(product) * (std::sqrt(count) + count / 32), at);
  }
  // Narrow sums are compensated, so their error does not grow with their length.
  const Sum sum{sum_.value, sum_.magnitude, is_f64_ ? count_ : 0};
  const Real total = call.stray(sum.value, sum.allowance(roundoff), at);
  return kind_ == Kind::kNorm2 ? std::sqrt(total) : total;
}

}  // namespace kernelc::check::plain
