// Routing, dispatching, grouped products and combining. The run has refused bad indices and offsets by now.
#include <numeric>

#include "numerics/experts/routing.hpp"
#include "numerics/narrow/block_scales.hpp"
#include "tools/kernelc/check/ops/quantize/recipes.hpp"
#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {
namespace {

constexpr Real kF32Roundoff = 0x1p-24L;

// The places of the scores, from the highest down. Ties go to the lower place, and a NaN comes first.
std::vector<int64_t> best_first(std::span<const Real> scores) {
  std::vector<int64_t> places(scores.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, std::greater(), [&](int64_t at) {
    return std::pair(std::isnan(scores[at]), std::isnan(scores[at]) ? 0 : scores[at]);
  });
  return places;
}

// The experts that a token may pick, best first.
std::vector<int64_t> candidates(const Call& call, const std::vector<Real>& scores) {
  const auto groups = static_cast<int64_t>(call.op.attribute("groups", 1.0));
  const int64_t size = std::ssize(scores) / groups;
  std::vector<Real> group_scores(groups);
  for (int64_t group = 0; group < groups; ++group) {
    const std::span own(scores.data() + group * size, size);
    const std::vector<int64_t> order = best_first(own);
    group_scores[group] =
        static_cast<float>(own[order[0]] + (call.inputs.size() > 1 && size > 1 ? own[order[1]] : 0));
  }
  std::vector<int64_t> winners = best_first(group_scores);
  winners.resize(static_cast<size_t>(call.op.attribute("top_groups", 1.0)));
  std::vector<int64_t> experts = best_first(scores);
  std::erase_if(experts, [&](int64_t expert) { return std::ranges::count(winners, expert / size) == 0; });
  return experts;
}

Values route(const Call& call) {
  const Value& logits = call.inputs[0];
  const int64_t experts = logits.shape()[1];
  const auto top_k = static_cast<int64_t>(call.op.attribute("top_k", 1.0));
  const bool is_sigmoid = call.op.attribute<std::string>("score", "softmax") == "sigmoid";
  const bool normalize = call.op.attribute("normalize", 1.0) != 0;
  const Values results{call.result({logits.shape()[0], top_k}), call.result({logits.shape()[0], top_k}, 1)};
  call.workers.for_each(logits.shape()[0], [&](int64_t token) {
    const auto plain = [&](int64_t expert) {
      const Real logit = logits[token * experts + expert];
      return is_sigmoid ? static_cast<float>(1 / (1 + std::exp(-logit))) : logit;
    };
    std::vector<Real> scores(experts);
    for (int64_t expert = 0; expert < experts; ++expert) {
      // Which sigmoids tie in f32 depends on how they are worked out, so the order is by the router's own
      // arithmetic.
      const Real logit = logits[token * experts + expert];
      const auto bias = static_cast<float>(call.inputs.size() > 1 ? call.inputs[1][expert] : 0);
      scores[expert] = is_sigmoid ? numerics::sigmoid(static_cast<float>(logit)) + bias : logit;
    }
    const std::vector<int64_t> picks = candidates(call, scores);
    std::vector<Real> shares(normalize || is_sigmoid ? top_k : experts);
    std::ranges::transform(std::span(picks).first(shares.size()), shares.begin(), plain);
    Real total = 1;
    if (!is_sigmoid) total = Softmax(shares).total;
    if (is_sigmoid && normalize)
      total = std::accumulate(shares.begin(), shares.end(), Real{call.op.attribute("eps", 0.0)});
    for (int64_t j = 0, at = token * top_k; j < top_k; ++j, ++at) {
      const Real weight = total == 0 ? 0 : call.op.attribute("scale", 1.0) * shares[j] / total;
      results[0][at] = call.stray(weight, 8 * kF32Roundoff * std::abs(weight), at);
      results[1][at] = static_cast<Real>(picks[j]);
    }
  });
  return results;
}

Values dispatch(const Call& call) {
  const Value& x = call.inputs[0];
  const Value& picks = call.inputs[1];
  const int64_t width = x.shape()[1];
  const auto experts = static_cast<int64_t>(call.op.attribute("num_experts", 1.0));
  const Values results{call.result({picks.count(), width}), call.result({experts + 1}, 1),
                       call.result(picks.shape(), 2)};
  std::vector<int64_t> order(picks.count());
  std::iota(order.begin(), order.end(), 0);
  const auto expert_of = [&](int64_t pick) { return picks[pick] < 0 ? experts : picks[pick]; };
  std::ranges::stable_sort(order, {}, expert_of);
  for (int64_t expert = 0; expert <= experts; ++expert)
    results[1][expert] = std::ranges::lower_bound(order, static_cast<Real>(expert), {}, expert_of) - order.begin();
  for (int64_t slot = 0; slot < picks.count(); ++slot) {
    std::copy_n(&x[order[slot] / picks.shape()[1] * width], width, &results[0][slot * width]);
    results[2][order[slot]] = picks[order[slot]] < 0 ? -1 : static_cast<Real>(slot);
  }
  return results;
}

Values grouped_gemm(const Call& call) {
  const Value& offsets = call.inputs[2];
  const std::span ends(&offsets[1], offsets.count() - 1);
  const std::string recipe = call.recipe();
  Value rows = call.inputs[0].copy();
  rows.dequantized = call.inputs[0].dequantized;
  std::fill(&rows[static_cast<int64_t>(ends.back()) * rows.shape()[1]], &rows[rows.count()], 0);
  const Value a = as_quantized(rows, recipe, Dtype::kE4M3);
  const Value b = as_quantized_weights(
      call.op.attribute("trans_b", 0.0) != 0 ? call.inputs[1] : last_axes_swapped(call.inputs[1]), recipe);
  const int64_t n = b.shape()[1];
  const Value result = call.result({a.shape()[0], n});
  const Rows a_rows(a);
  const Rows b_rows(b);
  const Real roundoff = a.dequantized && b.dequantized ? kFp8SumRoundoff : kF32Roundoff;
  call.workers.for_each(a.shape()[0], [&](int64_t row) {
    const int64_t group = std::ranges::upper_bound(ends, static_cast<Real>(row)) - ends.begin();
    for (int64_t column = 0, at = row * n; column < n; ++column, ++at) {
      Sum sum;
      if (group < std::ssize(ends)) {
        sum = a_rows.dot(row, b_rows, group * n + column);
        if (call.inputs.size() > 3) sum.add(call.inputs[3][group * n + column]);
      }
      result[at] = call.stray(sum.value, sum.allowance(roundoff), at);
    }
  });
  return {result};
}

Values combine(const Call& call) {
  const Value& rows = call.inputs[0];
  const Value& slots = call.inputs[1];
  const int64_t width = rows.shape()[1];
  const int64_t top_k = slots.shape()[1];
  const Value result = call.result({slots.shape()[0], width});
  call.workers.for_each(result.count(), [&](int64_t at) {
    Sum sum;
    for (int64_t pick = at / width * top_k; pick < (at / width + 1) * top_k; ++pick) {
      if (slots[pick] >= 0)
        sum.add(call.inputs[2][pick] * rows[static_cast<int64_t>(slots[pick]) * width + at % width]);
    }
    result[at] = call.stray(sum.value, sum.allowance(kF32Roundoff), at);
  });
  return {result};
}

[[maybe_unused]] const bool kHasExperts = register_rules(
    {{"kc.route", route}, {"kc.dispatch", dispatch}, {"kc.grouped_gemm", grouped_gemm}, {"kc.combine", combine}});

}  // namespace
}  // namespace kernelc::check::plain
