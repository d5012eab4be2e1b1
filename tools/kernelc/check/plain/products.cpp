// kc.gemm and kc.attention.
#include "numerics/quantize.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/recipes.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

std::string recipe_of(const Call& call) {
  return call.is_reference() ? "none" : call.op.attribute<std::string>("scaling", "none");
}

Real roundoff_of(const Value& left, const Value& right) {
  return left.dequantized && right.dequantized ? kFp8SumRoundoff : working_roundoff(left.dtype());
}

// What the contract `bits = N` does to each row.
Value rounded_rows(const Value& factor, int bits) {
  const Value result = factor.copy();
  const int64_t length = factor.shape().back();
  for (int64_t first = 0; first < factor.count(); first += length) {
    const std::span row(&result[first], length);
    Real largest = 0;
    for (const Real entry : row) largest = std::isfinite(entry) ? std::max(largest, std::abs(entry)) : largest;
    const Real step = largest == 0 ? 1 : std::ldexp(1.0L, std::ilogb(largest) + 1 - bits);
    for (Real& entry : row) entry = std::nearbyint(entry / step) * step;
  }
  return result;
}

Value factor_of(const Call& call, size_t side, bool terms_last) {
  const Value factor = terms_last ? call.inputs[side] : last_axes_swapped(call.inputs[side]);
  const auto bits = static_cast<int>(call.op.attribute("bits", 0.0));
  if (bits != 0 && !call.is_reference()) return rounded_rows(factor, bits);
  return as_quantized(factor, recipe_of(call), Dtype::kE4M3, side == 0 ? 1 : numerics::kScaleBlock);
}

Values gemm(const Call& call) {
  const Value a = factor_of(call, 0, call.op.attribute("trans_a", 0.0) == 0);
  const Value b = factor_of(call, 1, call.op.attribute("trans_b", 0.0) != 0);
  const Real alpha = call.op.attribute("alpha", 1.0);
  const Real beta = call.inputs.size() > 2 ? call.op.attribute("beta", 1.0) : 0;
  const int64_t m = a.shape().end()[-2];
  const int64_t n = b.shape().end()[-2];
  Shape shape = a.shape();
  shape.back() = n;
  const Value result = call.result(shape);
  const Rows a_rows(a);
  const Rows b_rows(b);
  const Real roundoff = roundoff_of(a, b);
  call.workers.for_each(n == 0 ? 0 : result.count() / n, [&](int64_t row) {
    for (int64_t column = 0, at = row * n; column < n; ++column, ++at) {
      const Sum sum = a_rows.dot(row, b_rows, row / m * n + column);
      const Real added = beta == 0 ? 0 : beta * call.inputs[2][at];
      const Real allowance =
          std::abs(alpha) * sum.allowance(roundoff) + working_roundoff(a.dtype()) * std::abs(added);
      result[at] = call.stray(alpha * sum.value + added, allowance, at);
    }
  });
  return {result};
}

class Attention {
 public:
  explicit Attention(const Call& call)
      : call_(call),
        heads_(call.inputs[0].shape()[1]),
        queries_(call.inputs[0].shape()[2]),
        key_heads_(call.inputs[1].shape()[1]),
        keys_(call.inputs[1].shape()[2]),
        value_size_(call.inputs[2].shape()[3]),
        scale_(call.op.attribute("scale", 1 / std::sqrt(static_cast<double>(call.inputs[0].shape()[3])))),
        recipe_(recipe_of(call)),
        sinks_(optional_input(true)),
        lengths_(optional_input(false)),
        q_(as_quantized(call.inputs[0], recipe_, Dtype::kE4M3)),
        k_(as_quantized(cleared_past_lengths(call.inputs[1]), recipe_, Dtype::kE4M3)),
        v_(as_quantized(last_axes_swapped(cleared_past_lengths(call.inputs[2])), recipe_, Dtype::kE4M3)) {}

  Value evaluate() const {
    const Value result = call_.result({call_.inputs[0].shape()[0], heads_, queries_, value_size_});
    call_.workers.for_each(count_of(std::span(result.shape()).first(3)), [&](int64_t row) { attend(row, result); });
    return result;
  }

 private:
  // Sinks are reals, and lengths integers.
  const Value* optional_input(bool real) const {
    const auto found = std::find_if(call_.inputs.begin() + 3, call_.inputs.end(),
                                    [&](const Value& input) { return is_float(input.dtype()) == real; });
    return found == call_.inputs.end() ? nullptr : &*found;
  }

  int64_t length(int64_t sequence) const {
    return lengths_ == nullptr ? keys_ : static_cast<int64_t>((*lengths_)[sequence]);
  }

  Value cleared_past_lengths(const Value& rows) const {
    const Value result = rows.copy();
    const int64_t size = rows.shape()[3];
    for (int64_t head = 0; head < rows.shape()[0] * key_heads_; ++head) {
      std::fill(&result[(head * keys_ + length(head / key_heads_)) * size], &result[(head + 1) * keys_ * size], 0);
    }
    return result;
  }

  void attend(int64_t row, const Value& result) const {
    const int64_t sequence = row / queries_ / heads_;
    const int64_t head = row / queries_ % heads_;
    const int64_t key_head = sequence * key_heads_ + head / (heads_ / key_heads_);
    const int64_t own = row % queries_ + length(sequence) - queries_;
    const auto window = static_cast<int64_t>(call_.op.attribute("window", 0.0));
    const int64_t end = call_.op.attribute("causal", 0.0) != 0 ? std::max<int64_t>(own + 1, 0) : length(sequence);
    const int64_t first = window == 0 ? 0 : std::clamp<int64_t>(own + 1 - window, 0, end);

    const Dtype operand_type = call_.inputs[0].dtype();
    const Real roundoff = recipe_ == "none" ? working_roundoff(operand_type) : kFp8SumRoundoff;
    Value weights(operand_type, {keys_});
    for (int64_t key = first; key < end; ++key) {
      const Sum sum = q_.dot(row, k_, key_head * keys_ + key);
      weights[key] = call_.stray(scale_ * sum.value, score_allowance(sum, scale_, roundoff), row * keys_ + key);
    }
    const Softmax softmax({&weights[first], &weights[end]}, sinks_ == nullptr ? -INFINITY : (*sinks_)[head]);
    if (!call_.is_reference()) {
      weights =
          recipe_ == "none" ? weights.rounded_to(operand_type) : as_quantized(weights, "tensor", Dtype::kE4M3);
    }
    const Rows p(weights);
    for (int64_t column = 0, at = row * value_size_; column < value_size_; ++column, ++at) {
      const int64_t v_row = key_head * value_size_ + column;
      Sum sum = p.dot(0, v_, v_row, first, end);
      // A backend may multiply hidden rows of v by 0, which passes their NaN on.
      if (!call_.is_reference() && end - first < keys_) sum.value = p.dot(0, v_, v_row).value;
      result[at] = softmax.share(call_.stray(sum.value, sum.allowance(roundoff), ~at));
    }
  }

  const Call& call_;
  int64_t heads_;
  int64_t queries_;
  int64_t key_heads_;
  int64_t keys_;
  int64_t value_size_;
  Real scale_;
  std::string recipe_;
  const Value* sinks_;
  const Value* lengths_;
  Rows q_;
  Rows k_;
  Rows v_;
};

[[maybe_unused]] const bool kHasProducts = register_rules(
    {{"kc.gemm", gemm}, {"kc.attention", [](const Call& call) { return Values{Attention(call).evaluate()}; }}});

}  // namespace
}  // namespace kernelc::check::plain
