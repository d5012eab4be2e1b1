// The ops that take each element of their result from a place that its coordinates name. The run has already
// checked their sizes and indices.
#include <algorithm>
#include <numeric>

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

// element(coordinates, at) gives the result at each place, whose row-major position is `at`.
template <class Element>
Values tabulated(const Call& call, const Shape& shape, const Element& element) {
  const Value result = call.result(shape);
  const Shape strides = row_major_strides(shape);
  Shape place(shape.size());
  for (int64_t at = 0; at < result.count(); ++at) {
    for (size_t axis = 0; axis < shape.size(); ++axis) place[axis] = at / strides[axis] % shape[axis];
    result[at] = element(place, at);
  }
  return {result};
}

Real element_at(const Value& x, std::span<const int64_t> place) {
  int64_t at = 0;
  for (size_t axis = 0; axis < place.size(); ++axis) at = at * x.shape()[axis] + place[axis];
  return x[at];
}

int64_t modulo(int64_t x, int64_t period) { return (x % period + period) % period; }

int64_t axis_of(const Call& call, const Shape& shape) {
  return modulo(call.op.attribute("axis", int64_t{0}), std::ssize(shape));
}

// The attribute `axes`, or else the first `count` axes.
Shape listed_axes(const Call& call, size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  if (call.op.attributes.contains("axes")) axes = call.integers("axes");
  for (int64_t& axis : axes) axis = modulo(axis, std::ssize(call.inputs[0].shape()));
  return axes;
}

Values iota(const Call& call) {
  Shape shape = call.types[0].shape;
  for (size_t next = 0; int64_t& size : shape)
    size = size < 0 ? static_cast<int64_t>(call.inputs[next++][0]) : size;
  const int64_t axis = axis_of(call, shape);
  const Dtype dtype = call.types[0].dtype;
  return tabulated(call, shape, [&](const Shape& place, int64_t /*at*/) -> Real {
    if (dtype == Dtype::kI8) return static_cast<int8_t>(place[axis]);
    if (dtype == Dtype::kU8) return static_cast<uint8_t>(place[axis]);
    return dtype == Dtype::kI16 ? static_cast<int16_t>(place[axis]) : place[axis];
  });
}

Values flip(const Call& call) {
  const Value& x = call.inputs[0];
  const Shape axes = listed_axes(call, x.shape().size());
  return tabulated(call, x.shape(), [&](Shape place, int64_t /*at*/) {
    for (const int64_t axis : axes) place[axis] = x.shape()[axis] - 1 - place[axis];
    return element_at(x, place);
  });
}

Values roll(const Call& call) {
  const Value& x = call.inputs[0];
  const Shape shifts = call.integers("shifts");
  const Shape axes = listed_axes(call, shifts.size());
  return tabulated(call, x.shape(), [&](Shape place, int64_t /*at*/) {
    for (size_t i = 0; i < axes.size(); ++i)
      place[axes[i]] = modulo(place[axes[i]] - shifts[i], x.shape()[axes[i]]);
    return element_at(x, place);
  });
}

Values pad(const Call& call) {
  const Value& x = call.inputs[0];
  const Shape low = call.integers("low");
  const Shape high = call.integers("high");
  const auto mode = call.op.attribute<std::string>("mode", "constant");
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] += low[axis] + high[axis];
  return tabulated(call, shape, [&](Shape place, int64_t /*at*/) -> Real {
    for (size_t axis = 0; axis < place.size(); ++axis) {
      const int64_t last = x.shape()[axis] - 1;
      int64_t& from = place[axis] -= low[axis];
      if (from >= 0 && from <= last) continue;
      if (mode == "constant") return call.inputs.size() > 1 ? call.inputs[1][0] : 0;
      if (mode == "edge" || last == 0) {
        from = std::clamp<int64_t>(from, 0, last);
      } else {
        from = mode == "wrap" ? modulo(from, last + 1) : last - std::abs(modulo(from, 2 * last) - last);
      }
    }
    return element_at(x, place);
  });
}

Values gather(const Call& call) {
  const Value& x = call.inputs[0];
  const Value& indices = call.inputs[1];
  const int64_t axis = axis_of(call, x.shape());
  const int64_t rank = std::ssize(indices.shape());
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return tabulated(call, shape, [&](Shape place, int64_t /*at*/) {
    const auto index = static_cast<int64_t>(element_at(indices, std::span(place).subspan(axis, rank)));
    place.insert(place.erase(place.begin() + axis, place.begin() + axis + rank), index);
    return element_at(x, place);
  });
}

Values gather_elements(const Call& call) {
  const Value& indices = call.inputs[1];
  const int64_t axis = axis_of(call, indices.shape());
  return tabulated(call, indices.shape(), [&](Shape place, int64_t at) {
    place[axis] = static_cast<int64_t>(indices[at]);
    return element_at(call.inputs[0], place);
  });
}

Values extract(const Call& call) {
  Shape place;
  for (size_t i = 1; i < call.inputs.size(); ++i) place.push_back(static_cast<int64_t>(call.inputs[i][0]));
  return tabulated(call, {},
                   [&](const Shape& /*none*/, int64_t /*at*/) { return element_at(call.inputs[0], place); });
}

[[maybe_unused]] const bool kHasGathers = register_rules({
    {"kc.flip", flip},
    {"kc.gather", gather},
    {"kc.gather_elements", gather_elements},
    {"kc.iota", iota},
    {"kc.pad", pad},
    {"kc.roll", roll},
    {"tensor.extract", extract},
});

}  // namespace
}  // namespace kernelc::check::plain
