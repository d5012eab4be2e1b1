// Comparing a result with what was promised.
#include "tools/kernelc/check/expected.hpp"

#include <fmt/format.h>

#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::check {
namespace {

using formats::Dense;
using formats::Dtype;

template <class T>
bool identical(T left, T right) {
  return std::isnan(left) ? std::isnan(right) : left == right && std::signbit(left) == std::signbit(right);
}

void count_broken(Verdict& verdict, size_t position) {
  if (verdict.broken++ == 0) verdict.first_broken = position;
}

Verdict judge_bits(const Dense& expected, const Dense& result) {
  Verdict verdict;
  if (expected.bytes.text() == result.bytes.text()) return verdict;
  const Dense wide_expected = convert(expected, Dtype::kLongDouble);
  const Dense wide_result = convert(result, Dtype::kLongDouble);
  const auto wanted = wide_expected.elements<long double>();
  const auto got = wide_result.elements<long double>();
  for (size_t at = 0; at < got.size(); ++at) {
    if (identical(wanted[at], got[at])) continue;
    count_broken(verdict, at);
    const long double error = std::abs(got[at] - wanted[at]);
    if (std::isfinite(error)) verdict.largest_error = std::max(verdict.largest_error, error);
  }
  return verdict;
}

Verdict judge_bounds(std::span<const Enclosure> enclosures, std::span<const double> got) {
  Verdict verdict;
  for (size_t at = 0; at < got.size(); ++at) {
    const auto [center, radius] = enclosures[at];
    if (!enclosures[at].promises()) {
      ++verdict.unpromised;
    } else if (!std::isfinite(center) || !std::isfinite(got[at])) {
      if (!identical<long double>(center, got[at])) count_broken(verdict, at);
    } else if (const long double error = std::abs(got[at] - center); error != 0) {
      if (error > radius) count_broken(verdict, at);
      verdict.largest_error = std::max(verdict.largest_error, error);
      verdict.largest_share = std::max(verdict.largest_share, error / radius);
    }
  }
  return verdict;
}

// Gives the value an enclosure for each of its doubles.
template <class Find>
void enclose(Expected& value, const Find& find) {
  const size_t count = as_parts(value.nearest).count();
  value.enclosed = formats::allocate(count * sizeof(Enclosure), "the bound of each entry");
  for (size_t at = 0; at < count; ++at) value.enclosures()[at] = find(at);
}

}  // namespace

Expected part_of(const Expected& value, int which) {
  if (!is_complex(value.nearest.dtype)) return value;
  Expected part{value.contract, part_of(value.nearest, which), {}, value.pattern};
  if (!value.is_exact()) enclose(part, [&](size_t at) { return value.enclosures()[2 * at + which]; });
  return part;
}

Expected negated(const Expected& value) {
  Expected result{value.contract, formats::zeros(Dtype::kF64, value.nearest.shape), {}, value.pattern};
  std::ranges::transform(value.nearest.elements<double>(), result.nearest.elements<double>().begin(),
                         std::negate());
  if (!value.is_exact())
    enclose(result,
            [&](size_t at) { return Enclosure{-value.enclosures()[at].center, value.enclosures()[at].radius}; });
  return result;
}

Expected joined(const Expected& real, const Expected& imaginary) {
  if (!real.has_contract() || !imaginary.has_contract()) return {};
  Expected both{real.is_exact() ? imaginary.contract : real.contract, join_parts(real.nearest, imaginary.nearest)};
  if (real.is_exact() && imaginary.is_exact()) return both;
  enclose(both, [&](size_t at) {
    const Expected& part = at % 2 == 0 ? real : imaginary;
    return part.is_exact() ? Enclosure{part.nearest.elements<double>()[at / 2], 0} : part.enclosures()[at / 2];
  });
  return both;
}

Verdict judge(const Expected& expected, const Dense& result) {
  return expected.is_exact() ? judge_bits(as_parts(expected.nearest), as_parts(result))
                             : judge_bounds(expected.enclosures(), result.elements<double>());
}

std::string verdict_text(const Expected& expected, const Dense& given, const Verdict& verdict) {
  const Dense result = as_parts(given);
  std::string text = fmt::format("{} {}: largest error {:.3g}", expected.contract,
                                 verdict.broken == 0 ? "holds" : "is BROKEN", verdict.largest_error);
  if (!expected.is_exact()) {
    text += fmt::format(", at most {:.3g}% of an entry's bound", 100 * verdict.largest_share);
  } else if (verdict.broken == 0) {
    text += ", the same bits as the reference";
  }
  if (verdict.unpromised != 0) {
    text += fmt::format("; it promises nothing for {} of {} entries, where the arithmetic may overflow or give NaN",
                        verdict.unpromised, result.count());
  }
  if (verdict.broken != 0) {
    text += fmt::format("; {} of {} entries are wrong, and the first, at {}, is {} for {}", verdict.broken,
                        result.count(), formats::index_text(result.shape, verdict.first_broken),
                        entry_text(result, verdict.first_broken),
                        entry_text(as_parts(expected.nearest), verdict.first_broken));
  }
  return text;
}

}  // namespace kernelc::check
