// kc.attention.
#include <sstream>

#include "tools/kernelc/check/ops/quantize/recipes.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

// A sequence's rows of q, or of k and v.
struct Run {
  int64_t batch;
  int64_t first;
  int64_t count;
  int64_t real;
};

class Attention {
 public:
  explicit Attention(const Call& call) : call_(call) {}

  Value evaluate() const {
    const Value result = call_.result({call_.inputs[0].shape()[0], heads_, queries_, value_size_});
    for (int64_t sequence = 0; sequence < sequences_; ++sequence) {
      const Run queries = queries_of(sequence, is_causal_);
      call_.workers.for_each(heads_ * queries.real,
                             [&](int64_t at) { attend(sequence, at / queries.real, at % queries.real, result); });
    }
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

  static Run run_of(int64_t sequence, const Value* offsets, const Value* lengths, int64_t rows) {
    const auto entry = [&](const Value& list, int64_t at) { return static_cast<int64_t>(list[at]); };
    const int64_t first = offsets == nullptr ? 0 : entry(*offsets, sequence);
    const int64_t count = offsets == nullptr ? rows : entry(*offsets, sequence + 1) - first;
    return {offsets == nullptr ? sequence : 0, first, count,
            lengths == nullptr ? count : entry(*lengths, sequence)};
  }

  Run keys_of(int64_t sequence) const { return run_of(sequence, key_offsets_, lengths_, keys_); }

  // With `within_keys`, no more are real than its length.
  Run queries_of(int64_t sequence, bool within_keys) const {
    Run run = run_of(sequence, query_offsets_, query_lengths_, queries_);
    if (within_keys && lengths_ != nullptr) run.real = std::min(run.real, keys_of(sequence).real);
    return run;
  }

  // k or v as [sequences, heads, keys, size]. A page that doesn't exist gives zeros.
  Value unpaged(const Value& pages) const {
    const Shape& shape = pages.shape();
    const int64_t page = shape[2] * shape[3];
    const int64_t listed = page_table_->shape()[1];
    Value result(pages.dtype(), {sequences_, key_heads_, keys_, shape[3]});
    for (int64_t at = 0; at < sequences_ * key_heads_ * listed; ++at) {
      const auto number = static_cast<int64_t>((*page_table_)[at / listed / key_heads_ * listed + at % listed]);
      if (number < 0 || number >= shape[0]) continue;
      std::copy_n(&pages[(number * key_heads_ + at / listed % key_heads_) * page], page, &result[at * page]);
    }
    return result;
  }

  // q, k or v. Padding becomes zeros where it would share a scale.
  Value operand(size_t input) const {
    if (input > 0 && page_table_ != nullptr) return unpaged(call_.inputs[input]);
    if (recipe_ == "none") return call_.inputs[input];
    const Value result = call_.inputs[input].copy();
    const Shape& shape = result.shape();
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t real = (input == 0 ? queries_of(head / shape[1], is_causal_) : keys_of(head / shape[1])).real;
      std::fill(&result[(head * shape[2] + real) * shape[3]], &result[(head + 1) * shape[2] * shape[3]], 0);
    }
    return result;
  }

  // What is added to the score at that place, which is minus infinity for a hidden key.
  Real bias_at(const std::array<int64_t, 4>& place) const {
    if (bias_ == nullptr) return 0;
    const Shape& shape = bias_->shape();
    int64_t at = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      at = at * shape[axis] + (shape[axis] == 1 ? 0 : place[4 - shape.size() + axis]);
    if (is_float(bias_->dtype())) return (*bias_)[at];
    return (*bias_)[at] != 0 ? 0 : -INFINITY;
  }

  Real score_of(const Sum& product, Real bias, int64_t at) const {
    Real score = call_.stray(scale_ * product.value, score_allowance(product, scale_, roundoff_), at);
    if (softcap_ != 0) {
      score = softcap_ * std::tanh(score / softcap_);
      score = call_.stray(score, 4 * working_roundoff(Dtype::kF32) * std::abs(score), at);
    }
    // The sum is one of f32, in which a very low bias swallows the score. Padding masks count on that.
    return bias == 0 ? score : static_cast<float>(score + bias);
  }

