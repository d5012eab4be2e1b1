// sparse.attention_grad: a pass by rows for the gradient of q, and one by columns for those of k and v.
#include "backends/common/ops/sparse/attention/attention.hpp"
#include "backends/cuda/ops/sparse/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

enum Helper { kMerge = kAfterAccesses, kDeltas };

class Gradient : public OperationOf<backends::SparseAttentionGradOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit("sparse_gradient", "sparse/attention/gradient.cuh",
                          kernels_of("sparse::attention_grad", {"sparse::merge_hubs", "sparse::find_deltas"}),
                          types_source(op().element, op().element, "  static constexpr bool kSoftmax = false;\n"));
  }

  size_t scratch_size(const Launch& launch) const override {
    return value_partials(launch).end() +
           size_product({all_rows(launch.lse), backends::bytes_of(launch.lse.element)});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const int64_t heads = launch.sizes.heads;
    const Features deltas{static_cast<char*>(launch.scratch) + value_partials(launch).end(), heads, 1, 0, 1};
    const Sharing sharing(
        launch.format,
        {&launch.q, &launch.k, &launch.v, &launch.out_grad, &launch.q_grad, &launch.k_grad, &launch.v_grad},
        std::max(launch.sizes.d, launch.sizes.dv));
    GradientArguments job{.work = sharing.work,
                          .own_score = features_of(launch.q),
                          .other_score = features_of(launch.k),
                          .own_value = features_of(launch.out_grad),
                          .other_value = features_of(launch.v),
                          .lse = features_of(launch.lse),
                          .deltas = deltas,
                          .bias = optional_features_of(launch.bias),
                          .bias_gradient = optional_features_of(launch.bias_grad),
                          .score_targets = score_partials(launch).targets(launch.q_grad),
                          .scale = op().scale};
    queue.start(kDeltas, divide_up(all_rows(launch.lse), kWarps),
                DeltaArguments{features_of(launch.out), job.own_value, deltas, pattern.rows, job.work.heads});
    queue.start(sharing.access, blocks_for(job.work, pattern.rows, pattern.entries), job);
    merge_hubs(queue, kMerge, pattern, {job.work, job.score_targets});

    job.work.by_columns = 1;
    std::swap(job.own_score, job.other_score);
    std::swap(job.own_value, job.other_value);
    job.bias_gradient = {};
    job.score_targets = score_partials(launch).targets(launch.k_grad);
    job.value_targets = value_partials(launch).targets(launch.v_grad);
    queue.start(sharing.access, blocks_for(job.work, pattern.columns, pattern.entries), job);
    merge_hubs(queue, kMerge, pattern, {job.work, job.score_targets});
    merge_hubs(queue, kMerge, pattern, {job.work, job.value_targets});
  }

 private:
  Partials score_partials(const Launch& launch) const { return {launch, op().element, launch.sizes.d}; }
  Partials value_partials(const Launch& launch) const {
    return {launch, op().element, launch.sizes.dv, score_partials(launch).end()};
  }
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_attention_grad(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Gradient>(target, op);
}

}  // namespace kernelc::cuda
