// A sparse matrix in host memory.
#pragma once

#include <compare>
#include <cstdint>
#include <variant>
#include <vector>

#include "tools/kernelc/formats/dense.hpp"

namespace kernelc::formats {

struct Position {
  int64_t row = 0;
  int64_t column = 0;

  auto operator<=>(const Position&) const = default;
};

inline constexpr std::string_view kPositionsPurpose = "the list of its entries";

// Sorted by row and then column, with no position twice. Explicit zeros are kept. Its size follows the entries
// alone, so a huge shape costs nothing.
struct Sparse {
  Shape shape;  // rows, columns and perhaps heads; or of rank 1 for a vector, whose entries are in column 0
  std::vector<Position> positions;
  Dense values;                  // one for each position and head
  bool stored_as_bytes = false;  // whether the values were unsigned bytes before they were added up
};

inline int64_t column_count(const Shape& shape) { return shape.size() >= 2 ? shape[1] : 1; }
inline int64_t head_count(const Shape& shape) { return shape.size() == 3 ? shape[2] : 1; }

// [entries], or [entries, heads].
Shape values_shape(const Sparse& matrix);

using Array = std::variant<Dense, Sparse>;

// Sorts entries, and adds up duplicates in the order given: f32 in f32, as SciPy does; other reals in f64 or wider;
// integers in 64 bits; and booleans by `or`. An entry outside the shape is a Fault.
Sparse make_sparse(const Shape& shape, const std::vector<Position>& positions, const Dense& values);

// Takes each run of `heads` columns as one entry. A head that is not stored is 0.
Sparse fold_heads(const Sparse& flat, const Shape& shape);

// The matrix's values in another type.
Dense values_as(const Sparse& matrix, Dtype dtype);

Dense to_dense(const Sparse& matrix, Dtype dtype);

}  // namespace kernelc::formats
