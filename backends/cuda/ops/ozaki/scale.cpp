// residue.scale: one kernel gathers what the rows demand, and a second chooses and scales.
#include <algorithm>

#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Scale : public SchemeOperation {
 public:
  using SchemeOperation::SchemeOperation;

  TranslationUnit unit() const override {
    return {"scale", "ozaki/scale.cuh", {{"gather_demands"}, {"scale_rows"}}};
  }

  size_t opaque_size(size_t output, const kc_operand& operand) const override {
    return output == 0 ? sizeof(numerics::Choice) : size_product({all_rows(operand), sizeof(numerics::RowScale)});
  }

  size_t scratch_size(const kc_launch& /*launch*/) const override {
    return sizeof(numerics::Demand) * 2 * kSideThreads;
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    const auto side = [&](int which) {
      return ScaleArguments::Side{data_of<numerics::RowSummary>(launch.inputs[which]),
                                  data_of<numerics::RowScale>(launch.outputs[1 + which]),
                                  all_rows(*launch.inputs[which])};
    };
    ScaleArguments job{.tables = tables(queue),
                       .a = side(0),
                       .b = side(1),
                       .size_k = launch.inputs[0]->shape[2],
                       .demands = static_cast<numerics::Demand*>(launch.scratch),
                       .choice = data_of<numerics::Choice>(launch.outputs[0]),
                       .most_products = counter_of(launch, KC_COUNTER_PRODUCTS),
                       .most_moduli = counter_of(launch, KC_COUNTER_MODULI)};
    const int64_t blocks = divide_up(std::max({job.a.rows, job.b.rows, int64_t{1}}), kSideThreads);
    job.parts = std::min<int64_t>(blocks, kSideThreads);
    queue.start(0, job.parts, job);
    queue.start(1, blocks, job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_scale(const Target& target, const backends::Fp64Op& op) {
  return std::make_unique<Scale>(target, op);
}

}  // namespace kernelc::cuda
