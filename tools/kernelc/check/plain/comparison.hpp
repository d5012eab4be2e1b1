// Whether a result is as near to the reference as the trials are.
#pragma once

#include <string>

#include "tools/kernelc/check/plain/value.hpp"

namespace kernelc::check::plain {

class Comparison {
 public:
  // Complex values are compared by their parts, along a last axis of 2.
  Comparison(const Value& reference, const formats::Dense& result);

  void add_trial(const Value& values);
  bool holds() const;
  std::string text() const;

 private:
  // From the reference, over the entries that are finite on both sides.
  struct Distance {
    Real norm = 0;
    Real largest = 0;
    int64_t worst = 0;
  };

  Distance distance_of(const Value& value) const;
  // The first entry that is finite on just one side, though no trial leaves that in doubt.
  std::optional<int64_t> first_of_wrong_kind() const;

  Value reference_;
  Value result_;
  std::vector<bool> in_doubt_;
  Distance error_;
  Distance explained_;
};

}  // namespace kernelc::check::plain
