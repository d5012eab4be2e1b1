// kc.sort and kc.top_k.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {
namespace {

bool is_below(Real one, Real other) { return one < other || (std::isnan(other) && !std::isnan(one)); }

// With no `kept`, the whole axis is.
Values sorted_along_axis(const Call& call, bool descending, std::optional<int64_t> kept) {
  const Value& x = call.inputs[0];
  const auto rank = std::ssize(x.shape());
  const int64_t axis = (static_cast<int64_t>(call.op.attribute("axis", -1.0)) + rank) % rank;
  const int64_t length = x.shape()[axis];
  const int64_t step = row_major_strides(x.shape())[axis];
  Shape shape = x.shape();
  shape[axis] = kept.value_or(length);
  const Value values = call.result(shape);
  const Value indices = call.result(shape, 1);
  if (values.count() == 0) return {values, indices};
  call.workers.for_each(x.count() / length, [&](int64_t row) {
    const auto element = [&](int64_t place) { return x[(row / step * length + place) * step + row % step]; };
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t one, int64_t other) {
      return descending ? is_below(element(other), element(one)) : is_below(element(one), element(other));
    });
    for (int64_t place = 0; place < shape[axis]; ++place) {
      const int64_t at = (row / step * shape[axis] + place) * step + row % step;
      values[at] = element(order[place]);
      indices[at] = order[place];
    }
  });
  return {values, indices};
}

Values sort(const Call& call) { return sorted_along_axis(call, call.op.attribute("descending", 0.0) != 0, {}); }

Values top_k(const Call& call) {
  const auto k = static_cast<int64_t>(call.inputs.size() > 1 ? call.inputs[1][0] : call.op.attribute("k", 0.0));
  return sorted_along_axis(call, call.op.attribute("largest", 1.0) != 0, k);
}

[[maybe_unused]] const bool kHasSort = register_rules({{"kc.sort", sort}, {"kc.top_k", top_k}});

}  // namespace
}  // namespace kernelc::check::plain
