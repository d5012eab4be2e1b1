// A dense array in host memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tools/kernelc/formats/bytes.hpp"
#include "tools/kernelc/formats/dtype.hpp"

namespace kernelc::formats {

using Shape = std::vector<int64_t>;

// Row-major, in this machine's byte order. Copies share the elements.
struct Dense {
  Dtype dtype = Dtype::kF64;
  Shape shape;
  Bytes bytes;

  size_t count() const { return bytes.size / info_of(dtype).bytes; }
  // Needs aligned memory, which zeros() and convert() give.
  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(bytes.data.get()), bytes.size / sizeof(T)};
  }
};

struct NamedDense {
  std::string name;
  Dense array;
};

// A Fault if no address space could hold it.
size_t byte_size(Dtype dtype, const Shape& shape);

Dense zeros(Dtype dtype, const Shape& shape);

// Views the front of a file's bytes. A Fault if they are too few.
Dense view_of(const Bytes& bytes, Dtype dtype, const Shape& shape);

// A complex array's memory as real numbers, with a last axis of 2. A real array is returned as it is.
Dense as_parts(const Dense& array);

// A copy of a complex array's real parts, for 0, or of its imaginary parts. A real array is returned as it is.
Dense part_of(const Dense& array, int which);
// Two arrays of one type and shape, along a new last axis.
Dense interleave(const Dense& first, const Dense& second);
// The complex array with these parts, which are f32 or f64.
Dense join_parts(const Dense& real, const Dense& imaginary);

// The array with its axes in the opposite order: NumPy's `.T`, laid out anew.
Dense reverse_axes(const Dense& array);

// "3x4xf64", or "f64" for rank 0.
std::string type_text(Dtype dtype, const Shape& shape);

// "[2, 0]": the indices of the element at a row-major position.
std::string index_text(const Shape& shape, size_t position);

}  // namespace kernelc::formats
