// kc.scatter and kc.scatter_elements.
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

Real wrapping_sum(Dtype dtype, Real one, Real other) {
  if (dtype == Dtype::kBool) return std::fmax(one, other);
  return wrapped_to(dtype, static_cast<uint64_t>(static_cast<int64_t>(one)) + static_cast<int64_t>(other));
}

// The indices and the updates have one shape, which is x's except along the axis.
Values fold_updates(const Call& call, int64_t axis, const Value& indices, const Value& updates) {
  const std::string kind = call.op.attribute<std::string>("kind", "set");
  const Value result = call.inputs[0].copy();
  Shape strides = row_major_strides(result.shape());
  const int64_t step = std::exchange(strides[axis], 0);
  std::map<int64_t, Sum> sums;
  for_each_place(updates.shape(), strides, 0, [&](int64_t at, int64_t start) {
    // The run has accepted the indices, but a trial that computes them may stray out of range.
    if (indices[at] < 0 || indices[at] >= result.shape()[axis]) return;
    const int64_t place = start + static_cast<int64_t>(indices[at]) * step;
    Real& element = result[place];
    const Real update = updates[at];
    if (kind == "add" && is_float(result.dtype())) {
      Sum& sum = sums[place];
      if (sum.terms == 0) sum.add(element);
      sum.add(update);
    } else if (kind == "add") {
      element = wrapping_sum(result.dtype(), element, update);
    } else if (kind == "set" || std::isnan(update) || (kind == "max" ? update > element : update < element) ||
               (update == element && std::signbit(update) == (kind == "min"))) {
      element = update;
    }
  });
  for (const auto& [place, sum] : sums)
    result[place] = call.stray(sum.value, sum.allowance(working_roundoff(result.dtype())), place);
  return {result};
}

int64_t scattered_axis(const Call& call) {
  const auto rank = std::ssize(call.inputs[0].shape());
  return (static_cast<int64_t>(call.op.attribute("axis", 0.0)) + rank) % rank;
}

Values scatter_elements(const Call& call) {
  const int64_t axis = scattered_axis(call);
  Shape shape = call.inputs[0].shape();
  shape[axis] = call.inputs[1].shape()[axis];
  return fold_updates(call, axis, spread(call.inputs[1], shape), spread(call.inputs[2], shape));
}

Values scatter(const Call& call) {
  const int64_t axis = scattered_axis(call);
  const Value& indices = call.inputs[1];
  Shape flat = call.inputs[0].shape();
  Shape shape = flat;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  Shape along_axis(flat.size(), 1);
  flat[axis] = along_axis[axis] = indices.count();
  return fold_updates(call, axis, spread(indices.reshaped(along_axis), flat),
                      spread(call.inputs[2], shape).reshaped(flat));
}

[[maybe_unused]] const bool kHasScatter =
    register_rules({{"kc.scatter", scatter}, {"kc.scatter_elements", scatter_elements}});

}  // namespace
}  // namespace kernelc::check::plain
