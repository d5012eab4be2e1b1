// sparse.attention: one kernel for the three steps, and one that merges the pieces of hubs.
#include <fmt/format.h>

#include <bit>

#include "backends/common/ops/sparse/attention/attention.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/sparse/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

class SparseAttention : public OperationOf<backends::SparseAttentionOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::string members =
        fmt::format("  using Scores = ScoreExpr;\n  static constexpr bool kSoftmax = {};\n", op().softmax);
    return generated_unit(
        "sparse_attention", "sparse/attention/attention.cuh",
        kernels_of("sparse::attention", {"sparse::merge_hubs"}),
        expr_source("ScoreExpr", op().scores) + types_source(op().element, op().types.out.element, members));
  }

  size_t scratch_size(const Launch& launch) const override { return partials(launch).end(); }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const int64_t value_size = launch.sizes.dv;
    const auto [access, work] = Sharing(launch.format, {&launch.q, &launch.k, &launch.v, &launch.out}, value_size);
    Work window_work = work;
    window_work.chunks = std::max<int32_t>(divide_up(value_size, kWindowFeatures), 1);
    window_work.lane_bits = std::countr_zero(unsigned{kWarpThreads});
    const SumTargets targets = partials(launch).targets(launch.out, launch.lse);
    queue.start(access, blocks_for(work, pattern.rows, pattern.entries),
                AttentionArguments{work, window_work, features_of(launch.q), features_of(launch.k),
                                   features_of(launch.v), targets, op().scale, slots_.bind(launch)});
    merge_hubs(queue, kAfterAccesses, pattern, {work, targets, backends::is_16_bit(op().element) ? 1 : 0});
  }

 private:
  Partials partials(const Launch& launch) const { return {launch, op().element, launch.sizes.dv}; }

  backends::ExprSlots slots_{op().scores};
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_attention(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::SparseAttention>(target, op);
}

}  // namespace kernelc::cuda
