// What the contracts promise about a value, and whether a result keeps the promise.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <string>

#include "tools/kernelc/formats/pattern.hpp"

namespace kernelc::check {

inline constexpr long double kRoundoff = 0x1p-53L;
inline constexpr long double kTiniest = std::numeric_limits<double>::denorm_min();
// The magnitude from which rounding gives infinity.
inline constexpr long double kOverflow = 0x1p1024L * (1 - kRoundoff / 2);

// The entry is within `radius` of `center`. A center that is not finite must be matched as it is.
struct Enclosure {
  long double center;
  long double radius;

  bool promises() const { return std::isfinite(radius); }
};

inline constexpr Enclosure kNoPromise{0, std::numeric_limits<long double>::infinity()};

struct Expected {
  std::string contract;
  formats::Dense nearest;     // with no enclosures, the very bits that the value must have
  formats::Bytes enclosed{};  // empty, or an Enclosure for each f64 entry, or each part of a complex one
  std::optional<formats::Pattern> pattern{};  // of a sparse argument, whose values the rest describes

  bool has_contract() const { return !contract.empty(); }
  bool is_exact() const { return enclosed.size == 0; }
  std::span<Enclosure> enclosures() const {
    return {reinterpret_cast<Enclosure*>(enclosed.data.get()), enclosed.size / sizeof(Enclosure)};
  }
};

// The real parts of a complex value, for 0, or its imaginary parts. A real value is returned as it is.
Expected part_of(const Expected& value, int which);
Expected negated(const Expected& value);
// Two f64 values of one shape, as the parts of a complex one. It has no contract unless both have.
Expected joined(const Expected& real, const Expected& imaginary);

struct Verdict {
  size_t broken = 0;      // entries
  size_t unpromised = 0;  // entries of which the contract says nothing, as where |A||B| overflows
  size_t first_broken = 0;
  // Over the entries that are finite on both sides.
  long double largest_error = 0;
  long double largest_share = 0;  // of an entry's own bound
};

// The result has the expected type and shape. One NaN is as good as another. Each part of a complex number counts
// as an entry, along a last axis of 2.
Verdict judge(const Expected& expected, const formats::Dense& result);

// For a person: "standard contract holds: largest error 2.1e-15, at most 3.2% of an entry's bound".
std::string verdict_text(const Expected& expected, const formats::Dense& given, const Verdict& verdict);

}  // namespace kernelc::check
