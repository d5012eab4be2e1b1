// sparse.attention: one kernel for the three steps, and one that merges the pieces of hubs. Where the pattern may
// have dense tiles, a kernel for those comes first.
#include <fmt/format.h>

#include <bit>
#include <numbers>

#include "backends/common/ops/sparse/attention/attention.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/ops/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/attention/arguments.hpp"
#include "backends/cuda/ops/sparse/operands.hpp"

namespace kernelc::cuda::sparse {
namespace {

// The shapes for which the kernel on dense tiles is compiled, the smallest first. It has no lift for scores without
// a softmax, no second product for a wide result, and no entries' places, by which the scores' tensors are read.
std::vector<AttentionShape> dense_shapes(const backends::SparseAttentionOp& op, const backends::ExprSlots& slots) {
  std::vector<AttentionShape> shapes;
  if (!op.softmax || !backends::is_16_bit(op.element) || !backends::is_16_bit(op.types.out.element) ||
      !slots.tensors().empty() || std::max(op.head_size, op.value_size) > kWindowFeatures) {
    return shapes;
  }
  for (const int size : {kWindowFeatures / 2, kWindowFeatures}) {
    const AttentionShape shape{op.element == KC_ELEMENT_F16 ? AttentionInputs::kF16 : AttentionInputs::kBf16,
                               op.head_size == 0 ? size : static_cast<int>(round_up(op.head_size, 32)),
                               op.value_size == 0 ? size : static_cast<int>(round_up(op.value_size, 64)),
                               kDenseRows};
    if (shapes.empty() || shapes.back() != shape) shapes.push_back(shape);
  }
  return shapes;
}

class SparseAttention : public OperationOf<backends::SparseAttentionOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const std::vector<backends::Instruction>& work = op().scores.instructions;
    const std::string members = fmt::format(
        "  using Scores = ScoreExpr;\n  static constexpr bool kSoftmax = {};\n"
        "  static constexpr bool kPlainScores = {};\n",
        op().softmax, work.size() == 2 && work[0].opcode == backends::Opcode::kIn);
    std::vector<Kernel> kernels = kernels_of("sparse::attention", {"sparse::merge_hubs"});
    for (const AttentionShape& shape : shapes_) {
      kernels.emplace_back("sparse::attention_tiles", fmt::format("VectorLoads, {}, {}", shape.head, shape.values),
                           kThreads, shape.shared_bytes());
    }
    return generated_unit(
        "sparse_attention", shapes_.empty() ? "sparse/attention/attention.cuh" : "sparse/attention/dense_tiles.cuh",
        std::move(kernels),
        expr_source("ScoreExpr", op().scores) + types_source(op().element, op().types.out.element, members));
  }

  size_t scratch_size(const Launch& launch) const override {
    const Pattern pattern(launch.format);
    const int64_t marked = !shapes_.empty() && pattern.may_have_dense_tiles() ? pattern.tile_rows() : 0;
    return partials(launch).end() + size_product({marked, kDenseWindows, launch.sizes.heads});
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Pattern pattern(launch.format);
    const int64_t value_size = launch.sizes.dv;
    const auto [access, work] = Sharing(launch.format, {&launch.q, &launch.k, &launch.v, &launch.out}, value_size);
    Work window_work = work;
    window_work.chunks = std::max<int32_t>(divide_up(value_size, kWindowFeatures), 1);
    window_work.lane_bits = std::countr_zero(unsigned{kWarpThreads});
    const SumTargets targets = partials(launch).targets(launch.out, launch.lse);
    AttentionArguments job{
        work,    window_work, features_of(launch.q), features_of(launch.k), features_of(launch.v),
        targets, op().scale,  slots_.bind(launch)};
    const int64_t blocks = blocks_for(work, pattern.rows, pattern.entries);
    const auto shape = std::ranges::find_if(shapes_, [&](const AttentionShape& each) {
      return launch.sizes.d <= each.head && value_size <= each.values;
    });
    if (shape != shapes_.end() && access == kVectorLoads && value_size > 0 && pattern.may_have_dense_tiles()) {
      job.finished = {static_cast<uint8_t*>(launch.scratch) + partials(launch).end(), work.heads};
      job.columns = static_cast<int32_t>(pattern.columns);
      job.plain_scale = static_cast<float>(op().scale * std::numbers::log2e);
      queue.start_whole(kFirstTileKernel + (shape - shapes_.begin()), pattern.tile_rows() * work.heads, job);
      // Few windows may be left, and a block for each of the others would take time to start.
      queue.start_persistent(access, blocks, job);
    } else {
      queue.start(access, blocks, job);
    }
    merge_hubs(queue, kAfterAccesses, pattern,
               {work, targets, backends::is_16_bit(op().element) ? 1 : 0, job.finished});
  }

 private:
  static constexpr size_t kFirstTileKernel = kAfterAccesses + 1;

  Partials partials(const Launch& launch) const { return {launch, op().element, launch.sizes.dv}; }

  backends::ExprSlots slots_{op().scores};
  std::vector<AttentionShape> shapes_ = dense_shapes(op(), slots_);
};

}  // namespace
}  // namespace kernelc::cuda::sparse

namespace kernelc::cuda {

std::unique_ptr<Operation> make_sparse_attention(const Target& target, const plugin::Op& op) {
  return std::make_unique<sparse::SparseAttention>(target, op);
}

}  // namespace kernelc::cuda
