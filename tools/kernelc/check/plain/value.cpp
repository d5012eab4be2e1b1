#include "tools/kernelc/check/plain/value.hpp"

#include <charconv>
#include <numeric>

#include "tools/kernelc/formats/convert.hpp"

namespace kernelc::check::plain {

Type::Type(std::string_view spelling) {
  if (spelling.ends_with('>') && !spelling.starts_with("complex")) {
    spelling.remove_prefix(spelling.find('<') + 1);
    spelling.remove_suffix(1);
  }
  while (spelling.front() == '?' || std::isdigit(spelling.front()) != 0) {
    std::from_chars(spelling.begin(), spelling.end(), shape.emplace_back(-1));
    spelling.remove_prefix(spelling.find('x') + 1);
  }
  dtype = spelling == "index" ? Dtype::kI64 : dtype_spelled(&formats::DtypeInfo::name, spelling).value();
  is_complex = formats::is_complex(dtype);
  dtype = part_dtype(dtype);
}

Value::Value(Dtype dtype, const Shape& shape) : dtype_(dtype), wide_(formats::zeros(Dtype::kLongDouble, shape)) {}

Value::Value(const formats::Dense& array)
    : dtype_(part_dtype(array.dtype)), wide_(convert(part_of(array, 0), Dtype::kLongDouble)) {
  if (formats::is_complex(array.dtype)) imaginary_ = convert(part_of(array, 1), Dtype::kLongDouble);
}

Value Value::joined(Value real, const Value& imaginary) {
  real.imaginary_ = imaginary.wide_;
  return real;
}

Value Value::part(int which) const {
  Value result = *this;
  if (which == 1) result.wide_ = imaginary_ ? *imaginary_ : formats::zeros(Dtype::kLongDouble, shape());
  result.imaginary_.reset();
  return result;
}

void Value::set(int64_t at, Complex number) const {
  (*this)[at] = number.real();
  if (imaginary_) imaginary_->elements<Real>()[at] = number.imag();
}

Value Value::interleaved() const {
  Value result = part(0);
  if (imaginary_) result.wide_ = formats::interleave(wide_, *imaginary_);
  return result;
}

Value Value::reshaped(Shape shape) const {
  Value result = *this;
  if (result.imaginary_) result.imaginary_->shape = shape;
  result.wide_.shape = std::move(shape);
  return result;
}

Value Value::copy() const { return strided(*this, shape(), row_major_strides(shape())); }

Value Value::widened_to(Dtype dtype) const {
  Value result = *this;
  result.dtype_ = dtype;
  return result;
}

Value Value::rounded_to(Dtype dtype) const {
  Value result = *this;
  result.wide_ = convert(convert(wide_, dtype), Dtype::kLongDouble);
  if (imaginary_) result.imaginary_ = part(1).rounded_to(dtype).wide_;
  return result;
}

formats::Dense Value::stored() const {
  return imaginary_ ? join_parts(convert(wide_, dtype_), convert(*imaginary_, dtype_)) : convert(wide_, dtype_);
}

int64_t count_of(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

Value strided(const Value& source, const Shape& shape, const Shape& strides, int64_t offset) {
  if (source.is_complex())
    return Value::joined(strided(source.part(0), shape, strides, offset),
                         strided(source.part(1), shape, strides, offset));
  Value result(source.dtype(), shape);
  result.dequantized = source.dequantized;
  for_each_place(shape, strides, offset, [&](int64_t at, int64_t place) { result[at] = source[place]; });
  return result;
}

Real wrapped_to(Dtype dtype, uint64_t bits) {
  const auto unused = static_cast<int>(64 - 8 * info_of(dtype).bytes);
  if (info_of(dtype).family == formats::Family::kUnsigned) return bits << unused >> unused;
  return static_cast<int64_t>(bits << unused) >> unused;
}

Value spread(const Value& x, const Shape& shape) {
  Shape strides = row_major_strides(x.shape());
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= x.shape()[axis] == 1 ? 0 : 1;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return strided(x, shape, strides);
}

Value transposed(const Value& source, const Shape& axes) {
  const Shape source_strides = row_major_strides(source.shape());
  Shape shape;
  Shape strides;
  for (const int64_t axis : axes) {
    shape.push_back(source.shape()[axis]);
    strides.push_back(source_strides[axis]);
  }
  return strided(source, shape, strides);
}

Value last_axes_swapped(const Value& source) {
  Shape axes(source.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes.end()[-1], axes.end()[-2]);
  return transposed(source, axes);
}

}  // namespace kernelc::check::plain
