// The op `reduce`. A task takes a block of results through a part of their terms. Where the terms are cut depends
// on shapes and strides alone, so results do not depend on threads.
#include <cmath>

#include "backends/cpu/core/long_sum.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/core/strided_copy.hpp"
#include "backends/cpu/fusion/interpreter.hpp"
#include "numerics/functions/reduction_states.hpp"

namespace kernelc::cpu {
namespace {

using backends::kAxes;
using backends::ReduceOp;

// Terms are taken a patch at a time, which stays in the first cache.
constexpr int64_t kPatchTerms = kPeeledTerms;
constexpr int64_t kLeastPartTerms = 32768;
constexpr int64_t kWantedTasks = 64;

// The reduction states of a block of results, as SolverKernels::fold_down has them.
class ReductionStates {
 public:
  static constexpr int64_t kMostResults = 1024;
  static int64_t bytes_for(int64_t results) { return kReductionStateParts * round_up(results, 8) * kDouble; }

  ReductionStates(ReduceKind kind, const SolverKernels& kernels, void* memory, int64_t results)
      : kind_(kind), kernels_(kernels), parts_(static_cast<double*>(memory)), stride_(round_up(results, 8)) {}

  void clear() const {
    std::fill_n(parts_, kReductionStateParts * stride_,
                kind_ == ReduceKind::kMax   ? -INFINITY
                : kind_ == ReduceKind::kMin ? INFINITY
                                            : 0);
  }

  template <class Real>
  void add(int64_t result, const Real* terms, const double* /*factors*/, int64_t count) const {
    ReductionState state{parts_[result], parts_[stride_ + result], parts_[2 * stride_ + result]};
    kernels_.of<Real>().fold(kind_, terms, count, state);
    for (int p = 0; p < kReductionStateParts; ++p) parts_[p * stride_ + result] = state[p];
  }

  template <class Real>
  void add_down(const Real* terms, int64_t stride, int64_t rows, int64_t results) const {
    kernels_.of<Real>().fold_down(kind_, terms, stride, rows, results, parts_, stride_);
  }

  void merge(const ReductionStates& other) const {
    const bool is_norm = kind_ == ReduceKind::kNorm2;
    kernels_.f64.fold_down(is_norm ? ReduceKind::kSum : kind_, other.parts_, 0, 1,
                           (is_norm ? kReductionStateParts : 1) * stride_, parts_, 0);
  }

  double result(int64_t i) const {
    if (kind_ != ReduceKind::kNorm2) return parts_[i];
    return numerics::NormState<double>{{parts_[i]}, {parts_[stride_ + i]}, {parts_[2 * stride_ + i]}}.result();
  }

 private:
  ReduceKind kind_;
  const SolverKernels& kernels_;
  double* parts_;
  int64_t stride_;
};

// The same for exact sums.
class LongSums {
 public:
  static constexpr int64_t kMostResults = 16;
  static int64_t bytes_for(int64_t results) { return round_up(results * sizeof(LongSum), 64); }

  LongSums(ReduceKind kind, const SolverKernels& kernels, void* memory, int64_t results)
      : kind_(kind), kernels_(kernels), sums_(static_cast<LongSum*>(memory), results) {}

  void clear() const { std::uninitialized_value_construct(sums_.begin(), sums_.end()); }

  void add(int64_t result, const double* terms, const double* factors, int64_t count) const {
    if (kind_ != ReduceKind::kSum) factors = terms;
    if (factors == nullptr) return sums_[result].add(kernels_, terms, count);
    sums_[result].add_products(kernels_, terms, factors, count);
  }

  void merge(const LongSums& other) const {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i].merge(other.sums_[i]);
  }

  double result(int64_t i) const {
    return kind_ == ReduceKind::kNorm2 ? sums_[i].rounded_root() : sums_[i].rounded();
  }

