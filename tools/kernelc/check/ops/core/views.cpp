// The ops that make or move elements, and compute none. The run has already checked their sizes and indices.
#include <cstring>
#include <numeric>

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

// Fills each negative size from the inputs, starting at `next`.
Shape completed(Shape sizes, const Call& call, size_t& next) {
  for (int64_t& size : sizes) size = size < 0 ? static_cast<int64_t>(call.inputs[next++][0]) : size;
  return sizes;
}

Value constant(const Call& call) {
  const Type& type = call.types[0];
  const auto* bytes = std::get_if<std::string>(&call.op.attributes.at("value"));
  if (bytes == nullptr) {
    const Value number = call.result({});
    number[0] = call.op.attribute("value", Real{0});
    return number;
  }
  const Dtype dtype = call.result({}).stored().dtype;
  const bool is_splat = bytes->size() == static_cast<size_t>(info_of(dtype).bytes);
  const formats::Dense array = formats::zeros(dtype, is_splat ? Shape{} : type.shape);
  std::memcpy(array.bytes.data.get(), bytes->data(), std::min(bytes->size(), array.bytes.size));
  return spread(Value(array), type.shape);
}

Value reshape(const Call& call) {
  Shape shape = call.types[0].shape;
  if (size_t next = 1; call.inputs.size() > 1) return call.inputs[0].reshaped(completed(shape, call, next));
  const int64_t fixed = std::abs(count_of(shape));
  std::ranges::replace(shape, -1, fixed == 0 ? 0 : call.inputs[0].count() / fixed);
  return call.inputs[0].reshaped(shape);
}

// A lone operand of rank 0 is a size, unless the result has rank 0 too.
Value broadcast(const Call& call) {
  if (call.inputs.size() == 2 && !call.inputs[1].shape().empty())
    return spread(call.inputs[0], call.inputs[1].shape());
  size_t next = 1;
  return spread(call.inputs[0], completed(call.types[0].shape, call, next));
}

Value transpose(const Call& call) {
  Shape reversed(call.inputs[0].shape().size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return transposed(call.inputs[0], call.op.attributes.contains("perm") ? call.integers("perm") : reversed);
}

Value dim(const Call& call) {
  const Value size = call.result({});
  size[0] = call.inputs[0].shape().at(static_cast<size_t>(call.inputs[1][0]));
  return size;
}

Value splat(const Call& call) {
  size_t next = 1;
  return spread(call.inputs[0], completed(call.types[0].shape, call, next));
}

Value empty(const Call& call) {
  size_t next = 0;
  return call.result(completed(call.types[0].shape, call, next));
}

Value from_elements(const Call& call) {
  const Value result = call.result(call.types[0].shape);
  for (int64_t at = 0; at < result.count(); ++at) result[at] = call.inputs[at][0];
  return result;
}

// A slice of the input `whole`. The operands that the attributes leave open follow it.
struct Slice {
  Slice(const Call& call, size_t whole) : strides(row_major_strides(call.inputs[whole].shape())) {
    size_t next = whole + 1;
    const Shape offsets = completed(call.integers("static_offsets"), call, next);
    sizes = completed(call.integers("static_sizes"), call, next);
    const Shape steps = completed(call.integers("static_strides"), call, next);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      offset += offsets[axis] * strides[axis];
      if (sizes[axis] > 1) strides[axis] *= steps[axis];
    }
  }

  Shape sizes;
  Shape strides;
  int64_t offset = 0;
};

Value extract_slice(const Call& call) {
  const Slice slice(call, 0);
  // A slice may drop axes of size 1, but never a dynamic one.
  size_t next = 1 + std::ranges::count_if(call.integers("static_offsets"), [](int64_t at) { return at < 0; });
  const Shape shape = completed(call.types[0].shape, call, next);
  return strided(call.inputs[0], slice.sizes, slice.strides, slice.offset).reshaped(shape);
}

Value insert_slice(const Call& call) {
  const Slice slice(call, 1);
  const Value result = call.inputs[1].copy();
  for_each_place(slice.sizes, slice.strides, slice.offset,
                 [&](int64_t at, int64_t place) { result[place] = call.inputs[0][at]; });
  return result;
}

Value concat(const Call& call) {
  const auto axis = static_cast<size_t>(call.op.attribute("dim", 0.0));
  Shape shape = call.inputs[0].shape();
  shape[axis] = 0;
  for (const Value& piece : call.inputs) shape[axis] += piece.shape()[axis];
  const Value result = call.result(shape);
  const Shape strides = row_major_strides(shape);
  int64_t offset = 0;
  for (const Value& piece : call.inputs) {
    for_each_place(piece.shape(), strides, offset, [&](int64_t at, int64_t place) { result[place] = piece[at]; });
    offset += piece.shape()[axis] * strides[axis];
  }
  return result;
}

Rule single(Value (*make)(const Call&)) {
  return [make](const Call& call) { return Values{make(call)}; };
}

Value same(const Call& call) { return call.inputs[0]; }

[[maybe_unused]] const bool kHasViews = register_rules({
    {"arith.constant", single(constant)},
    {"kc.broadcast", single(broadcast)},
    {"kc.reshape", single(reshape)},
    {"kc.transpose", single(transpose)},
    // The call that is being checked has met it.
    {"kc.require", [](const Call&) { return Values(); }},
    {"tensor.cast", single(same)},
    {"tensor.concat", single(concat)},
    {"tensor.dim", single(dim)},
    {"tensor.empty", single(empty)},

    {"tensor.extract_slice", single(extract_slice)},
    {"tensor.from_elements", single(from_elements)},
    {"tensor.insert_slice", single(insert_slice)},
    {"tensor.splat", single(splat)},
});

}  // namespace
}  // namespace kernelc::check::plain
