#include "tools/kernelc/check/plain/comparison.hpp"

#include <fmt/format.h>

#include <cmath>

namespace kernelc::check::plain {
namespace {

// A trial is one draw of the errors, and a backend's result another.
constexpr Real kMargin = 4;

}  // namespace

Comparison::Comparison(const Value& reference, const formats::Dense& result)
    : reference_(reference.interleaved()),
      result_(Value(result).interleaved()),
      in_doubt_(result_.count()),
      error_(distance_of(result_)) {}

Comparison::Distance Comparison::distance_of(const Value& value) const {
  Distance distance;
  for (int64_t at = 0; at < value.count(); ++at) {
    const Real error = std::abs(value[at] - reference_[at]);
    if (!std::isfinite(error)) continue;
    distance.norm += error * error;
    if (error > distance.largest) distance = {distance.norm, error, at};
  }
  distance.norm = std::sqrt(distance.norm);
  return distance;
}

void Comparison::add_trial(const Value& values) {
  const Value trial = values.interleaved();
  const Distance distance = distance_of(trial);
  explained_ = {std::max(explained_.norm, distance.norm), std::max(explained_.largest, distance.largest)};
  for (int64_t at = 0; at < trial.count(); ++at) {
    if (std::isfinite(trial[at]) != std::isfinite(reference_[at])) in_doubt_[at] = true;
  }
}

std::optional<int64_t> Comparison::first_of_wrong_kind() const {
  for (int64_t at = 0; at < result_.count(); ++at) {
    if (std::isfinite(result_[at]) != std::isfinite(reference_[at]) && !in_doubt_[at]) return at;
  }
  return std::nullopt;
}

bool Comparison::holds() const {
  return error_.norm <= kMargin * explained_.norm && error_.largest <= kMargin * explained_.largest &&
         !first_of_wrong_kind();
}

std::string Comparison::text() const {
  const Real size = distance_of(Value(reference_.dtype(), reference_.shape())).norm;
  const auto relative = [&](const Distance& distance) { return size == 0 ? distance.norm : distance.norm / size; };
  std::string text = fmt::format(
      "{} the error of its types: relative error {:.3g} and largest error {:.3g}, where rounding explains {:.3g} "
      "and "
      "{:.3g}",
      holds() ? "within" : "BEYOND", relative(error_), error_.largest, relative(explained_), explained_.largest);
  if (holds()) return text;
  const int64_t at = first_of_wrong_kind().value_or(error_.worst);
  return text + fmt::format("; the entry at {} is {:.9g} for {:.9g}", formats::index_text(result_.shape(), at),
                            result_[at], reference_[at]);
}

}  // namespace kernelc::check::plain
