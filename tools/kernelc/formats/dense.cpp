// Sizing, allocating and transposing dense arrays.
#include "tools/kernelc/formats/dense.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cstring>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::formats {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written as little-endian memory");

// Strides are in elements. Tiles keep both sides in the cache.
template <size_t Width>
void transpose(const char* from, size_t from_stride, char* to, size_t to_stride, size_t rows, size_t columns) {
  constexpr size_t kTile = 16;
  for (size_t top = 0; top < rows; top += kTile) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = top; row < std::min(top + kTile, rows); ++row) {
        std::memcpy(to + (column * to_stride + row) * Width, from + (row * from_stride + column) * Width, Width);
      }
    }
  }
}

// Where a row-major position goes when the axes are reversed.
size_t reversed_position(std::span<const int64_t> shape, size_t position) {
  size_t reversed = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    reversed = reversed * shape[axis] + position % shape[axis];
  }
  return reversed;
}

}  // namespace

size_t byte_size(Dtype dtype, const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    throw Fault("the shape of {} has a negative size", type_text(dtype, shape));
  }
  if (std::ranges::count(shape, 0) != 0) return 0;
  auto size = static_cast<int64_t>(info_of(dtype).bytes);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size)) {
      throw Fault("not enough memory for {}: it takes more than 8 EiB", type_text(dtype, shape));
    }
  }
  return size;
}

Dense zeros(Dtype dtype, const Shape& shape) {
  return {dtype, shape, allocate(byte_size(dtype, shape), "a dense " + type_text(dtype, shape))};
}

Dense view_of(const Bytes& bytes, Dtype dtype, const Shape& shape) {
  const size_t size = byte_size(dtype, shape);
  if (size > bytes.size) {
    throw Fault("the file is cut short: {} takes {} bytes, and {} are there", type_text(dtype, shape), size,
                bytes.size);
  }
  return {dtype, shape, bytes.slice(0, size)};
}

Dense as_parts(const Dense& array) {
  Dense parts{part_dtype(array.dtype), array.shape, array.bytes};
  if (is_complex(array.dtype)) parts.shape.push_back(2);
  return parts;
}

Dense part_of(const Dense& array, int which) {
  if (!is_complex(array.dtype)) return array;
  Dense part = zeros(part_dtype(array.dtype), array.shape);
  const size_t width = info_of(part.dtype).bytes;
  for (size_t at = 0; at < part.bytes.size; at += width)
    std::memcpy(part.bytes.data.get() + at, array.bytes.data.get() + 2 * at + which * width, width);
  return part;
}

Dense interleave(const Dense& first, const Dense& second) {
  Shape shape = first.shape;
  shape.push_back(2);
  Dense both = zeros(first.dtype, shape);
  const size_t width = info_of(first.dtype).bytes;
  for (size_t at = 0; at < first.bytes.size; at += width) {
    std::memcpy(both.bytes.data.get() + 2 * at, first.bytes.data.get() + at, width);
    std::memcpy(both.bytes.data.get() + 2 * at + width, second.bytes.data.get() + at, width);
  }
  return both;
}

Dense join_parts(const Dense& real, const Dense& imaginary) {
  return {real.dtype == Dtype::kF64 ? Dtype::kComplexF64 : Dtype::kComplexF32, real.shape,
          interleave(real, imaginary).bytes};
}

Dense reverse_axes(const Dense& array) {
  const Shape reversed(array.shape.rbegin(), array.shape.rend());
  if (reversed.size() < 2 || array.count() == 0) return {array.dtype, reversed, array.bytes};
  const Dense result = zeros(array.dtype, reversed);
  const size_t width = info_of(array.dtype).bytes;
  constexpr std::array kByWidth{transpose<1>, transpose<2>, transpose<4>, transpose<8>, transpose<16>};
  const size_t rows = array.shape.front();
  const size_t columns = array.shape.back();
  const size_t planes = array.count() / rows / columns;
  const auto middle = std::span(array.shape).subspan(1, reversed.size() - 2);
  for (size_t plane = 0; plane < planes; ++plane) {
    kByWidth.at(std::countr_zero(width))(array.bytes.data.get() + plane * columns * width, planes * columns,
                                         result.bytes.data.get() + reversed_position(middle, plane) * rows * width,
                                         planes * rows, rows, columns);
  }
  return result;
}

std::string type_text(Dtype dtype, const Shape& shape) {
  return fmt::format("{}{}{}", fmt::join(shape, "x"), shape.empty() ? "" : "x", info_of(dtype).name);
}

std::string index_text(const Shape& shape, size_t position) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) index[axis] = position % shape[axis];
  return fmt::format("[{}]", fmt::join(index, ", "));
}

}  // namespace kernelc::formats
