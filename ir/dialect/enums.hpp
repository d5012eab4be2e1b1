// The values that attributes, and the options that set their defaults, may take.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kernelc::ir {

inline constexpr std::array<std::string_view, 2> kAccuracyWords{"standard", "exact"};
inline constexpr std::array<std::string_view, 5> kFp64Words{"auto", "native", "int8", "fp8", "int64"};
inline constexpr std::array<std::string_view, 6> kScalingWords{"none",  "tensor", "delayed",
                                                               "block", "mxfp8",  "auto"};
inline constexpr std::array<std::string_view, 2> kFusionWords{"on", "off"};
inline constexpr std::array<std::string_view, 4> kRecipeWords{"tensor", "delayed", "block", "mxfp8"};
inline constexpr std::array<std::string_view, 2> kRoundingWords{"up", "floor"};
inline constexpr int kLeastBits = 8;
inline constexpr int kMostBits = 64;

inline bool is_one_of(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// "a", "b" or "c"
inline std::string listed(std::span<const std::string_view> words) {
  if (words.size() == 1) return fmt::format("\"{}\"", words[0]);
  return fmt::format("\"{}\" or \"{}\"", fmt::join(words.first(words.size() - 1), "\", \""), words.back());
}

// For ops that don't name the attribute.
struct Defaults {
  std::string fp64 = "auto";
  std::string accuracy = "standard";
  std::string scaling = "none";
  std::string fusion = "on";  // no op names this one

  // What is wrong with them, if anything.
  std::optional<std::string> fault() const {
    const auto wrong = [](std::string_view name, std::string_view word, std::span<const std::string_view> words) {
      return fmt::format("{} must be {}, not \"{}\"", name, listed(words), word);
    };
    if (!is_one_of(fp64, kFp64Words)) return wrong("fp64", fp64, kFp64Words);
    if (!is_one_of(accuracy, kAccuracyWords)) return wrong("accuracy", accuracy, kAccuracyWords);
    if (!is_one_of(scaling, kScalingWords)) return wrong("scaling", scaling, kScalingWords);
    if (!is_one_of(fusion, kFusionWords)) return wrong("fusion", fusion, kFusionWords);
    return std::nullopt;
  }
};

}  // namespace kernelc::ir
