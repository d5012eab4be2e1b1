// The op `residue.scale`: chooses the moduli, and each row's scale. A sample may then skip the residues.
#include <array>
#include <mutex>

#include "backends/common/ops/ozaki/residue.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"
#include "numerics/ozaki/host_sample.hpp"

namespace kernelc::cpu {
namespace {

using numerics::Demand;
using numerics::RowSummary;

class Scale : public OperationOf<backends::ResidueScaleOp> {
 public:
  using OperationOf::OperationOf;

  size_t opaque_size(size_t /*output*/, const kc_operand& operand) const override {
    return operand.rank == 0 ? sizeof(numerics::Choice) : Scales::bytes(operand);
  }

  void run(const Launch& reporting) const override {
    // Its four short passes would each report from 0 again.
    Launch launch = reporting;
    launch.progress = nullptr;
    const Demand a = demand_of(launch, launch.a_summary);
    const Demand b = demand_of(launch, launch.b_summary);
    numerics::Choice choice = numerics::choose(op_.scheme, a, b, terms_of(launch));
    write_scales(launch, launch.a_summary, launch.a_scales, choice.budget[0]);
    write_scales(launch, launch.b_summary, launch.b_scales, choice.budget[1]);
    if (op_.sampled && numerics::is_worth_sampling(choice, a, b) && is_wasted(launch, choice)) choice = {};
    *static_cast<numerics::Choice*>(launch.choice.data) = choice;
    if (launch.counters == nullptr) return;
    const auto raise = [&](kc_counter counter, uint64_t value) {
      launch.counters[counter] = greater(launch.counters[counter], value);
    };
    raise(KC_COUNTER_PRODUCTS, numerics::products_taken(op_.scheme, choice));
    raise(KC_COUNTER_MODULI, choice.count);
  }

 private:
  int64_t terms_of(const Launch& launch) const { return numerics::real_terms(op_.scheme, launch.sizes.k); }
  static int64_t rows_of(const kc_operand& summary) { return summary.shape[0] * summary.shape[1]; }

  // Calls visit(first row, summaries) for runs of one side's rows.
  template <class Visit>
  void for_each_run(const Launch& launch, const kc_operand& summary, const Visit& visit) const {
    constexpr int64_t kRows = 256;
    constexpr double kCyclesForARow = 150;
    const int64_t rows = rows_of(summary);
    const std::span all(static_cast<const RowSummary*>(summary.data), rows);
    Team(machine_, kCyclesForARow * static_cast<double>(rows))
        .run(launch, divide_up(rows, kRows), [&](int64_t task, char*) {
          visit(task * kRows, all.subspan(task * kRows, lesser(kRows, rows - task * kRows)));
        });
  }

  Demand demand_of(const Launch& launch, const kc_operand& summary) const {
    Demand total;
    std::mutex merging;
    for_each_run(launch, summary, [&](int64_t, std::span<const RowSummary> rows) {
      Demand part;
      for (const RowSummary& row : rows) part.add(op_.scheme, row, terms_of(launch));
      const std::scoped_lock lock(merging);
      total.merge(part);
    });
    return total;
  }

  bool is_wasted(const Launch& launch, const numerics::Choice& choice) const {
    // The fallback multiplies a block whole once a sixth or a twelfth of it is rejected, by the operands' strides.
    constexpr int32_t kCrowded = numerics::SampleCosts::kWholeTile / 12;
    constexpr double kCyclesForATerm = 150;
    const numerics::SampledProduct product = op_.sampled_product(launch);
    const int patches = product.patches();
    if (patches == 0) return false;
    const numerics::SampleCosts costs = op_.sample_costs(product, kCrowded);
    const std::array scales{Scales(launch.a_scales), Scales(launch.b_scales)};
    const auto scale_of = [&](int side, int64_t row) { return *scales.at(side).plain(0, row); };
    std::atomic<int> tile_times = 0;
    Team(machine_, kCyclesForATerm * static_cast<double>(patches * product.terms))
        .run(launch, patches, [&](int64_t patch, char*) {
          const float rejected =
              numerics::rejected_in_patch(op_.scheme, choice, product, static_cast<int>(patch), patches, scale_of);
          tile_times += costs.tile_time(static_cast<int>(rejected));
        });
    return costs.is_wasted(numerics::products_taken(op_.scheme, choice), tile_times, patches);
  }

  void write_scales(const Launch& launch, const kc_operand& summary, const kc_operand& out, int budget) const {
    const Scales scales(out);
    for_each_run(launch, summary, [&](int64_t index, std::span<const RowSummary> rows) {
      for (const RowSummary& row : rows) {
        scales.set(index++, numerics::scale_row(op_.scheme, row, budget, terms_of(launch)));
      }
    });
    for (int64_t i = 0; i < Scales::kPadding; ++i) scales.set(rows_of(summary) + i, {});
  }
};

}  // namespace

std::unique_ptr<Operation> make_residue_scale(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Scale>(machine, op);
}

}  // namespace kernelc::cpu
