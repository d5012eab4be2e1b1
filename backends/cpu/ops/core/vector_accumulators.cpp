// The accumulators that stand on vector loops: sums, extremes and 2-norms of floats, and exact sums.
#include <cmath>
#include <span>

#include "backends/cpu/core/long_sum.hpp"
#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/ops/core/accumulator.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cpu {
namespace {

// The states lie as SolverKernels::fold_down has them.
template <class Real>
class VectorAccumulator final : public Accumulator {
 public:
  VectorAccumulator(const Machine& machine, ReduceKind kind) : kind_(kind), kernels_(solver_kernels(machine)) {}

  int64_t bytes_for(int64_t count) const override {
    return kReductionStateParts * round_up(count, 8) * int64_t{sizeof(double)};
  }

  void clear(States states) const override {
    std::fill_n(parts_of(states), kReductionStateParts * stride_of(states),
                kind_ == ReduceKind::kMax   ? -INFINITY
                : kind_ == ReduceKind::kMin ? INFINITY
                                            : 0);
  }

  void add(States states, const TermPatch& patch) const override {
    const auto* terms = static_cast<const Real*>(patch.terms.data);
    const RealKernels<Real>& loops = kernels_.of<Real>();
    double* parts = parts_of(states);
    const int64_t stride = stride_of(states);
    if (patch.goes_down)
      return loops.fold_down(kind_, terms, patch.terms.stride, patch.rows, patch.columns, parts, stride);
    for (int64_t row = 0; row < patch.rows; ++row) {
      ReductionState state{parts[row], parts[stride + row], parts[2 * stride + row]};
      loops.fold(kind_, terms + row * patch.terms.stride, patch.columns, state);
      for (int p = 0; p < kReductionStateParts; ++p) parts[p * stride + row] = state[p];
    }
  }

  void merge(States states, const void* others) const override {
    const bool is_norm = kind_ == ReduceKind::kNorm2;
    kernels_.f64.fold_down(is_norm ? ReduceKind::kSum : kind_, static_cast<const double*>(others), 0, 1,
                           (is_norm ? kReductionStateParts : 1) * stride_of(states), parts_of(states), 0);
  }

  void write_results(States states, int64_t count, void* results) const override {
    const double* parts = parts_of(states);
    const int64_t stride = stride_of(states);
    for (int64_t i = 0; i < count; ++i) {
      static_cast<Real*>(results)[i] = static_cast<Real>(
          kind_ == ReduceKind::kNorm2
              ? numerics::NormState<double>{{parts[i]}, {parts[stride + i]}, {parts[2 * stride + i]}}.result()
              : parts[i]);
    }
  }

 private:
  static double* parts_of(States states) { return static_cast<double*>(states.memory); }
  static int64_t stride_of(States states) { return round_up(states.count, 8); }

  ReduceKind kind_;
  const SolverKernels& kernels_;
};

class ExactAccumulator final : public Accumulator {
 public:
  ExactAccumulator(const Machine& machine, ReduceKind kind) : kind_(kind), kernels_(solver_kernels(machine)) {}

  int64_t most_states() const override { return 16; }
  bool may_go_down() const override { return false; }
  int64_t bytes_for(int64_t count) const override { return round_up(count * int64_t{sizeof(LongSum)}, 64); }

  void clear(States states) const override { std::uninitialized_value_construct_n(sums_of(states), states.count); }

  void add(States states, const TermPatch& patch) const override {
    for (int64_t row = 0; row < patch.rows; ++row) {
      const double* terms = static_cast<const double*>(patch.terms.data) + row * patch.terms.stride;
      const double* factors = kind_ == ReduceKind::kSum ? factors_of(patch, row) : terms;
      LongSum& sum = sums_of(states)[row];
      factors == nullptr ? sum.add(kernels_, terms, patch.columns)
                         : sum.add_products(kernels_, terms, factors, patch.columns);
    }
  }

  void merge(States states, const void* others) const override {
    for (int64_t i = 0; i < states.count; ++i) sums_of(states)[i].merge(static_cast<const LongSum*>(others)[i]);
  }

  void write_results(States states, int64_t count, void* results) const override {
    for (int64_t i = 0; i < count; ++i) {
      const LongSum& sum = sums_of(states)[i];
      static_cast<double*>(results)[i] = kind_ == ReduceKind::kNorm2 ? sum.rounded_root() : sum.rounded();
    }
  }

 private:
  static LongSum* sums_of(States states) { return static_cast<LongSum*>(states.memory); }

  // Null for a plain sum.
  static const double* factors_of(const TermPatch& patch, int64_t row) {
    const Strided& factor = *patch.companion;
    if (factor.data == nullptr) return nullptr;
    const double* given = static_cast<const double*>(factor.data) + patch.corner + row * factor.strides[kRowAxis];
    if (factor.strides[kColumnAxis] == 1) return given;
    copy_strided(patch.scratch, {0, 1}, given, {0, factor.strides[kColumnAxis]}, 1, patch.columns, sizeof(double));
    return static_cast<const double*>(patch.scratch);
  }

  ReduceKind kind_;
  const SolverKernels& kernels_;
};

}  // namespace

std::unique_ptr<Accumulator> make_vector_accumulator(const Machine& machine, ReduceKind kind, kc_element working) {
  if (working == KC_ELEMENT_F64) return std::make_unique<VectorAccumulator<double>>(machine, kind);
  return std::make_unique<VectorAccumulator<float>>(machine, kind);
}

std::unique_ptr<Accumulator> make_exact_accumulator(const Machine& machine, ReduceKind kind) {
  return std::make_unique<ExactAccumulator>(machine, kind);
}

}  // namespace kernelc::cpu
