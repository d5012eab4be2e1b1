// The op `normalize`. A row stays in scratch between the prologue and the epilogue. One that is too long for that
// is measured part by part, and then read again. One whose squares leave the safe range is scaled and measured
// again.
#include <cmath>
#include <optional>

#include "backends/cpu/fusion/scaled_writer.hpp"
#include "numerics/functions/norm_scale.hpp"

namespace kernelc::cpu {
namespace {

// Pairwise, so that the error grows with the logarithm of the count.
template <class Term>
double sum_of(const double* run, int64_t count, const Term& term) {
  constexpr int64_t kLeaf = 32;
  if (count > kLeaf) return sum_of(run, count / 2, term) + sum_of(run + count / 2, count - count / 2, term);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(run[i]);
  return sum;
}

double softmax_weight(double score, double highest) {
  return std::exp(score - (highest == -INFINITY ? 0 : highest));
}

Moments measure(const RowKernels& kernels, NormKind kind, float* run, int64_t count) {
  return kernels.measure(kind, run, count);
}

Moments measure(const RowKernels& /*kernels*/, NormKind kind, double* run, int64_t count) {
  if (kind == NormKind::kSoftmax) {
    double highest = -INFINITY;
    for (int64_t i = 0; i < count; ++i) highest = greater(highest, run[i]);
    for (int64_t i = 0; i < count; ++i) run[i] = softmax_weight(run[i], highest);
    return {highest, sum_of(run, count, std::identity())};
  }
  const double mean = kind == NormKind::kRms ? 0 : sum_of(run, count, std::identity()) / static_cast<double>(count);
  return {mean, sum_of(run, count, [=](double x) { return (x - mean) * (x - mean); })};
}

void rescale(const RowKernels& kernels, float* run, int64_t count, double center, double factor) {
  kernels.rescale(run, count, static_cast<float>(center), static_cast<float>(factor));
}

void rescale(const RowKernels& /*kernels*/, double* run, int64_t count, double center, double factor) {
  for (int64_t i = 0; i < count; ++i) run[i] = (run[i] - center) * factor;
}

Moments merged(NormKind kind, const Moments& a, double a_count, const Moments& b, double b_count) {
  if (kind == NormKind::kSoftmax) {
    const double highest = greater(a.center, b.center);
    return {highest, a.spread * softmax_weight(a.center, highest) + b.spread * softmax_weight(b.center, highest)};
  }
  const double gap = b.center - a.center;
  const double share = b_count / (a_count + b_count);
  return {a.center + gap * share, a.spread + b.spread + gap * gap * a_count * share};
}

class Normalize : public OperationOf<backends::NormalizeOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    Job job{prologue_.bind(launch), epilogue_.bind(launch)};
    Axes axes(op_.range(launch));
    if (op_.scaled_output)
      job.scaled_writer.emplace(machine_, op_.scaled_output, *launch.data, *launch.scales).add_to(axes);
    axes.add(job.epilogue, epilogue_.slots());
    axes.add(job.prologue, prologue_.slots());
    axes.simplify(1);
    const int64_t length = greater<int64_t>(axes.columns(), 1);
    const Patches patches(axes, whole_units((axes.is_crossed() ? kHeld : kNear) / length, 1), length);
    team(launch).run(launch, patches.tasks(), [&](int64_t task, char* scratch) {
      char* rest = scratch + value_bytes(launch);
      Worker worker{
          job, {prologue_, job.prologue, rest}, {epilogue_, job.epilogue, rest + prologue_.scratch_bytes()}};
      patches.each(task, [&](const Patch& patch) {
        op_.working == KC_ELEMENT_F64 ? normalize(worker, patch, reinterpret_cast<double*>(scratch))
                                      : normalize(worker, patch, reinterpret_cast<float*>(scratch));
      });
    });
  }

 private:
  // How many values stay in the first cache, and in the second.
  static constexpr int64_t kNear = 2048;
  static constexpr int64_t kHeld = 32768;

  struct Job {
    ExprArguments prologue;
    ExprArguments epilogue;
    std::optional<ScaledWriter> scaled_writer;
  };

  struct Worker {
    const Job& job;
    Evaluator prologue;
    Evaluator epilogue;
  };

  int64_t value_bytes(const Launch& launch) const {
    int64_t held = 1;
    for (const int64_t size : op_.range(launch)) held = lesser(held * lesser(size, kHeld), kHeld);
    return round_up(held * backends::bytes_of(op_.working), 64);
  }

