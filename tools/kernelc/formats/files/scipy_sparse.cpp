// Each of SciPy's layouts, turned into the position of every stored value.
#include "tools/kernelc/formats/files/scipy_sparse.hpp"

#include <cstring>

#include "tools/kernelc/formats/convert.hpp"
#include "tools/kernelc/formats/fault.hpp"
#include "tools/kernelc/formats/files/npy.hpp"
#include "tools/kernelc/formats/text.hpp"

namespace kernelc::formats {
namespace {

using Positions = std::vector<Position>;

std::vector<int64_t> read_indices(const Npz& archive, const std::string& name) {
  const Dense stored = archive.read(name);
  const Dense wide = at_place(name, [&] { return convert(stored, Dtype::kI64); });
  return {wide.elements<int64_t>().begin(), wide.elements<int64_t>().end()};
}

void require(bool holds, std::string_view otherwise) {
  if (!holds) throw Fault("the sparse matrix is damaged: {}", otherwise);
}

Positions room_for(size_t count) {
  Positions positions;
  reserve(positions, count, kPositionsPurpose);
  return positions;
}

// A position's row is the compressed axis. `stored` counts the values, or the blocks.
Positions compressed_positions(const Npz& archive, int64_t rows, size_t stored) {
  const std::vector<int64_t> starts = read_indices(archive, "indptr");
  const std::vector<int64_t> columns = read_indices(archive, "indices");
  require(std::ssize(starts) - 1 == rows, "the length of indptr does not fit the shape");
  require(starts.front() == 0, "indptr does not start at 0");
  const auto fall = std::ranges::is_sorted_until(starts);
  if (fall != starts.end()) {
    throw Fault("the sparse matrix is damaged: indptr[{}] is {}, which is less than the {} before it",
                fall - starts.begin(), *fall, fall[-1]);
  }
  require(columns.size() == stored, "indices and data differ in length");
  require(starts.back() <= std::ssize(columns), "indptr points past the data");
  Positions positions = room_for(starts.back());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = starts[row]; at < starts[row + 1]; ++at) positions.push_back({row, columns[at]});
  }
  return positions;
}

Positions swapped(Positions positions) {
  for (auto& [row, column] : positions) std::swap(row, column);
  return positions;
}

Positions coordinate_positions(const Npz& archive, size_t rank, size_t stored) {
  std::vector<int64_t> coordinates = read_indices(archive, archive.holds("coords") ? "coords" : "row");
  if (!archive.holds("coords")) {
    require(coordinates.size() == stored, "row and data differ in length");
    const std::vector<int64_t> columns = read_indices(archive, "col");
    coordinates.insert(coordinates.end(), columns.begin(), columns.end());
  }
  require(coordinates.size() == rank * stored, "the coordinates and the data differ in length");
  Positions positions = room_for(stored);
  positions.resize(stored);
  for (size_t at = 0; at < stored; ++at)
    positions[at] = {coordinates[at], rank == 2 ? coordinates[stored + at] : 0};
  return positions;
}

Positions block_positions(const Npz& archive, const Shape& shape, const Shape& blocks) {
  require(blocks.size() == 3 && blocks[1] > 0 && blocks[2] > 0, "data is not a list of blocks");
  const int64_t height = blocks[1];
  const int64_t width = blocks[2];
  Positions positions = room_for(blocks[0] * height * width);
  for (const auto [row, column] : compressed_positions(archive, shape[0] / height, blocks[0])) {
    require(column >= 0 && column < shape[1] / width, "a block is outside the matrix");
    for (int64_t at = 0; at < height * width; ++at) {
      positions.push_back({row * height + at / width, column * width + at % width});
    }
  }
  return positions;
}

// Diagonals are padded with zeros, so as in SciPy a zero is not an entry.
Sparse read_diagonals(const Npz& archive, const Shape& shape, const Dense& data) {
  const std::vector<int64_t> offsets = read_indices(archive, "offsets");
  require(data.shape.size() == 2 && data.shape[0] == std::ssize(offsets), "offsets and data differ in length");
  const Dense wide = convert(as_parts(data), Dtype::kLongDouble);
  const size_t parts = is_complex(data.dtype) ? 2 : 1;
  const Dense kept = zeros(data.dtype, data.shape);
  const size_t width = info_of(data.dtype).bytes;
  Positions positions = room_for(data.count());
  for (size_t at = 0; at < data.count(); ++at) {
    const int64_t column = static_cast<int64_t>(at) % data.shape[1];
    const int64_t offset = offsets[at / data.shape[1]];
    const bool inside = column < shape[1] && offset <= column && offset > column - shape[0];
    const auto value = wide.elements<long double>().subspan(at * parts, parts);
    if (!inside || (value.front() == 0 && value.back() == 0)) continue;
    std::memcpy(kept.bytes.data.get() + positions.size() * width, data.bytes.data.get() + at * width, width);
    positions.push_back({column - offset, column});
  }
  return make_sparse(shape, positions, kept);
}

