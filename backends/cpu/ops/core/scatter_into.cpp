// The op `scatter_into`. Wherever it can, it folds each update straight into its element, in the updates' order.
#include <algorithm>

#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/core/unsigned_types.hpp"
#include "backends/cpu/ops/core/scatter_sums.hpp"

namespace kernelc::cpu {
namespace {

using numerics::ScatterFold;

template <ScatterFold Fold, class Value>
void fold_run(const numerics::SortOrder& order, Value* __restrict out, int64_t out_stride,
              const Value* __restrict updates, int64_t update_stride, int64_t count) {
  const auto fold = [&](Value& element, Value update) {
    element = numerics::fold_update<Fold>(order, element, update);
  };
  if (count == 1) return fold(*out, *updates);
  if (out_stride == 1 && update_stride == 1) {
    for (int64_t i = 0; i < count; ++i) fold(out[i], updates[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) fold(out[i * out_stride], updates[i * update_stride]);
  }
}

class ScatterInto : public OperationOf<backends::ScatterIntoOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const int64_t length = launch.indices.shape[op_.axis];
    return folds_in_place(length) ? 0 : scatter_sums_scratch(machine_, launch, length);
  }

  void run(const Launch& launch) const override {
    const ScatterTensors tensors = op_.bind(launch);
    if (tensors.length == 0 || tensors.rows.count == 0 || tensors.columns.count == 0) return;
    if (!folds_in_place(tensors.length)) return scatter_sums(machine_, launch, tensors);
    if (op_.sums_floats()) {
      if (element_bytes_ == sizeof(double)) return fold_in_place<ScatterFold::kAdd, double>(launch, tensors);
      return fold_in_place<ScatterFold::kAdd, float>(launch, tensors);
    }
    with_unsigned_of_size(element_bytes_, [&]<class Bits>(Bits) {
      if (op_.fold == ScatterFold::kSet) return fold_in_place<ScatterFold::kSet, Bits>(launch, tensors);
      if (op_.fold == ScatterFold::kAdd) return fold_in_place<ScatterFold::kAdd, Bits>(launch, tensors);
      fold_in_place<ScatterFold::kLast, Bits>(launch, tensors);
    });
  }

 private:
  bool folds_in_place(int64_t length) const {
    return !op_.sums_floats() || (element_bytes_ >= int{sizeof(float)} && length <= numerics::kScatterGroup);
  }

  // A task takes a row of indices and a run of columns. If those are too few for the threads, it also takes only a
  // band of the scattered axis, and passes over the other indices.
  template <ScatterFold Fold, class Value>
  void fold_in_place(const Launch& launch, const ScatterTensors& tensors) const {
    constexpr int64_t kLongestRun = 4096;
    // With shorter runs, passing over an index costs as much as its update.
    constexpr int64_t kLeastBandedRun = 16;
    const bool lies_across = ColumnRuns::are_separate(tensors) && tensors.columns.count >= kLeastBandedRun;
    const ColumnRuns runs(tensors, lies_across ? 1 : kLongestRun);
    const Team team(machine_, scatter_cycles(launch));
    const int64_t tasks = tensors.rows.count * runs.count();
    const bool is_banded = tensors.columns.count / runs.count() >= kLeastBandedRun;
    const int64_t bands = is_banded ? divide_up(team.size(), tasks) : 1;
    const auto limit = static_cast<int64_t>(tensors.limit);
    team.run(launch, tasks * bands, [&](int64_t task, char*) {
      const IndexRow row(launch, tensors, task / bands / runs.count());
      const ColumnRuns::Run run = runs.of(row, task / bands % runs.count());
      const int64_t low = task % bands * divide_up(limit, bands);
      const int64_t high = std::min(low + divide_up(limit, bands), limit);
      // Copies that the stores can't alias stay in registers.
      const numerics::SortOrder order = tensors.order;
      Value* const out = static_cast<Value*>(tensors.out) + run.out;
      const Value* const updates = static_cast<const Value*>(tensors.updates) + run.updates;
      const Steps out_steps{tensors.steps[ScatterTensors::kOut], runs.stride(ScatterTensors::kOut)};
      const Steps update_steps{tensors.steps[ScatterTensors::kUpdates], runs.stride(ScatterTensors::kUpdates)};
      for (int64_t place = 0, length = tensors.length; place < length; ++place) {
        const int64_t index = row[place];
        if (index < low || index >= high) continue;
        fold_run<Fold>(order, out + index * out_steps.row, out_steps.column, updates + place * update_steps.row,
                       update_steps.column, run.length);
      }
    });
  }

  const int element_bytes_ = backends::bytes_of(op_.types.out.element);
};

}  // namespace

std::unique_ptr<Operation> make_scatter_into(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<ScatterInto>(machine, op);
}

}  // namespace kernelc::cpu
