// Converts between the enums that KC_Enum generates and the strings that programs write.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace kernelc::ir {

struct EnumCase {
  std::string_view spelling;
  int since = 0;  // the minor version of the plugin ABI that introduced it
};

template <class T>
concept Enum = std::is_enum_v<T> && requires(T value) { cases_of(value); };

template <Enum T>
constexpr std::string_view spelling(T value) {
  return cases_of(value)[static_cast<size_t>(value)].spelling;
}

// The same as a plan's attributes hold it.
template <Enum T>
std::string to_string(T value) {
  return std::string(spelling(value));
}

template <Enum T>
constexpr std::optional<T> enum_named(std::string_view text) {
  for (size_t index = 0; index < cases_of(T{}).size(); ++index) {
    if (cases_of(T{})[index].spelling == text) return static_cast<T>(index);
  }
  return std::nullopt;
}

// A misspelt default doesn't compile.
template <Enum T>
consteval T enum_literal(std::string_view text) {
  return enum_named<T>(text).value();
}

inline std::string_view spelling(std::string_view text) { return text; }
inline std::string_view spelling(const EnumCase& each) { return each.spelling; }

// "a", "b" or "c"
template <class Range>
std::string listed(const Range& items) {
  std::string text;
  for (size_t left = std::size(items); const auto& item : items) {
    --left;
    text.append(1, '"').append(spelling(item)).append(left > 1 ? "\", " : left == 1 ? "\" or " : "\"");
  }
  return text;
}

}  // namespace kernelc::ir
