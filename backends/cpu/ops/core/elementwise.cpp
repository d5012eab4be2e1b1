// The op `elementwise`.
#include "backends/common/ops/core/elementwise.hpp"
#include "backends/cpu/core/patches.hpp"

namespace kernelc::cpu {
namespace {

class Elementwise : public OperationOf<backends::ElementwiseOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    ExprArguments arguments = expr_.bind(launch);
    Axes axes(op_.range(launch));
    axes.add(arguments, expr_.slots());
    axes.simplify();
    const Patches patches = Patches::fitting(axes);
    team(launch).run(launch, patches.tasks(), [&](int64_t task, char* scratch) {
      Evaluator evaluator(expr_, arguments, scratch);
      patches.each(task, [&](const Patch& patch) { evaluator.run(patch.first, patch.rows, patch.columns); });
    });
  }

 private:
  Team team(const Launch& launch) const {
    return team_for(machine_, op_.range(launch), expr_.cycles(), expr_.scratch_bytes());
  }

  const Interpreter expr_{machine_, op_.expr};
};

}  // namespace

std::unique_ptr<Operation> make_elementwise(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Elementwise>(machine, op);
}

}  // namespace kernelc::cpu
