// The op `residue.scale`: chooses the moduli, and each row's scale.
#include <mutex>

#include "backends/cpu/ops/ozaki/fp64_step.hpp"
#include "backends/cpu/ops/ozaki/layout.hpp"

namespace kernelc::cpu {
namespace {

using numerics::Demand;
using numerics::RowSummary;

class Scale : public Fp64Operation {
 public:
  using Fp64Operation::Fp64Operation;

  size_t opaque_size(size_t output, const kc_operand& operand) const override {
    return output == 0 ? sizeof(numerics::Choice) : Scales::bytes(operand);
  }

  void run(const kc_launch& reporting) const override {
    // Its four short passes would each report from 0 again.
    kc_launch launch = reporting;
    launch.progress = nullptr;
    const numerics::Choice choice =
        numerics::choose(op_.scheme, demand_of(launch, 0), demand_of(launch, 1), terms_of(launch));
    *static_cast<numerics::Choice*>(launch.outputs[0]->data) = choice;
    for (int side = 0; side < 2; ++side) write_scales(launch, side, choice.budget[side]);
    if (launch.counters == nullptr) return;
    const auto raise = [&](kc_counter counter, uint64_t value) {
      launch.counters[counter] = greater(launch.counters[counter], value);
    };
    raise(KC_COUNTER_PRODUCTS, numerics::products_taken(op_.scheme, choice));
    raise(KC_COUNTER_MODULI, choice.count);
  }

 private:
  static int64_t terms_of(const kc_launch& launch) { return launch.inputs[0]->shape[2]; }
  static int64_t rows_of(const kc_operand& summary) { return summary.shape[0] * summary.shape[1]; }

  // Calls visit(first row, summaries) for runs of one side's rows.
  template <class Visit>
  void for_each_run(const kc_launch& launch, int side, const Visit& visit) const {
    constexpr int64_t kRows = 256;
    constexpr double kCyclesForARow = 150;
    const int64_t rows = rows_of(*launch.inputs[side]);
    const std::span all(static_cast<const RowSummary*>(launch.inputs[side]->data), rows);
    Team(machine_, kCyclesForARow * static_cast<double>(rows))
        .run(launch, divide_up(rows, kRows), [&](int64_t task, char*) {
          visit(task * kRows, all.subspan(task * kRows, lesser(kRows, rows - task * kRows)));
        });
  }

  Demand demand_of(const kc_launch& launch, int side) const {
    Demand total;
    std::mutex merging;
    for_each_run(launch, side, [&](int64_t, std::span<const RowSummary> rows) {
      Demand part;
      for (const RowSummary& row : rows) part.add(op_.scheme, row, terms_of(launch));
      const std::scoped_lock lock(merging);
      total.merge(part);
    });
    return total;
  }

  void write_scales(const kc_launch& launch, int side, int budget) const {
    const Scales scales(*launch.outputs[1 + side]);
    for_each_run(launch, side, [&](int64_t index, std::span<const RowSummary> rows) {
      for (const RowSummary& row : rows) {
        scales.set(index++, numerics::scale_row(op_.scheme, row, budget, terms_of(launch)));
      }
    });
    for (int64_t i = 0; i < Scales::kPadding; ++i) scales.set(rows_of(*launch.inputs[side]) + i, {});
  }
};

}  // namespace

std::unique_ptr<Operation> make_scale(const Machine& machine, const backends::Fp64Op& op) {
  return std::make_unique<Scale>(machine, op);
}

}  // namespace kernelc::cpu