 private:
  ReduceKind kind_;
  const SolverKernels& kernels_;
  std::span<LongSum> sums_;
};

// How a launch is cut. A block is some results along the fastest kept axis. A patch is their terms at some places
// along the fastest reduced axis.
struct ReduceCut : ReduceOp::Layout {
  ReduceCut(const ReduceOp::Layout& layout, int64_t most_results, bool may_go_down)
      : Layout(layout), goes_down(may_go_down && is_across && kept.back() >= 4) {
    const int64_t length = whole_units(reduced.back(), 1);
    const int64_t wanted = goes_down   ? most_results
                           : is_across ? kPatchTerms / 128
                                       : whole_units(kPatchTerms / length, 1);
    block_results = lesser(lesser(wanted, most_results), whole_units(kept.back(), 1));
    patch_length = lesser(length, kPatchTerms / block_results);
    line_blocks = divide_up(kept.back(), block_results);
    blocks = results == 0 ? 0 : results / kept.back() * line_blocks;
    line_patches = divide_up(length, patch_length);
    patches = terms / length * line_patches;
    parts = std::clamp<int64_t>(terms / divide_up(kLeastPartTerms, block_results), 1,
                                whole_units(kWantedTasks / whole_units(blocks, 1), 1));
    const std::array<int, 2> last_axes = goes_down ? std::array{~0, 0} : std::array{0, ~0};
    arrange(last_axes, patch_arguments, patch_factor);
  }

  // The place, among all axes of the sizes, of a block or a patch.
  static Place place_of(int64_t number, const backends::Axes::Sizes& sizes, int64_t in_line, int64_t length) {
    Place place = backends::place_numbered<kAxes, 1>(number / in_line, sizes.data());
    place.at[kColumnAxis] = number % in_line * length;
    return place;
  }

