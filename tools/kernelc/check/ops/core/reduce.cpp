// kc.reduce and kc.dot.
#include "tools/kernelc/check/ops/core/reduced.hpp"
#include "tools/kernelc/check/sum_contract.hpp"

namespace kernelc::check::plain {
namespace {

// Without `axes`, as on a kc.dot, all are reduced.
class ReducedTerms {
 public:
  ReducedTerms(const SourceOp& op, const formats::Shape& shape) {
    auto axes = op.attribute("axes", SourceOp::Numbers{});
    for (Real& axis : axes) axis += axis < 0 ? static_cast<Real>(shape.size()) : 0;
    const bool keeps_dims = op.attribute("keep_dims", false);
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      const bool is_reduced = !op.attributes.contains("axes") || std::ranges::count(axes, axis) > 0;
      (is_reduced ? reduced_ : kept_).emplace_back(shape[axis], stride);
      if (is_reduced) count_ *= shape[axis];
      if (!is_reduced || keeps_dims) result_shape.insert(result_shape.begin(), is_reduced ? 1 : shape[axis]);
    }
  }

  template <class Add>
  void for_each(int64_t result, const Add& add) const {
    const int64_t first = place(result, kept_);
    for (int64_t term = 0; term < count_; ++term) add(first + place(term, reduced_));
  }

  formats::Shape result_shape;

 private:
  // Sizes and strides, the fastest first.
  using Axes = std::vector<std::pair<int64_t, int64_t>>;

  static int64_t place(int64_t number, const Axes& axes) {
    int64_t at = 0;
    for (const auto& [size, stride] : axes) {
      at += number % size * stride;
      number /= size;
    }
    return at;
  }

  Axes kept_;
  Axes reduced_;
  int64_t count_ = 1;
};

// A kc.dot is a sum with a second operand.
Values reduce(const Call& call) {
  const Value& x = call.inputs[0];
  const std::string kind = call.op.attribute<std::string>("kind", "sum");
  const ReducedTerms terms(call.op, x.shape());
  const Value result = call.result(terms.result_shape);
  call.workers.for_each(result.count(), [&](int64_t index) {
    Reduced reduced(kind, x.dtype(), result.dtype());
    terms.for_each(index,
                   [&](int64_t at) { reduced.add(x[at], call.inputs.size() == 2 ? call.inputs[1][at] : 1); });
    result[index] = reduced.result(call, index);
  });
  return {result};
}

Expected sum_contract(const SourceOp& op, const std::vector<Expected>& inputs, Workers& workers) {
  if (op.attribute<std::string>("kind", "sum") != "sum" || !op.results.at(0).ends_with("f64>")) return {};
  const auto x = inputs[0].nearest.elements<double>();
  const auto y = inputs.back().nearest.elements<double>();
  const ReducedTerms terms(op, inputs[0].nearest.shape);
  return promised_sums(
      op, op.accuracy() == "exact", inputs, terms.result_shape, workers, [&](int64_t result, ContractSum& entry) {
        terms.for_each(result, [&](int64_t at) { entry.add(x[at], inputs.size() == 2 ? y[at] : 1); });
      });
}

[[maybe_unused]] const bool kHasReductions = register_rules({{"kc.reduce", reduce}, {"kc.dot", reduce}}) &&
                                             register_reference("kc.reduce", sum_contract) &&
                                             register_reference("kc.dot", sum_contract);

}  // namespace
}  // namespace kernelc::check::plain
