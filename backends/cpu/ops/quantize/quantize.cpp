// The op `quantize`. Only a scale that depends on the whole tensor takes two passes.
#include "backends/common/ops/quantize/quantize.hpp"
#include "backends/cpu/fusion/scaled_writer.hpp"

namespace kernelc::cpu {
namespace {

void raise_to(std::atomic<float>& highest, float value) {
  for (float seen = highest; seen < value && !highest.compare_exchange_weak(seen, value);) {
  }
}

class Quantize : public OperationOf<backends::QuantizeOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const backends::ScaledOutput& how = op_.scaled_output;
    Job job{launch, prologue_.bind(launch), {machine_, how, launch.data, launch.scales}};
    Axes axes(launch.sizes.shape);
    job.quantizer.add_to(axes);
    axes.add(job.arguments, prologue_.slots());
    axes.simplify(how.blocked_axes());
    if (how.blocked_axes() == 0) return run_whole(job, Patches::fitting(axes));
    if (how.is_square()) return run_squares(job, {axes, numerics::kScaleBlock, numerics::kScaleBlock});
    pass(job, Patches::fitting(axes), true,
         [&](const Patch& patch, float* values) { job.quantizer.write_blocks(patch, {values, patch.columns}); });
  }

 private:
  static constexpr int64_t kValueBytes = Patches::kPlaces * sizeof(float);

  struct Job {
    const Launch& launch;
    ExprArguments arguments;
    ScaledWriter quantizer;
  };

  Team team(const Launch& launch) const {
    return team_for(machine_, launch.sizes.shape, prologue_.cycles() + 1, kValueBytes + prologue_.scratch_bytes());
  }

  // Calls visit(patch, values) with what the prologue yields.
  template <class Visit>
  void pass(const Job& job, const Patches& patches, bool is_last, const Visit& visit) const {
    team(job.launch).run(job.launch, patches.tasks(), [&](int64_t task, char* scratch) {
      Evaluator evaluator(prologue_, job.arguments, scratch + kValueBytes);
      patches.each(task, [&](const Patch& patch) {
        const Handed values{scratch, patch.columns};
        is_last ? evaluator.run(patch.first, patch.rows, patch.columns, {}, values)
                : evaluator.preview(patch.first, patch.rows, patch.columns, values);
        visit(patch, reinterpret_cast<float*>(scratch));
      });
    });
  }

  float largest_in(const Patch& patch, const float* values) const {
    return rows_.largest_finite(values, patch.rows * patch.columns);
  }

  void run_squares(const Job& job, const Patches& patches) const {
    pass(job, patches, true, [&](const Patch& patch, float* values) {
      const float multiplier = job.quantizer.write_scale(patch.first, largest_in(patch, values));
      job.quantizer.write_scaled(patch, {values, patch.columns}, multiplier);
    });
  }

  void run_whole(const Job& job, const Patches& patches) const {
    std::span<float> history;
    if (op_.has_history) {
      const kc_operand& state = *job.launch.history;
      history = {static_cast<float*>(state.data), static_cast<size_t>(state.shape[0])};
    }
    const float recalled = rows_.largest_finite(history.data(), std::ssize(history));
    std::atomic<float> largest = 0;
    std::atomic<int64_t> clipped = 0;
    if (recalled == 0)
      pass(job, patches, false,
           [&](const Patch& patch, float* values) { raise_to(largest, largest_in(patch, values)); });

    const float multiplier = job.quantizer.write_scale({}, recalled == 0 ? largest.load() : recalled);
    pass(job, patches, true, [&](const Patch& patch, float* values) {
      job.quantizer.write_scaled(patch, {values, patch.columns}, multiplier);
      if (recalled == 0) return;
      const float found = largest_in(patch, values);
      raise_to(largest, found);
      if (found > recalled) clipped += rows_.count_finite_above(values, patch.rows * patch.columns, recalled);
    });

    if (history.empty()) return;
    std::shift_right(history.begin(), history.end(), 1);
    history.front() = largest;
    if (job.launch.counters != nullptr) job.launch.counters[KC_COUNTER_CLIPPED] += clipped;
  }

  const RowKernels& rows_ = row_kernels(machine_);
  const Interpreter prologue_{machine_, op_.prologue};
};

}  // namespace

std::unique_ptr<Operation> make_quantize(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Quantize>(machine, op);
}

}  // namespace kernelc::cpu
