// The programs that `kernelc check-plugin` runs.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace kernelc::conformance {

struct Case {
  std::string_view name;
  std::string_view source;
  // For each argument: sizes, for normal values. A sparse matrix keeps the large ones, and integers are their
  // magnitudes, doubled and cut to whole numbers.
  std::vector<std::string_view> inputs;
};

std::span<const Case> cases();

}  // namespace kernelc::conformance
