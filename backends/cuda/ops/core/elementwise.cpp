// elementwise: one kernel for each formula.
#include "backends/cuda/host/patching.hpp"

namespace kernelc::cuda {
namespace {

class Elementwise : public OperationOf<backends::ElementwiseOp> {
 public:
  using OperationOf::OperationOf;

  Unit unit() const override {
    return cut_.unit("elementwise", "core/elementwise.cuh", "using Formula = Fused;",
                     formula_source("Fused", op().formula));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    ElementwiseArguments job{slots_.bind(launch)};
    backends::Axes axes(backends::shape_of(*launch.outputs[0]));
    axes.add(job.formula, slots_);
    axes.simplify();
    job.patching = cut_.patching(axes);
    queue.start(0, job.patching.count, job);
  }

 private:
  const backends::FormulaSlots slots_{op().formula};
  const Cut cut_ = Cut::of({&op().formula});
};

}  // namespace

std::unique_ptr<Operation> make_elementwise(const Target& target, const plugin::Op& op) {
  return std::make_unique<Elementwise>(target, op);
}

}  // namespace kernelc::cuda