  void attend(int64_t sequence, int64_t head, int64_t query, const Value& result) const {
    const Run queries = queries_of(sequence, true);
    const Run keys = keys_of(sequence);
    const int64_t row = (queries.batch * heads_ + head) * queries_ + queries.first + query;
    const int64_t key_head = keys.batch * key_heads_ + head / (heads_ / key_heads_);
    const int64_t own = aligns_first_ ? query : query + keys.real - queries.real;
    const int64_t end = is_causal_ ? std::clamp<int64_t>(own + 1, 0, keys.real) : keys.real;
    const int64_t first = window_ == 0 ? 0 : std::clamp<int64_t>(own + 1 - window_, 0, end);

    const Dtype operand_type = call_.inputs[0].dtype();
    Value weights(operand_type, {keys_});
    std::vector<std::pair<int64_t, int64_t>> shown;  // runs of keys
    for (int64_t key = keys.first + first; key < keys.first + end; ++key) {
      const Real bias = bias_at({queries.batch, head, queries.first + query, key});
      weights[key] =
          bias == -INFINITY ? bias : score_of(q_.dot(row, k_, key_head * keys_ + key), bias, row * keys_ + key);
      if (bias == -INFINITY) continue;
      if (shown.empty() || shown.back().second != key) shown.emplace_back(key, key);
      ++shown.back().second;
    }
    const Softmax softmax({&weights[keys.first + first], &weights[keys.first + end]},
                          sinks_ == nullptr ? -INFINITY : (*sinks_)[head]);
    if (!call_.is_reference()) {
      weights =
          recipe_ == "none" ? weights.rounded_to(operand_type) : as_quantized(weights, "tensor", Dtype::kE4M3);
    }
    const Rows p(weights);
    for (int64_t column = 0, at = row * value_size_; column < value_size_; ++column, ++at) {
      Sum sum;
      for (const auto& [from, to] : shown) {
        const Sum part = p.dot(0, v_, key_head * value_size_ + column, from, to);
        sum = {sum.value + part.value, sum.magnitude + part.magnitude, sum.terms + part.terms};
      }
      result[at] = softmax.share(call_.stray(sum.value, sum.allowance(roundoff_), ~at));
    }
  }

  const Call& call_;
  const Value* sinks_ = optional_input("sinks");
  const Value* lengths_ = optional_input("lengths");
  const Value* query_lengths_ = optional_input("query_lengths");
  const Value* query_offsets_ = optional_input("query_offsets");
  const Value* key_offsets_ = optional_input("key_offsets");
  const Value* page_table_ = optional_input("page_table");
  const Value* bias_ = optional_input("bias");

  int64_t sequences_ = query_offsets_ == nullptr ? call_.inputs[0].shape()[0] : query_offsets_->count() - 1;
  int64_t heads_ = call_.inputs[0].shape()[1];
  int64_t queries_ = call_.inputs[0].shape()[2];
  int64_t key_heads_ = call_.inputs[1].shape()[1];
  int64_t keys_ = call_.inputs[1].shape()[2] * (page_table_ == nullptr ? 1 : page_table_->shape()[1]);
  int64_t value_size_ = call_.inputs[2].shape()[3];

  Real scale_ = call_.op.attribute("scale", 1 / std::sqrt(static_cast<double>(call_.inputs[0].shape()[3])));
  Real softcap_ = call_.op.attribute("softcap", 0.0);
  int64_t window_ = static_cast<int64_t>(call_.op.attribute("window", 0.0));
  bool is_causal_ = call_.op.attribute("causal", 0.0) != 0;
  bool aligns_first_ = call_.op.attribute<std::string>("align", "last") == "first";
  std::string recipe_ = call_.recipe();
  Real roundoff_ = recipe_ == "none" ? working_roundoff(call_.inputs[0].dtype()) : kFp8SumRoundoff;

  Rows q_{as_quantized(operand(0), recipe_, Dtype::kE4M3)};
  Rows k_{as_quantized(operand(1), recipe_, Dtype::kE4M3)};
  Rows v_{as_quantized(last_axes_swapped(operand(2)), recipe_, Dtype::kE4M3)};
};

[[maybe_unused]] const bool kHasAttention =
    register_rules({{"kc.attention", [](const Call& call) { return Values{Attention(call).evaluate()}; }}});

}  // namespace
}  // namespace kernelc::check::plain
