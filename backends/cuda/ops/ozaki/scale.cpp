// residue.scale: one kernel gathers what the rows demand, and a second chooses, scales and samples.
#include <algorithm>

#include "backends/cuda/ops/ozaki/scheme_tables.hpp"

namespace kernelc::cuda {
namespace {

class Scale : public SchemeOperation<backends::ResidueScaleOp> {
 public:
  using SchemeOperation::SchemeOperation;

  TranslationUnit unit() const override {
    return {"scale", "ozaki/scale.cuh", {{"gather_demands"}, {"scale_rows"}}};
  }

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return operand.rank == 0 ? sizeof(numerics::Choice)
                             : size_product({all_rows(operand), sizeof(numerics::RowScale)});
  }

  size_t scratch_size(const Launch& /*launch*/) const override {
    return sizeof(numerics::Demand) * kDemands + sizeof(uint32_t);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const auto side = [](const kc_operand& summary, const kc_operand& scales) {
      return ScaleArguments::Side{data_of<numerics::RowSummary>(summary), data_of<numerics::RowScale>(scales),
                                  all_rows(summary)};
    };
    ScaleArguments job{.tables = tables(queue),
                       .a = side(launch.a_summary, launch.a_scales),
                       .b = side(launch.b_summary, launch.b_scales),
                       .size_k = numerics::real_terms(scheme(), launch.sizes.k),
                       .demands = static_cast<numerics::Demand*>(launch.scratch),
                       .choice = data_of<numerics::Choice>(launch.choice),
                       .most_products = counter_of(launch, KC_COUNTER_PRODUCTS),
                       .most_moduli = counter_of(launch, KC_COUNTER_MODULI)};
    const int64_t blocks = divide_up(std::max({job.a.rows, job.b.rows, int64_t{1}}), kSideThreads);
    job.parts = std::min<int64_t>(blocks, kSideThreads);
    job.tally = reinterpret_cast<uint32_t*>(job.demands + kDemands);
    if (op().sampled) {
      job.sampled = op().sampled_product(launch);
      job.patches = job.sampled.patches();
      if (job.patches > 0)
        job.costs = op().sample_costs(job.sampled, RejectedTile::most_one_by_one(target().fast_fp64));
    }
    queue.start(0, job.parts, job);
    queue.start(1, std::max<int64_t>(blocks, job.patches), job);
  }

 private:
  static constexpr int kDemands = 2 * kSideThreads;
};

}  // namespace

std::unique_ptr<Operation> make_residue_scale(const Target& target, const plugin::Op& op) {
  return std::make_unique<Scale>(target, op);
}

}  // namespace kernelc::cuda
