#include "ir/ops/attention/cost.hpp"

#include <utility>
#include "ir/cost/amounts.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

// An estimate of the scalar instructions that the online softmax spends on one score.
constexpr double kSoftmaxPerScore = 10;

// The mean number of keys that a query sees.
Expression keys_seen(const LaunchView& launch) {
  const Expression& queries = launch.input(0)[2];
  const Expression& keys = launch.input(2)[2];
  if (launch.integer("causal") == 0) return as_real(keys);
  Expression seen = as_real(keys) - as_real(min(queries, keys)) / constant(2);
  const int64_t window = launch.integer("window");
  return window == 0 ? seen : min(std::move(seen), constant(static_cast<double>(window)));
}

LaunchCost attention_cost(const LaunchView& launch) {
  const Shape& q = launch.input(0);
  const Shape& v = launch.input(2);
  const Expression per_score =
      launch.multiply_add_seconds(as_real(q[3] + v[3])) + constant(kSoftmaxPerScore) / plan::spec("scalar");
  return {per_element(1, {q[0], q[1], q[2]}) * keys_seen(launch) * per_score, launch.bytes()};
}

std::vector<size_t> q_k_and_v(const plan::Op& /*op*/) { return {0, 1, 2}; }

}  // namespace

const PlanOp kAttention("attention", attention_cost, {.aligned_inputs = q_k_and_v});

}  // namespace kernelc::ir
