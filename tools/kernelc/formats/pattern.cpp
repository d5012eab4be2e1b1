// Between lists of positions, CSR and dense arrays.
#include "tools/kernelc/formats/pattern.hpp"

#include <cstring>
#include <numeric>

#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::formats {

Pattern pattern_of(const Sparse& matrix) {
  const int64_t entries = std::ssize(matrix.positions);
  const int64_t rows = matrix.shape[0];
  const int64_t columns = column_count(matrix.shape);
  const Dense offsets = zeros(Dtype::kI64, {std::min(rows, INT64_MAX - 1) + 1});
  const Dense indices = zeros(Dtype::kI64, {entries});
  const auto starts = offsets.elements<int64_t>();
  auto index = indices.elements<int64_t>().begin();
  for (const auto [row, column] : matrix.positions) {
    ++starts[row + 1];
    *index++ = column;
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const Dtype dtype = std::max(columns, entries) <= INT32_MAX ? Dtype::kI32 : Dtype::kI64;
  return {rows, columns, convert(offsets, dtype), convert(indices, dtype)};
}

Sparse with_values(const Pattern& pattern, const Dense& values) {
  Sparse matrix{{pattern.rows, pattern.columns}, {}, values};
  if (values.shape.size() == 2) matrix.shape.push_back(values.shape[1]);
  reserve(matrix.positions, pattern.entries(), kPositionsPurpose);
  const Dense offsets = convert(pattern.offsets, Dtype::kI64);
  const Dense indices = convert(pattern.indices, Dtype::kI64);
  const auto starts = offsets.elements<int64_t>();
  for (int64_t row = 0; row < pattern.rows; ++row) {
    for (int64_t at = starts[row]; at < starts[row + 1]; ++at) {
      matrix.positions.push_back({row, indices.elements<int64_t>()[at]});
    }
  }
  return matrix;
}

Sparse nonzeros_of(const Dense& array) {
  const Dense wide = convert(array, Dtype::kF64);
  const int64_t columns = column_count(array.shape);
  const size_t heads = head_count(array.shape);
  Sparse matrix{array.shape};
  for (int64_t cell = 0; cell * heads < array.count(); ++cell) {
    if (std::ranges::any_of(wide.elements<double>().subspan(cell * heads, heads),
                            [](double x) { return x != 0; })) {
      matrix.positions.push_back({cell / columns, cell % columns});
    }
  }
  matrix.values = zeros(array.dtype, values_shape(matrix));
  const size_t width = heads * info_of(array.dtype).bytes;
  char* value = matrix.values.bytes.data.get();
  for (const auto [row, column] : matrix.positions) {
    std::memcpy(value, array.bytes.data.get() + (row * columns + column) * width, width);
    value += width;
  }
  return matrix;
}

}  // namespace kernelc::formats
