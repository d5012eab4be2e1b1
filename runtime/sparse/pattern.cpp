#include "runtime/sparse/pattern.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "runtime/api/types.hpp"

namespace kernelc::runtime {
namespace {

kc_operand read_indices(const DLTensor& given, kc_element element, const TensorReader& read_tensor) {
  if (given.ndim != 1 || !is_type(given.dtype, element))
    throw std::runtime_error("has indices that are not two vectors, both of i32 or both of i64");
  const kc_operand vector = read_tensor(given, element);
  if (vector.shape[0] > 1 && vector.strides[0] != 1)
    throw std::runtime_error("has indices that are not contiguous");
  return vector;
}

}  // namespace

kc_operand read_pattern(const kc_pattern& given, const TensorReader& read_tensor) {
  if (given.rows < 0 || given.columns < 0) throw std::runtime_error("has a negative size");
  if (given.format != KC_SPARSE_CSR && given.format != KC_SPARSE_COO)
    throw std::runtime_error("has an unknown format");
  const kc_element element = is_type(given.column_indices.dtype, KC_ELEMENT_I32) ? KC_ELEMENT_I32 : KC_ELEMENT_I64;
  const kc_operand rows = read_indices(given.row_indices, element, read_tensor);
  const kc_operand columns = read_indices(given.column_indices, element, read_tensor);
  const bool compressed = given.format == KC_SPARSE_CSR;
  if (compressed && rows.shape[0] - 1 != given.rows)
    throw std::runtime_error(
        fmt::format("has {} rows, but {} row offsets, not one more", given.rows, rows.shape[0]));
  if (!compressed && rows.shape[0] != columns.shape[0])
    throw std::runtime_error(
        fmt::format("has {} row indices, but {} column indices", rows.shape[0], columns.shape[0]));
  return {.size = sizeof(kc_operand),
          .kind = KC_OPERAND_SPARSE,
          .element = element,
          .rank = 3,
          .shape = {given.rows, given.columns, columns.shape[0]},
          .data = columns.data,
          .rows = rows.data,
          .compressed = compressed ? 1 : 0};
}

std::array<kc_operand, 2> index_arrays(const kc_operand& pattern) {
  const auto vector = [&](int64_t count, const void* data) {
    return kc_operand{
        .element = pattern.element, .rank = 1, .shape = {count}, .strides = {1}, .data = const_cast<void*>(data)};
  };
  const int64_t entries = pattern.shape[2];
  return {vector(pattern.compressed != 0 ? pattern.shape[0] + 1 : entries, pattern.rows),
          vector(entries, pattern.data)};
}

}  // namespace kernelc::runtime