Positions positions_in(const Npz& archive, const std::string& layout, const Shape& shape, const Dense& data) {
  const bool is_matrix = shape.size() == 2;
  if (layout == "coo") return coordinate_positions(archive, shape.size(), data.count());
  if (layout == "csr" && is_matrix) return compressed_positions(archive, shape[0], data.count());
  if (layout == "csr") return swapped(compressed_positions(archive, 1, data.count()));
  if (layout == "csc" && is_matrix) return swapped(compressed_positions(archive, shape[1], data.count()));
  if (layout == "bsr" && is_matrix) return block_positions(archive, shape, data.shape);
  throw Fault("its sparse format is {} of rank {}, and kernelc reads csr, csc, coo, bsr and dia", excerpt(layout),
              shape.size());
}

// COO of rank 3, whose last axis is the heads.
Sparse read_heads(const Npz& archive, const Shape& shape, const Dense& data) {
  const std::vector<int64_t> coordinates = read_indices(archive, "coords");
  const size_t stored = data.count();
  require(coordinates.size() == 3 * stored, "the coordinates and the data differ in length");
  int64_t columns = 0;
  require(!__builtin_mul_overflow(shape[1], shape[2], &columns), "its shape is too large");
  Positions positions = room_for(stored);
  for (size_t at = 0; at < stored; ++at) {
    const int64_t column = coordinates[stored + at];
    const int64_t head = coordinates[2 * stored + at];
    require(column >= 0 && column < shape[1] && head >= 0 && head < shape[2], "an entry is outside the array");
    positions.push_back({coordinates[at], column * shape[2] + head});
  }
  return fold_heads(make_sparse({shape[0], columns}, positions, data), shape);
}

Dense coordinates_of(const Sparse& matrix) {
  const int64_t stored = std::ssize(matrix.positions) * matrix.shape[2];
  Dense coordinates = zeros(Dtype::kI64, {3, stored});
  const auto all = coordinates.elements<int64_t>();
  for (int64_t at = 0; at < stored; ++at) {
    const Position position = matrix.positions[at / matrix.shape[2]];
    all[at] = position.row;
    all[stored + at] = position.column;
    all[2 * stored + at] = at % matrix.shape[2];
  }
  return coordinates;
}

}  // namespace

bool is_scipy_sparse(const Npz& archive) {
  return archive.holds("format") && archive.holds("shape") && archive.holds("data");
}

Sparse read_scipy_sparse(const Npz& archive) {
  const std::string layout = archive.read_word("format");
  const Shape shape = read_indices(archive, "shape");
  if (shape.empty() || shape.size() > 3) {
    throw Fault("it is a sparse array of rank {}, and kernelc reads those of rank 1 to 3", shape.size());
  }
  require(std::ranges::min(shape) >= 0, "its shape is negative");
  const Dense data = archive.read("data");
  if (shape.size() == 3) return read_heads(archive, shape, data);
  if (layout == "dia" && shape.size() == 2) return read_diagonals(archive, shape, data);
  return make_sparse(shape, positions_in(archive, layout, shape, data), data);
}

void write_scipy_sparse(const Pattern& pattern, const Dense& values, const Sink& sink) {
  const bool has_heads = values.shape.size() == 2;
  Dense data = values.dtype == Dtype::kF16 ? convert(values, Dtype::kF32) : values;
  data.shape = {static_cast<int64_t>(values.count())};
  const Dense shape = zeros(Dtype::kI64, {has_heads ? 3 : 2});
  const int64_t sizes[] = {pattern.rows, pattern.columns, values.shape.back()};
  std::copy_n(sizes, shape.count(), shape.elements<int64_t>().begin());
  const Dense is_array = zeros(Dtype::kBool, {});
  is_array.elements<bool>()[0] = true;
  std::vector<NpzMember> members{{"format", npy_word_parts(has_heads ? "coo" : "csr")},
                                 {"shape", npy_parts(shape)},
                                 {"data", npy_parts(data)},
                                 {"_is_array", npy_parts(is_array)}};
  if (has_heads) {
    members.push_back({"coords", npy_parts(coordinates_of(with_values(pattern, values)))});
  } else {
    members.push_back({"indptr", npy_parts(pattern.offsets)});
    members.push_back({"indices", npy_parts(pattern.indices)});
  }
  write_npz_members(std::move(members), sink);
}

}  // namespace kernelc::formats
