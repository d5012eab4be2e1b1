// The op `route`. A task is a token.
#include <algorithm>
#include <numeric>

#include "backends/common/ops/experts/dispatch.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/gemm_operand.hpp"

namespace kernelc::cpu {
namespace {

using namespace numerics;

class Route : public OperationOf<backends::RouteOp> {
 public:
  using OperationOf::OperationOf;

  void run(const Launch& launch) const override {
    const kc_operand& logits = launch.logits;
    const auto experts = static_cast<int>(logits.shape[1]);
    float bias[kMostExperts] = {};
    if (op_.router.has_bias) widen_row(product_kernels(machine_), *launch.bias, 0, 0, experts, bias);
    const double cycles = static_cast<double>(logits.shape[0]) * experts * (op_.router.top_k + 8);
    Team(machine_, cycles).run(launch, logits.shape[0], [&](int64_t token, char*) {
      float row[kMostExperts];
      uint32_t ranks[kMostExperts];
      widen_row(product_kernels(machine_), logits, token, 0, experts, row);
      for (int expert = 0; expert < experts; ++expert) ranks[expert] = op_.router.rank(row[expert], bias[expert]);
      if (op_.router.groups > 1) drop_losing_groups(ranks, experts / op_.router.groups);
      write_picks(launch, token, row, {ranks, static_cast<size_t>(experts)});
    });
  }

 private:
  void drop_losing_groups(uint32_t* ranks, int64_t size) const {
    const Router& router = op_.router;
    uint32_t group_ranks[kMostRouterGroups];
    for (int group = 0; group < router.groups; ++group) {
      BestTwo best;
      for (int64_t i = 0; i < size; ++i) best.add(ranks[group * size + i]);
      group_ranks[group] = router.group_rank(best);
    }
    for (int group = 0; group < router.groups; ++group) {
      if (router.group_loses(group_ranks, group)) std::fill_n(ranks + group * size, size, kOutOfTheRace);
    }
  }

  void write_picks(const Launch& launch, int64_t token, const float* logits, std::span<uint32_t> ranks) const {
    const Router& router = op_.router;
    const kc_operand& weights = launch.weights;
    const kc_operand& picks = launch.experts;
    float shares[kMostPicks];
    float first = 0;
    float total = 0;
    for (int j = 0; j < router.top_k; ++j) {
      const auto expert = static_cast<int32_t>(std::ranges::max_element(ranks) - ranks.begin());
      ranks[expert] = kOutOfTheRace;
      static_cast<int32_t*>(picks.data)[token * picks.strides[0] + j * picks.strides[1]] = expert;
      if (j == 0) first = logits[expert];
      total += shares[j] = router.share(logits[expert], first);
    }
    if (router.sums_all_experts()) {
      float sums[kPartialSums] = {};
      for (size_t expert = 0; expert < ranks.size(); ++expert)
        sums[expert % kPartialSums] += router.share(logits[expert], first);
      total = std::accumulate(std::begin(sums), std::end(sums), 0.0F);
    }
    for (int j = 0; j < router.top_k; ++j) {
      static_cast<float*>(weights.data)[token * weights.strides[0] + j * weights.strides[1]] =
          router.weight(shares[j], total);
    }
  }
};

}  // namespace

std::unique_ptr<Operation> make_route(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Route>(machine, op);
}

}  // namespace kernelc::cpu