  bool goes_down;  // whether a patch's rows are terms, and not results
  int64_t block_results;
  int64_t patch_length;
  int64_t line_blocks;
  int64_t blocks;
  int64_t line_patches;
  int64_t patches;  // of each block
  int64_t parts;
  ExprArguments patch_arguments{};  // over the two axes of a patch
  Strided patch_factor{};
};

template <class Real, class Sums>
class Reduce : public OperationOf<ReduceOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const auto [results, terms] = op_.counts(launch);
    const bool may_cut = static_cast<double>(results) * static_cast<double>(terms) >= kLeastPartTerms;
    return team(launch).scratch_bytes() + (may_cut ? kWantedTasks * sum_bytes(launch) : 0);
  }

  void run(const Launch& launch) const override {
    const ReduceCut cut(op_.bind(launch, prologue_.slots(), epilogue_.slots()), Sums::kMostResults, !op_.is_exact);
    const Team threads = team(launch);
    const int64_t bytes = sum_bytes(launch);
    const auto sums_in = [&](char* memory) { return Sums(op_.kind, solvers_, memory, cut.block_results); };
    char* partials = static_cast<char*>(launch.scratch) + threads.scratch_bytes();
    threads.run(launch, cut.blocks * cut.parts, [&](int64_t task, char* scratch) {
      const Sums sums = sums_in(cut.parts > 1 ? partials + task * bytes : scratch);
      add_part(cut, task / cut.parts, task % cut.parts, sums, scratch + bytes);
      if (cut.parts == 1) finish(cut, task, sums, scratch + bytes);
    });
    threads.run(launch, cut.parts > 1 ? cut.blocks : 0, [&](int64_t block, char* scratch) {
      const Sums sums = sums_in(partials + block * cut.parts * bytes);
      for (int64_t part = 1; part < cut.parts; ++part)
        sums.merge(sums_in(partials + (block * cut.parts + part) * bytes));
      finish(cut, block, sums, scratch + bytes);
    });
  }

 private:
  static constexpr int64_t kPatchBytes = kPatchTerms * kDouble;

  int64_t sum_bytes(const Launch& launch) const {
    return Sums::bytes_for(lesser(op_.counts(launch).first, Sums::kMostResults));
  }

  Team team(const Launch& launch) const {
    const auto [results, terms] = op_.counts(launch);
    return {machine_,
            static_cast<double>(results) * static_cast<double>(terms + 1) *
                (prologue_.cycles() + (op_.is_exact ? 1 : 0)),
            sum_bytes(launch) + 2 * kPatchBytes + greater(prologue_.scratch_bytes(), epilogue_.scratch_bytes())};
  }

  void add_part(const ReduceCut& cut, int64_t block, int64_t part, const Sums& sums, char* scratch) const {
    sums.clear();
    const Place first = ReduceCut::place_of(block, cut.kept, cut.line_blocks, cut.block_results);
    const int64_t results = lesser(cut.block_results, cut.kept.back() - first.at[kColumnAxis]);
    ExprArguments arguments = cut.patch_arguments;
    Evaluator evaluator(prologue_, arguments, scratch + 2 * kPatchBytes);
    const int64_t share = divide_up(cut.patches, cut.parts);
    for (int64_t patch = part * share; patch < lesser((part + 1) * share, cut.patches); ++patch) {
      const Place along = ReduceCut::place_of(patch, cut.reduced, cut.line_patches, cut.patch_length);
      const int64_t length = lesser(cut.patch_length, cut.reduced.back() - along.at[kColumnAxis]);
      // The evaluator sees the patch's corner as place 1 along an axis before the patch's own two.
      for (size_t i = 0; i < prologue_.slots().tensors().size(); ++i) {
        arguments.tensors[i].strides[kRowAxis - 1] =
            first.offset_in(cut.prologues[0].tensors[i]) + along.offset_in(cut.prologues[1].tensors[i]);
      }
      const auto [rows, columns] = cut.goes_down ? std::pair(length, results) : std::pair(results, length);
      const Handed terms = terms_of(evaluator, arguments, rows, columns, scratch);
      if constexpr (std::is_same_v<Sums, ReductionStates>) {
        if (cut.goes_down) sums.add_down(static_cast<const Real*>(terms.data), terms.stride, rows, columns);
      }
      for (int64_t row = 0; row < rows && !cut.goes_down; ++row) {
        const int64_t offset = first.offset_in(cut.factors[0]) + along.offset_in(cut.factors[1]);
        sums.add(row, static_cast<const Real*>(terms.data) + row * terms.stride,
                 factors_of(cut.patch_factor, offset, row, columns, scratch + kPatchBytes), columns);
      }
    }
  }

  Handed terms_of(Evaluator& evaluator, const ExprArguments& arguments, int64_t rows, int64_t columns,
                  char* room) const {
    const Place corner = place_of({1, 0, 0});
    const Strided& given = arguments.tensors[0];
    if (op_.prologue.only_moves() && op_.prologue.yielded == op_.working && given.strides[kColumnAxis] == 1)
      return {corner.in<Real>(given), given.strides[kRowAxis]};
    evaluator.run(corner, rows, columns, {}, {room, columns});
    return {room, columns};
  }

  const double* factors_of(const Strided& factor, int64_t offset, int64_t row, int64_t count, char* room) const {
    if (!op_.has_factor) return nullptr;
    const double* given = static_cast<const double*>(factor.data) + offset + row * factor.strides[kRowAxis];
    if (factor.strides[kColumnAxis] == 1) return given;
    copy_strided(room, {0, 1}, given, {0, factor.strides[kColumnAxis]}, 1, count, kDouble);
    return reinterpret_cast<const double*>(room);
  }

  void finish(const ReduceCut& cut, int64_t block, const Sums& sums, char* scratch) const {
    const Place first = ReduceCut::place_of(block, cut.kept, cut.line_blocks, cut.block_results);
    const int64_t results = lesser(cut.block_results, cut.kept.back() - first.at[kColumnAxis]);
    auto* values = reinterpret_cast<Real*>(scratch);
    for (int64_t i = 0; i < results; ++i) values[i] = static_cast<Real>(sums.result(i));
    Evaluator(epilogue_, cut.epilogue, scratch + 2 * kPatchBytes).run(first, 1, results, {values});
  }

  const SolverKernels& solvers_ = solver_kernels(machine_);
  const Interpreter prologue_{machine_, op_.prologue, op_.working};
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_reduce(const Machine& machine, const plugin::Op& op) {
  const ReduceOp read(op);
  if (read.is_exact) return std::make_unique<Reduce<double, LongSums>>(machine, read);
  if (read.working == KC_ELEMENT_F64) return std::make_unique<Reduce<double, ReductionStates>>(machine, read);
  return std::make_unique<Reduce<float, ReductionStates>>(machine, read);
}

}  // namespace kernelc::cpu
