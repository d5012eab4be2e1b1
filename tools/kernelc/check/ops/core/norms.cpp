// Softmax, of a tensor or of a sparse matrix, and the norms.
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

// Of `count` elements, `stride` apart.
// The row's element i lies at place_of(i).
template <class PlaceOf>
void softmax_of_row(const Call& call, const Value& result, int64_t count, const PlaceOf& place_of) {
  const Value& x = call.inputs[0];
  const Real roundoff = working_roundoff(x.dtype());
  std::vector<Real> scores(count);
  for (int64_t i = 0; i < count; ++i) scores[i] = x[place_of(i)];
  const Softmax softmax(scores);
  const bool is_nan = softmax.total == 0 && call.op.attribute("nan_if_masked", false);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = place_of(i);
    const Real share = is_nan ? NAN : softmax.share(scores[i]);
    const Real roundings = 4 + softmax.largest - x[at] + count / 32.0L;
    result[at] = call.stray(share, roundoff * roundings * share, at);
  }
}

Values softmax(const Call& call) {
  const Value& x = call.inputs[0];
  Value result = call.result(x.shape());
  result.pattern = x.pattern;
  result.normalized = true;
  if (x.count() == 0) return {result};
  if (!x.pattern) {
    const int64_t length = x.shape().back();
    call.workers.for_each(x.count() / length, [&](int64_t row) {
      softmax_of_row(call, result, length, [&](int64_t i) { return row * length + i; });
    });
    return {result};
  }
  const Value offsets(x.pattern->offsets);
  const int64_t heads = x.count() / x.shape()[0];
  call.workers.for_each(x.pattern->rows, [&](int64_t row) {
    const auto first = static_cast<int64_t>(offsets[row]);
    const auto count = static_cast<int64_t>(offsets[row + 1]) - first;
    for (int64_t head = 0; head < heads; ++head)
      softmax_of_row(call, result, count, [&](int64_t i) { return x.pattern->place_of(first + i) * heads + head; });
  });
  return {result};
}

// A layer norm is the one that has beta.
Values norm(const Call& call) {
  const Value& x = call.inputs[0];
  const bool centers = call.inputs.size() == 3;
  const Value result = call.result(x.shape());
  const int64_t length = x.shape().back();
  const Real roundoff = working_roundoff(x.dtype());
  const Real eps = call.op.attribute("eps", 1e-5);
  call.workers.for_each(length == 0 ? 0 : x.count() / length, [&](int64_t row) {
    const std::span entries(&x[row * length], length);
    Sum sum;
    for (const Real entry : entries) sum.add(entry);
    const Real mean = centers ? call.stray(sum.value, sum.allowance(roundoff), ~(2 * row)) / length : 0;
    Sum squares;
    for (const Real entry : entries) squares.add((entry - mean) * (entry - mean));
    const Real spread =
        std::sqrt(call.stray(squares.value, squares.allowance(roundoff), ~(2 * row + 1)) / length + eps);
    for (int64_t i = 0, at = row * length; i < length; ++i, ++at) {
      const Real scaled = (entries[i] - mean) / spread * call.inputs[1][i];
      result[at] = call.stray(scaled, 3 * roundoff * std::abs(scaled), at) + (centers ? call.inputs[2][i] : 0);
    }
  });
  return {result};
}

[[maybe_unused]] const bool kHasRows =
    register_rules({{"kc.softmax", softmax}, {"kc.layer_norm", norm}, {"kc.rms_norm", norm}});

}  // namespace
}  // namespace kernelc::check::plain
