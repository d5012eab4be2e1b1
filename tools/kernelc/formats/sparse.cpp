// Putting sparse entries in order, and expanding them.
#include "tools/kernelc/formats/sparse.hpp"

#include <bit>
#include <complex>
#include <cstring>
#include <type_traits>
#include <utility>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::formats {
namespace {

struct Entry {
  Position position;
  size_t source = 0;

  auto operator<=>(const Entry&) const = default;
};

void require_inside(const Shape& shape, const std::vector<Position>& positions) {
  for (const auto [row, column] : positions) {
    if (row < 0 || row >= shape[0] || column < 0 || column >= column_count(shape)) {
      throw Fault("the entry at [{}, {}] is outside the {}x{} matrix", row, column, shape[0], column_count(shape));
    }
  }
}

// Deals the entries into bands of rows, then sorts each band. There are no more bands than entries, however many
// rows the shape claims.
std::vector<Entry> sorted_entries(int64_t rows, const std::vector<Position>& positions) {
  if (positions.empty()) return {};
  const int shift = std::bit_width((rows - 1) / positions.size());
  const Dense band_memory = zeros(Dtype::kU64, {((rows - 1) >> shift) + 1});
  const auto next_in_band = band_memory.elements<uint64_t>();
  for (const Position& position : positions) ++next_in_band[position.row >> shift];
  uint64_t dealt = 0;
  for (uint64_t& next : next_in_band) dealt += std::exchange(next, dealt);

  std::vector<Entry> entries;
  reserve(entries, positions.size(), "sorting its entries");
  entries.resize(positions.size());
  for (size_t source = 0; source < positions.size(); ++source) {
    entries[next_in_band[positions[source].row >> shift]++] = {positions[source], source};
  }
  uint64_t start = 0;
  for (const uint64_t end : next_in_band) {
    const auto band = std::span(entries).subspan(start, end - start);
    if (!std::ranges::is_sorted(band)) std::ranges::sort(band);
    start = end;
  }
  return entries;
}

template <class T>
void add_to(T& sum, T term, Position position) {
  if constexpr (std::is_same_v<T, bool>) {
    sum = sum || term;
  } else if constexpr (!std::is_integral_v<T>) {
    sum += term;
  } else if (__builtin_add_overflow(sum, term, &sum)) {
    throw Fault("the entries at [{}, {}] add up to more than 64 bits hold", position.row, position.column);
  }
}

template <class T>
Sparse add_duplicates(const Shape& shape, const std::vector<Entry>& entries, const Dense& values) {
  Sparse matrix{shape, {}, zeros(values.dtype, {std::ssize(entries)})};
  reserve(matrix.positions, entries.size(), kPositionsPurpose);
  const auto terms = values.elements<T>();
  const auto sums = matrix.values.elements<T>();
  for (const auto& [position, source] : entries) {
    const size_t count = matrix.positions.size();
    if (count != 0 && matrix.positions.back() == position) {
      add_to(sums[count - 1], terms[source], position);
    } else {
      sums[count] = terms[source];
      matrix.positions.push_back(position);
    }
  }
  matrix.values = view_of(matrix.values.bytes, values.dtype, {std::ssize(matrix.positions)});
  return matrix;
}

}  // namespace

Sparse make_sparse(const Shape& shape, const std::vector<Position>& positions, const Dense& values) {
  require_inside(shape, positions);
  const std::vector<Entry> entries = sorted_entries(shape[0], positions);
  if (values.dtype == Dtype::kBool) return add_duplicates<bool>(shape, entries, convert(values, Dtype::kBool));
  if (values.dtype == Dtype::kU64) return add_duplicates<uint64_t>(shape, entries, convert(values, Dtype::kU64));
  if (values.dtype == Dtype::kComplexF32)
    return add_duplicates<std::complex<float>>(shape, entries, convert(values, values.dtype));
  if (values.dtype == Dtype::kComplexF64)
    return add_duplicates<std::complex<double>>(shape, entries, convert(values, values.dtype));
  if (!is_float(values.dtype)) {
    Sparse matrix = add_duplicates<int64_t>(shape, entries, convert(values, Dtype::kI64));
    matrix.stored_as_bytes = values.dtype == Dtype::kU8;
    return matrix;
  }
  // In a wider type, duplicates that cancel in the dense form could leave an entry.
  if (values.dtype == Dtype::kF32) return add_duplicates<float>(shape, entries, convert(values, Dtype::kF32));
  if (values.dtype != Dtype::kLongDouble)
    return add_duplicates<double>(shape, entries, convert(values, Dtype::kF64));
  return add_duplicates<long double>(shape, entries, convert(values, Dtype::kLongDouble));
}

Shape values_shape(const Sparse& matrix) {
  Shape shape{std::ssize(matrix.positions)};
  if (matrix.shape.size() == 3) shape.push_back(matrix.shape[2]);
  return shape;
}

Sparse fold_heads(const Sparse& flat, const Shape& shape) {
  const int64_t heads = shape[2];
  const auto folded = [&](Position position) { return Position{position.row, position.column / heads}; };
  Sparse matrix{.shape = shape, .stored_as_bytes = flat.stored_as_bytes};
  for (const Position position : flat.positions) {
    if (matrix.positions.empty() || matrix.positions.back() != folded(position)) {
      matrix.positions.push_back(folded(position));
    }
  }
  matrix.values = zeros(flat.values.dtype, values_shape(matrix));
  const size_t width = info_of(flat.values.dtype).bytes;
  size_t entry = 0;
  for (size_t at = 0; at < flat.positions.size(); ++at) {
    if (matrix.positions[entry] != folded(flat.positions[at])) ++entry;
    std::memcpy(matrix.values.bytes.data.get() + (entry * heads + flat.positions[at].column % heads) * width,
                flat.values.bytes.data.get() + at * width, width);
  }
  return matrix;
}

Dense values_as(const Sparse& matrix, Dtype dtype) {
  return at_place("among its stored entries", [&] { return convert(matrix.values, dtype); });
}

Dense to_dense(const Sparse& matrix, Dtype dtype) {
  Dense dense = zeros(dtype, matrix.shape);
  const Dense values = values_as(matrix, dtype);
  const size_t width = info_of(dtype).bytes * head_count(matrix.shape);
  const char* value = values.bytes.data.get();
  for (const auto [row, column] : matrix.positions) {
    std::memcpy(dense.bytes.data.get() + (row * column_count(matrix.shape) + column) * width, value, width);
    value += width;
  }
  return dense;
}

}  // namespace kernelc::formats
