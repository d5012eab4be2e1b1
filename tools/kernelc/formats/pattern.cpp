// Between lists of positions, CSR and dense arrays.
#include "tools/kernelc/formats/pattern.hpp"

#include <cstring>
#include <numeric>

#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::formats {
namespace {

// A cell is a run of `heads` values.
template <class Wide>
std::vector<size_t> nonzero_cells_as(const Dense& wide, size_t heads) {
  const auto values = wide.elements<Wide>();
  std::vector<size_t> cells;
  for (size_t cell = 0; cell * heads < values.size(); ++cell) {
    if (std::ranges::any_of(values.subspan(cell * heads, heads), [](Wide x) { return x != 0; }))
      cells.push_back(cell);
  }
  return cells;
}

std::vector<size_t> nonzero_cells(const Dense& array, size_t heads) {
  if (is_complex(array.dtype)) return nonzero_cells(as_parts(array), 2 * heads);
  if (array.dtype == Dtype::kLongDouble) return nonzero_cells_as<long double>(convert(array, array.dtype), heads);
  return nonzero_cells_as<double>(convert(array, Dtype::kF64), heads);
}

// Gives each of the matrix's positions one of these cells.
void take_values(Sparse& matrix, const Dense& from, std::span<const size_t> cells) {
  matrix.values = zeros(from.dtype, values_shape(matrix));
  const size_t width = head_count(matrix.shape) * info_of(from.dtype).bytes;
  for (size_t entry = 0; entry < cells.size(); ++entry)
    std::memcpy(matrix.values.bytes.data.get() + entry * width, from.bytes.data.get() + cells[entry] * width,
                width);
}

}  // namespace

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
  const int64_t columns = column_count(array.shape);
  Sparse matrix{array.shape};
  const std::vector<size_t> cells = nonzero_cells(array, head_count(array.shape));
  reserve(matrix.positions, cells.size(), kPositionsPurpose);
  for (const int64_t cell : cells) matrix.positions.push_back({cell / columns, cell % columns});
  take_values(matrix, array, cells);
  return matrix;
}

Sparse without_zeros(Sparse matrix) {
  const Dense stored = matrix.values;
  const std::vector<size_t> cells = nonzero_cells(stored, head_count(matrix.shape));
  for (size_t entry = 0; entry < cells.size(); ++entry) matrix.positions[entry] = matrix.positions[cells[entry]];
  matrix.positions.resize(cells.size());
  take_values(matrix, stored, cells);
  return matrix;
}

}  // namespace kernelc::formats
