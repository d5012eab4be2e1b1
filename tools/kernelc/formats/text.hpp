// Numbers and words as people and programs write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::formats {

// Each takes the whole text, and gives nothing if that is not such a number.

// The nearest f64. Also takes "inf", "nan", a leading '+', and Fortran's exponents: 1.5D+00 and 1.5-100.
std::optional<double> parse_real(std::string_view text);

// Also takes a whole number that is written as a real, such as 3.0 or 1e6. Nothing is rounded.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<uint64_t> parse_unsigned(std::string_view text);

// A count of bytes, such as 4096, 64MiB, 1.5GiB or 2GB. K, M, G and T alone count in powers of 1024.
std::optional<uint64_t> parse_size(std::string_view text);

// Sizes with an x between them, such as 2048x2048.
std::optional<std::vector<int64_t>> parse_shape(std::string_view text);

std::string lower_case(std::string_view text);

// The start of a text, in quotes and fit to print.
std::string excerpt(std::string_view text);

// "1 result", "2 results".
std::string counted(size_t count, std::string_view noun);

}  // namespace kernelc::formats
