// kc.attention.
#include <sstream>

#include "tools/kernelc/check/ops/quantize/recipes.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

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
        recipe_(call.recipe()),
        is_causal_(call.op.attribute("causal", 0.0) != 0),
        sinks_(optional_input("sinks")),
        lengths_(optional_input("lengths")),
        query_lengths_(optional_input("query_lengths")),
        q_(as_quantized(without_padding(0), recipe_, Dtype::kE4M3)),
        k_(as_quantized(without_padding(1), recipe_, Dtype::kE4M3)),
        v_(as_quantized(last_axes_swapped(without_padding(2)), recipe_, Dtype::kE4M3)) {}

  Value evaluate() const {
    const Value result = call_.result({call_.inputs[0].shape()[0], heads_, queries_, value_size_});
    call_.workers.for_each(count_of(std::span(result.shape()).first(3)), [&](int64_t row) { attend(row, result); });
    return result;
  }

 private:
  const Value* optional_input(const std::string& name) const {
    std::istringstream names(call_.op.attribute<std::string>("with", ""));
    size_t input = 3;
    for (std::string each; names >> each; ++input) {
      if (each == name) return &call_.inputs.at(input);
    }
    return nullptr;
  }

  int64_t length(int64_t sequence) const {
    return lengths_ == nullptr ? keys_ : static_cast<int64_t>((*lengths_)[sequence]);
  }

  // With `within_keys`, no more than its length.
  int64_t query_length(int64_t sequence, bool within_keys) const {
    const int64_t given = query_lengths_ == nullptr ? queries_ : static_cast<int64_t>((*query_lengths_)[sequence]);
    return within_keys && lengths_ != nullptr ? std::min(given, length(sequence)) : given;
  }

  // q, k or v, with zeros for padding.
  Value without_padding(size_t input) const {
    const Value result = call_.inputs[input].copy();
    const Shape& shape = result.shape();
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t real = input == 0 ? query_length(head / shape[1], is_causal_) : length(head / shape[1]);
      std::fill(&result[(head * shape[2] + real) * shape[3]], &result[(head + 1) * shape[2] * shape[3]], 0);
    }
    return result;
  }

  void attend(int64_t row, const Value& result) const {
    const int64_t sequence = row / queries_ / heads_;
    const int64_t head = row / queries_ % heads_;
    const int64_t key_head = sequence * key_heads_ + head / (heads_ / key_heads_);
    const int64_t own = row % queries_ + length(sequence) - query_length(sequence, true);
    const bool is_padding = row % queries_ >= query_length(sequence, is_causal_);
    const auto window = static_cast<int64_t>(call_.op.attribute("window", 0.0));
    const int64_t end = is_padding ? 0 : is_causal_ ? std::max<int64_t>(own + 1, 0) : length(sequence);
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
      const Sum sum = p.dot(0, v_, v_row, first, end);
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
  bool is_causal_;
  const Value* sinks_;
  const Value* lengths_;
  const Value* query_lengths_;
  Rows q_;
  Rows k_;
  Rows v_;
};

[[maybe_unused]] const bool kHasAttention =
    register_rules({{"kc.attention", [](const Call& call) { return Values{Attention(call).evaluate()}; }}});

}  // namespace
}  // namespace kernelc::check::plain
