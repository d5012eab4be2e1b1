// sparse.attention_grad: a pass by rows for the gradient of q, and one by columns for those of k and v.
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

enum Output { kQGradient, kKGradient, kVGradient, kBiasGradient };
enum Helper { kMerge = kAfterAccesses, kDeltas };

class Gradient : public OperationOf<backends::SparseAttentionGradOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit("sparse_gradient", "sparse/gradient.cuh",
                          kernels_of("sparse::attention_grad", {"sparse::merge_hubs", "sparse::find_deltas"}),
                          types_source(op().element, op().element, "  static constexpr bool kSoftmax = false;\n"));
  }

  size_t scratch_size(const kc_launch& launch) const override {
    const kc_operand& lse = *launch.inputs[kLse];
    return value_partials(launch).end() + size_product({all_rows(lse), backends::bytes_of(lse.element)});
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const kc_operand* const* in = launch.inputs;
    const kc_operand* const* out = launch.outputs;
    const Pattern pattern(*in[kFormat]);
    const int64_t heads = in[kLse]->shape[1];
    const Features deltas{static_cast<char*>(launch.scratch) + value_partials(launch).end(), heads, 1, 0, 1};
    const Sharing sharing(
        launch, {in[kQ], in[kK], in[kV], in[kOutGradient], out[kQGradient], out[kKGradient], out[kVGradient]},
        std::max(in[kQ]->shape[2], in[kV]->shape[2]));
    GradientArguments job{.work = sharing.work,
                          .own_score = features_of(in[kQ]),
                          .other_score = features_of(in[kK]),
                          .own_value = features_of(in[kOutGradient]),
                          .other_value = features_of(in[kV]),
                          .lse = features_of(in[kLse]),
                          .deltas = deltas,
                          .bias = features_of(op().has_bias ? in[kBias] : nullptr),
                          .bias_gradient = features_of(op().has_bias ? out[kBiasGradient] : nullptr),
                          .score_targets = score_partials(launch).targets(out[kQGradient]),
                          .scale = op().scale};
    queue.start(kDeltas, divide_up(all_rows(*in[kLse]), kWarps),
                DeltaArguments{features_of(in[kOut]), job.own_value, deltas, pattern.rows, job.work.heads});
    queue.start(sharing.access, blocks_for(job.work, pattern.rows, pattern.entries), job);
    merge_hubs(queue, kMerge, pattern, {job.work, job.score_targets});

    job.work.by_columns = 1;
    std::swap(job.own_score, job.other_score);
    std::swap(job.own_value, job.other_value);
    job.bias_gradient = {};
    job.score_targets = score_partials(launch).targets(out[kKGradient]);
    job.value_targets = value_partials(launch).targets(out[kVGradient]);
    queue.start(sharing.access, blocks_for(job.work, pattern.columns, pattern.entries), job);
    merge_hubs(queue, kMerge, pattern, {job.work, job.score_targets});
    merge_hubs(queue, kMerge, pattern, {job.work, job.value_targets});
  }

 private:
  static Partials score_partials(const kc_launch& launch) { return {launch, launch.inputs[kK]->shape[2]}; }
  static Partials value_partials(const kc_launch& launch) {
    return {launch, launch.inputs[kV]->shape[2], score_partials(launch).end()};
  }
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_gradient(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::Gradient>(target, op);
}

}  // namespace kernelc::cuda