  Team team(const Launch& launch) const {
    return team_for(machine_, op_.range(launch), prologue_.cycles() + 1 + epilogue_.cycles(),
                    value_bytes(launch) + prologue_.scratch_bytes() + epilogue_.scratch_bytes());
  }

  template <class Real>
  void normalize(Worker& worker, const Patch& patch, Real* values) const {
    const int64_t length = patch.columns;
    if (length > kHeld) return normalize_long(worker, patch, values);
    worker.prologue.run(patch.first, patch.rows, length, {}, {values, length});
    for (Real* row = values; row < values + patch.rows * length; row += length) {
      Moments whole = measure(rows_, op_.kind, row, length);
      const Real scale = scale_for<Real>(whole, length);
      if (scale != 1) {
        rescale(rows_, row, length, 0, scale);
        whole = measure(rows_, op_.kind, row, length);
      }
      rescale(rows_, row, length, center_of(whole), factor_of(whole, length, scale));
    }
    finish(worker, patch, values);
  }

  template <class Real>
  void normalize_long(Worker& worker, const Patch& row, Real* values) const {
    const auto each_part = [&](const auto& visit) {
      for (Patch part = row; part.first.at[kColumnAxis] < row.columns; part.first.at[kColumnAxis] += kHeld) {
        part.columns = lesser(kHeld, row.columns - part.first.at[kColumnAxis]);
        visit(part, static_cast<double>(part.first.at[kColumnAxis]));
      }
    };
    Moments whole{};
    Real scale = 1;
    const auto measure_part = [&](const Patch& part, double earlier) {
      worker.prologue.preview(part.first, 1, part.columns, {values});
      if (scale != 1) rescale(rows_, values, part.columns, 0, scale);
      const Moments own = measure(rows_, op_.kind, values, part.columns);
      whole = earlier == 0 ? own : merged(op_.kind, whole, earlier, own, static_cast<double>(part.columns));
    };
    each_part(measure_part);
    scale = scale_for<Real>(whole, row.columns);
    if (scale != 1) each_part(measure_part);
    each_part([&](const Patch& part, double /*earlier*/) {
      worker.prologue.run(part.first, 1, part.columns, {}, {values});
      if (scale != 1) rescale(rows_, values, part.columns, 0, scale);
      // This brings a softmax's part from its own highest value to that of the row.
      const double weight =
          op_.kind == NormKind::kSoftmax
              ? softmax_weight(measure(rows_, op_.kind, values, part.columns).center, whole.center)
              : 1;
      rescale(rows_, values, part.columns, center_of(whole), factor_of(whole, row.columns, scale, weight));
      finish(worker, part, values);
    });
  }

  template <class Real>
  Real scale_for(const Moments& row, int64_t length) const {
    if (op_.kind == NormKind::kSoftmax) return 1;
    return numerics::NormScale<Real>::of(row.center, row.spread / static_cast<double>(length) + op_.eps);
  }

  // Measuring a softmax has taken the highest value off already.
  double center_of(const Moments& row) const { return op_.kind == NormKind::kSoftmax ? 0 : row.center; }

  template <class Real>
  double factor_of(const Moments& row, int64_t length, Real scale, double weight = 1) const {
    if (op_.kind == NormKind::kSoftmax) {
      if (row.spread == 0) return op_.nan_if_masked ? NAN : 0;
      return weight / row.spread;
    }
    return 1 / std::sqrt(row.spread / static_cast<double>(length) +
                         numerics::NormScale<Real>::scaled_eps(op_.eps, scale));
  }

  // Each row of floats that the epilogue yields lies over the start of the row that it is handed.
  template <class Real>
  void finish(Worker& worker, const Patch& patch, Real* values) const {
    const Handed yielded{values, patch.columns * (std::is_same_v<Real, double> ? 2 : 1)};
    worker.epilogue.run(patch.first, patch.rows, patch.columns, {values, patch.columns}, yielded);
    if (worker.job.scaled_writer) worker.job.scaled_writer->write_blocks(patch, yielded);
  }

  const RowKernels& rows_ = row_kernels(machine_);
  const Interpreter prologue_{machine_, op_.prologue, op_.working};
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_normalize(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Normalize>(machine, op);
}

}  // namespace kernelc::cpu
