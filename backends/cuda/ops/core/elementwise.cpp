// elementwise: a general kernel for each fused expression, and for most an aligned one.
#include "backends/common/ops/core/elementwise.hpp"
#include "backends/cuda/host/patching.hpp"

namespace kernelc::cuda {
namespace {

class Elementwise : public OperationOf<backends::ElementwiseOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return tile_config_.unit({"elementwise"}, "core/elementwise.cuh", "using FusedExpr = Fused;",
                             expr_source("Fused", op().expr));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    ElementwiseArguments job{slots_.bind(launch)};
    backends::Axes axes(op().range(launch));
    axes.add(job.expr, slots_);
    axes.simplify();
    const bool is_aligned = tile_config_.aligned_check(axes).expr(job.expr, slots_).holds();
    job.patching = tile_config_.patching(axes, is_aligned);
    queue.start(is_aligned ? 1 : 0, job.patching.count, job);
  }

 private:
  const backends::ExprSlots slots_{op().expr};
  const TileConfig tile_config_ = TileConfig::of({&op().expr});
};

}  // namespace

std::unique_ptr<Operation> make_elementwise(const Target& target, const plugin::Op& op) {
  return std::make_unique<Elementwise>(target, op);
}

}  // namespace kernelc::cuda
