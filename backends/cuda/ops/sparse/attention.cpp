// sparse.attention: one kernel for the three steps, and one that merges the pieces of hubs.
#include <fmt/format.h>

#include <bit>

#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

class SparseAttention : public OperationOf<backends::SparseAttentionOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::string members =
        fmt::format("  using Scores = ScoreExpr;\n  static constexpr bool kSoftmax = {};\n", op().softmax);
    return generated_unit("sparse_attention", "sparse/attention.cuh",
                          kernels_of("sparse::attention", {"sparse::merge_hubs"}),
                          expr_source("ScoreExpr", op().scores) + types_source(op().element, op().out, members));
  }

  size_t scratch_size(const kc_launch& launch) const override { return partials(launch).end(); }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const kc_operand* const* in = launch.inputs;
    const Pattern pattern(*in[kFormat]);
    const int64_t value_size = in[kV]->shape[2];
    const auto [access, work] = Sharing(launch, {in[kQ], in[kK], in[kV], launch.outputs[0]}, value_size);
    Work window_work = work;
    window_work.chunks = std::max<int32_t>(divide_up(value_size, kWindowFeatures), 1);
    window_work.lane_bits = std::countr_zero(unsigned{kWarpThreads});
    const SumTargets targets =
        partials(launch).targets(launch.outputs[0], op().has_lse ? launch.outputs[1] : nullptr);
    queue.start(access, blocks_for(work, pattern.rows, pattern.entries),
                AttentionArguments{work, window_work, features_of(in[kQ]), features_of(in[kK]), features_of(in[kV]),
                                   targets, op().scale, slots_.bind(launch)});
    merge_hubs(queue, kAfterAccesses, pattern, {work, targets, backends::is_16_bit(op().element) ? 1 : 0});
  }

 private:
  static Partials partials(const kc_launch& launch) { return {launch, launch.inputs[kV]->shape[2]}; }

  backends::ExprSlots slots_{op().scores};
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_attention(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::SparseAttention>(target, op);
}

}  // namespace kernelc::cuda
