#include "ir/ops/attention/cost.hpp"

#include <kernelc/elements.hpp>
#include <utility>

#include "ir/cost/amounts.hpp"
#include "ir/ops/attention/optional_operands.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

// An estimate of the scalar instructions that the online softmax spends on one score.
constexpr double kSoftmaxPerScore = 10;
constexpr double kBiasPerScore = 2;

// The shape of an optional operand, which the launch must have.
const Shape& named_input(const LaunchView& launch, std::string_view name) {
  size_t input = launch.text("scaling") != "none" ? 6 : launch.integer("fp8_cache") != 0 ? 5 : 3;
  for (const std::string_view earlier :
       llvm::make_range(kAttentionExtras.begin(), llvm::find(kAttentionExtras, name)))
    input += launch.integer(std::string(earlier));
  return launch.input(input);
}

// Lengths and offsets are on the device, so sequences are taken to be equally long, and to fill their pages.
struct Sequences {
  explicit Sequences(const LaunchView& launch)
      : count(as_real(launch.input(0)[0])),
        queries(as_real(launch.input(0)[2])),
        keys(as_real(launch.input(2)[2])) {
    if (launch.integer("query_offsets") != 0) {
      count = max(as_real(named_input(launch, "query_offsets")[0]) - constant(1), constant(1));
      queries = queries / count;
    }
    if (launch.integer("key_offsets") != 0) keys = keys / max(count, constant(1));
    if (launch.integer("page_table") != 0) keys = keys * as_real(named_input(launch, "page_table")[1]);
  }

  Expression count;
  Expression queries;  // of each
  Expression keys;
};

// The mean number of keys that a query sees.
Expression keys_seen(const LaunchView& launch, const Sequences& each) {
  if (launch.integer("causal") == 0) return each.keys;
  const Expression half = min(each.queries, each.keys) / constant(2);
  Expression seen = launch.text("align") == "first" ? half : each.keys - half;
  const int64_t window = launch.integer("window");
  return window == 0 ? seen : min(std::move(seen), constant(static_cast<double>(window)));
}

// Of a paged cache, only the pages that the table names are read.
Expression bytes_moved(const LaunchView& launch, const Sequences& each) {
  if (launch.integer("page_table") == 0) return launch.bytes();
  const Shape& k = launch.input(1);
  const Expression row_bytes =
      per_element(element_bytes(launch.op.inputs[1].element), {k[1], k[3] + launch.input(2)[3]});
  const Expression held = as_real(k[0]) * as_real(k[2]);
  return launch.bytes() - row_bytes * max(held - each.count * each.keys, constant(0));
}

LaunchCost attention_cost(const LaunchView& launch) {
  const Shape& q = launch.input(0);
  const Shape& v = launch.input(2);
  const Sequences sequences(launch);
  const Expression scores = per_element(1, {q[0], q[1], q[2]}) * keys_seen(launch, sequences);
  const double softmax = kSoftmaxPerScore + kBiasPerScore * static_cast<double>(launch.integer("bias"));
  const Expression per_score =
      launch.multiply_add_seconds(as_real(q[3] + v[3])) + constant(softmax) / plan::spec("scalar");
  LaunchCost cost{scores * per_score, bytes_moved(launch, sequences)};
  cost.arithmetic.add(launch.fused("scores"), scores);
  return cost;
}

std::vector<size_t> q_k_and_v(const plan::Op& /*op*/) { return {0, 1, 2}; }

}  // namespace

const PlanOp kAttention("attention", attention_cost, {.aligned_inputs = q_k_and_v});

}  // namespace kernelc::ir
