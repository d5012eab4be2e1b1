// The op `elementwise`.
#include "backends/common/ops/core/row_ops.hpp"
#include "backends/cpu/core/patches.hpp"

namespace kernelc::cpu {
namespace {

class Elementwise : public StepOf<backends::ElementwiseOp> {
 public:
  using StepOf::StepOf;

  size_t scratch_size(const kc_launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const kc_launch& launch) const override {
    FormulaArguments arguments = formula_.bind(launch);
    Axes axes(backends::shape_of(*launch.outputs[0]));
    axes.add(arguments, formula_.slots());
    axes.simplify();
    const Patches patches = Patches::fitting(axes);
    team(launch).run(launch, patches.tasks(), [&](int64_t task, char* scratch) {
      Evaluator evaluator(formula_, arguments, scratch);
      patches.each(task, [&](const Patch& patch) { evaluator.run(patch.first, patch.rows, patch.columns); });
    });
  }

 private:
  Team team(const kc_launch& launch) const {
    return team_for(machine_, launch, formula_.cycles(), formula_.scratch_bytes());
  }

  const Interpreter formula_{machine_, op_.formula};
};

}  // namespace

std::unique_ptr<Step> make_elementwise(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Elementwise>(machine, op);
}

}  // namespace kernelc::cpu
