// Statistics of an array, and its top left corner.
#include "tools/kernelc/summary.hpp"

#include <fmt/format.h>

#include <cmath>
#include <complex>
#include <limits>

#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::cli {
namespace {

using formats::Dense;
using formats::Dtype;

using Complex = std::complex<double>;

constexpr size_t kCorner = 6;

// An integer may be a count or an offset, so it keeps all its digits.
std::string value_text(int64_t value) { return fmt::to_string(value); }
std::string value_text(double value) { return fmt::format("{:.6g}", value); }

std::string value_text(Complex value) { return fmt::format("{:.6g}{:+.6g}j", value.real(), value.imag()); }

std::string counts_text(size_t nans, size_t infinite) {
  return (nans != 0 ? fmt::format(", {} NaN", nans) : "") +
         (infinite != 0 ? fmt::format(", {} infinite", infinite) : "");
}

// Complex numbers have no order, so the extremes are those of their magnitudes.
std::string statistics_text(std::span<Complex> values) {
  long double least = INFINITY;
  long double greatest = 0;
  std::complex<long double> sum;
  long double squares = 0;
  size_t finite = 0;
  size_t nans = 0;
  for (const std::complex<long double> value : values) {
    const long double square = value.real() * value.real() + value.imag() * value.imag();
    nans += std::isnan(square) ? 1 : 0;
    if (!std::isfinite(square)) continue;
    ++finite;
    least = std::min(least, square);
    greatest = std::max(greatest, square);
    sum += value;
    squares += square;
  }
  std::string counts = counts_text(nans, values.size() - finite - nans);
  if (finite == 0) return counts;
  return fmt::format(", min abs {:.6g}, max abs {:.6g}, mean {}, norm {:.6g}{}", std::sqrt(least),
                     std::sqrt(greatest), value_text(Complex(sum / static_cast<long double>(finite))),
                     std::sqrt(squares), counts);
}

template <class T>
std::string statistics_text(std::span<T> values) {
  T least = std::numeric_limits<T>::max();
  T greatest = std::numeric_limits<T>::lowest();
  long double sum = 0;
  long double squares = 0;
  size_t finite = 0;
  size_t nans = 0;
  for (const T value : values) {
    nans += std::isnan(value) ? 1 : 0;
    if (!std::isfinite(value)) continue;
    ++finite;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
    sum += value;
    squares += static_cast<long double>(value) * value;
  }
  std::string text;
  if (finite != 0) {
    text = fmt::format(", min {}, max {}, mean {:.6g}, norm {:.6g}", value_text(least), value_text(greatest),
                       sum / finite, std::sqrt(squares));
  }
  return text + counts_text(nans, values.size() - finite - nans);
}

// Rows run along the last axis.
template <class T>
std::string corner_text(std::span<T> values, size_t columns) {
  const size_t rows = values.size() / columns;
  std::string text;
  for (size_t row = 0; row < std::min(rows, kCorner); ++row) {
    for (size_t column = 0; column < std::min(columns, kCorner); ++column) {
      text +=
          fmt::format(" {:>{}}", value_text(values[row * columns + column]), std::is_same_v<T, Complex> ? 21 : 13);
    }
    text += columns > kCorner ? " ...\n" : "\n";
  }
  return rows > kCorner ? text + fmt::format(" {:>13}\n", "...") : text;
}

// A line for each of the first entries: its position, then its heads.
template <class T>
std::string sparse_text(const formats::Result& result, Dtype shown) {
  const formats::Sparse matrix = with_values(*result.pattern, convert(result.array, shown));
  const auto values = matrix.values.elements<T>();
  const size_t entries = matrix.positions.size();
  const size_t heads = formats::head_count(matrix.shape);
  std::string text =
      fmt::format("{}: sparse {}, {} {}{}\n", result.name, type_text(result.array.dtype, matrix.shape), entries,
                  entries == 1 ? "entry" : "entries", statistics_text(values));
  for (size_t entry = 0; entry < std::min(entries, kCorner) && heads != 0; ++entry) {
    const auto [row, column] = matrix.positions[entry];
    text += fmt::format(" {:>13}{}", fmt::format("[{}, {}]", row, column),
                        corner_text(values.subspan(entry * heads, heads), heads));
  }
  return entries > kCorner ? text + fmt::format(" {:>13}\n", "...") : text;
}

}  // namespace

std::string summary_text(const formats::Result& result) {
  const Dense& array = result.array;
  if (result.pattern)
    return is_complex(array.dtype) ? sparse_text<Complex>(result, Dtype::kComplexF64)
                                   : sparse_text<double>(result, Dtype::kF64);
  const std::string heading = fmt::format("{}: {}", result.name, type_text(array.dtype, array.shape));
  if (array.count() == 0) return heading + ", empty\n";
  if (array.shape.empty()) return fmt::format("{} = {}\n", heading, formats::entry_text(array, 0));
  const auto text_of = [&](auto values) {
    return fmt::format("{}{}\n{}", heading, statistics_text(values), corner_text(values, array.shape.back()));
  };
  if (is_complex(array.dtype)) return text_of(convert(array, Dtype::kComplexF64).elements<Complex>());
  return is_float(array.dtype) ? text_of(convert(array, Dtype::kF64).elements<double>())
                               : text_of(convert(array, Dtype::kI64).elements<int64_t>());
}

}  // namespace kernelc::cli
