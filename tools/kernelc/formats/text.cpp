// Parsing numbers: from_chars first, and a slower path for the spellings that it lacks.
#include "tools/kernelc/formats/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace kernelc::formats {
namespace {

template <class T>
std::errc parse_whole(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return stop == text.data() + text.size() ? error : std::errc::invalid_argument;
}

// Fortran writes D or Q for E, and drops the letter before an exponent of three digits.
std::string with_c_exponent(std::string_view text) {
  std::string spelled(text);
  const size_t letter = spelled.find_first_of("dDqQ");
  const size_t sign = spelled.find_last_of("+-");
  if (letter != std::string::npos) {
    spelled[letter] = 'e';
  } else if (sign != std::string::npos && sign + 4 == spelled.size() && spelled.find('.') < sign &&
             spelled.find_first_of("eE") == std::string::npos) {
    spelled.insert(sign, 1, 'e');
  }
  return spelled;
}

// A real as its sign and digits alone, such as "-1500" for "-1.5e3". Nothing if it has a fraction, or is too long
// for 64 bits.
std::optional<std::string> integer_digits(const std::string& real) {
  const size_t letter = std::min(real.find_first_of("eE"), real.size());
  int32_t exponent = 0;
  if (letter < real.size() && parse_whole(std::string_view(real).substr(letter + 1), exponent) != std::errc{})
    return std::nullopt;
  std::string digits = real.substr(0, letter);
  std::erase_if(digits, [](char each) { return each == '+' || each == '-'; });
  int64_t whole_digits = static_cast<int64_t>(std::min(digits.find('.'), digits.size())) + exponent;
  std::erase(digits, '.');
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return "0";
  digits = digits.substr(first, digits.find_last_not_of('0') + 1 - first);
  whole_digits -= static_cast<int64_t>(first);
  constexpr int64_t kMostDigits = 20;
  if (whole_digits < std::ssize(digits) || whole_digits > kMostDigits) return std::nullopt;
  digits.resize(whole_digits, '0');
  return real.starts_with('-') ? "-" + digits : digits;
}

template <class T>
std::optional<T> parse_integral(std::string_view text) {
  T value = 0;
  if (parse_whole(text, value) == std::errc{}) return value;
  if (!std::isfinite(parse_real(text).value_or(NAN))) return std::nullopt;
  const std::optional<std::string> digits = integer_digits(with_c_exponent(text));
  if (digits && parse_whole(*digits, value) == std::errc{}) return value;
  return std::nullopt;
}

}  // namespace

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  if (parse_whole(text, value) == std::errc{}) return value;
  const std::string spelled = with_c_exponent(text);
  if (parse_whole(spelled, value) == std::errc::invalid_argument) return std::nullopt;
  // Unlike from_chars, this rounds what is out of range to zero or infinity.
  return std::strtod(spelled.c_str(), nullptr);
}

std::optional<int64_t> parse_integer(std::string_view text) { return parse_integral<int64_t>(text); }

std::optional<uint64_t> parse_unsigned(std::string_view text) { return parse_integral<uint64_t>(text); }

std::optional<uint64_t> parse_size(std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::optional<double> size = parse_real(text.substr(0, digits));
  std::string unit = lower_case(text.substr(digits));
  std::erase(unit, ' ');
  if (!size) return std::nullopt;
  if (!unit.empty() && unit != "b") {
    const size_t power = std::string_view("kmgt").find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power == std::string_view::npos || (!rest.empty() && rest != "ib" && rest != "b")) return std::nullopt;
    *size *= std::pow(rest == "b" ? 1000 : 1024, power + 1);
  }
  if (*size >= 0x1p63) return std::nullopt;
  return static_cast<uint64_t>(*size);
}

std::optional<std::vector<int64_t>> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find('x', start), text.size());
    shape.push_back(parse_integer(text.substr(start, end - start)).value_or(-1));
    if (shape.back() < 0) return std::nullopt;
    start = end + 1;
  }
  return shape;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string shown;
  for (const unsigned char letter : text.substr(0, kLongest)) {
    shown += std::isprint(letter) != 0 ? std::string(1, letter) : fmt::format("\\x{:02x}", letter);
  }
  const bool looks_spaced = text.substr(0, kLongest).find("\xC2\xA0") != std::string_view::npos;
  return fmt::format("'{}{}'{}", shown, text.size() > kLongest ? "..." : "",
                     looks_spaced ? R"( (\xc2\xa0 is a no-break space))" : "");
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kernelc::formats
