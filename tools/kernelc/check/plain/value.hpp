// The values of a plain evaluation: whatever their type, they are held as long double.
#pragma once

#include <complex>
#include <optional>
#include <string_view>

#include "tools/kernelc/formats/pattern.hpp"

namespace kernelc::check::plain {

using formats::Dtype;
using formats::Shape;
using Real = long double;
using Complex = std::complex<Real>;

// A type of the IR. A number has rank 0, an index is an i64, and `?` is -1.
struct Type {
  explicit Type(std::string_view spelling);

  Dtype dtype = Dtype::kF64;  // of each part, if it is complex
  bool is_complex = false;
  Shape shape;
};

// Copies share the elements. Those of a sparse matrix are its values. Of complex ones, dtype() and [] tell of the
// real parts.
class Value {
 public:
  Value(Dtype dtype, const Shape& shape);
  explicit Value(const formats::Dense& array);
  static Value joined(Value real, const Value& imaginary);

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return wide_.shape; }
  int64_t count() const { return static_cast<int64_t>(wide_.count()); }
  Real& operator[](int64_t at) const { return wide_.elements<Real>().data()[at]; }

  bool is_complex() const { return imaginary_.has_value(); }
  // 0 for the real parts, and 1 for the imaginary ones. Those of a real value are zeros.
  Value part(int which) const;
  Complex complex_at(int64_t at) const { return {(*this)[at], imaginary_ ? imaginary_->elements<Real>()[at] : 0}; }
  // A real value keeps only the real part.
  void set(int64_t at, Complex number) const;
  // A complex value as a real one with a last axis of 2.
  Value interleaved() const;

  Value reshaped(Shape shape) const;
  Value copy() const;
  // The same elements, as values of a type that holds them all.
  Value widened_to(Dtype dtype) const;
  // Each element becomes the nearest of that type.
  Value rounded_to(Dtype dtype) const;
  formats::Dense stored() const;

  std::optional<formats::Pattern> pattern;
  bool dequantized = false;  // so a product may take it on FP8 units
  bool normalized = false;   // by a softmax, so a product that is fused with it may leave out masked entries

 private:
  Dtype dtype_;
  formats::Dense wide_;
  std::optional<formats::Dense> imaginary_;
};

// The integer of that type that has these low bits.
Real wrapped_to(Dtype dtype, uint64_t bits);

int64_t count_of(std::span<const int64_t> shape);
Shape row_major_strides(const Shape& shape);

// Calls visit(at, place) for each row-major position in the shape, with its place by the strides.
template <class Visit>
void for_each_place(const Shape& shape, const Shape& strides, int64_t place, const Visit& visit) {
  Shape index(shape.size());
  for (int64_t at = 0, count = count_of(shape); at < count; ++at) {
    visit(at, place);
    for (size_t axis = shape.size(); axis-- > 0;) {
      place += strides[axis];
      if (++index[axis] < shape[axis]) break;
      place -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

Value strided(const Value& source, const Shape& shape, const Shape& strides, int64_t offset = 0);
// Broadcasts by NumPy's rule.
Value spread(const Value& x, const Shape& shape);
Value transposed(const Value& source, const Shape& axes);
Value last_axes_swapped(const Value& source);

}  // namespace kernelc::check::plain
