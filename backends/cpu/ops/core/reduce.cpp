// The op `reduce`. A task takes a block of results through a part of their terms. Where the terms are cut depends
// on shapes and strides alone, so results do not depend on threads.
#include <algorithm>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/core/accumulator.hpp"

namespace kernelc::cpu {
namespace {

using backends::kAxes;
using backends::ReduceOp;

constexpr int64_t kLeastPartTerms = 32768;
constexpr int64_t kWantedTasks = 64;

std::unique_ptr<Accumulator> accumulator_for(const Machine& machine, const ReduceOp& op) {
  if (op.is_exact) return make_exact_accumulator(machine, op.kind);
  if (op.finds_position) return make_position_accumulator(machine, op.kind, op.working);
  if (op.integer_terms || op.kind == ReduceKind::kProd) return make_state_accumulator(op.kind, op.working);
  return make_vector_accumulator(machine, op.kind, op.working);
}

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
    arrange(last_axes, patch_arguments, patch_companion);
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
  Strided patch_companion{};
};

class Reduce : public OperationOf<ReduceOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const auto [results, terms] = op_.counts(launch);
    const bool may_cut = static_cast<double>(results) * static_cast<double>(terms) >= kLeastPartTerms;
    return team(launch).scratch_bytes() + (may_cut ? kWantedTasks * state_bytes(launch) : 0);
  }

  void run(const Launch& launch) const override {
    const ReduceCut cut(op_.bind(launch, prologue_.slots(), epilogue_.slots()), accumulator_->most_states(),
                        accumulator_->may_go_down());
    const Team threads = team(launch);
    const int64_t bytes = state_bytes(launch);
    char* partials = static_cast<char*>(launch.scratch) + threads.scratch_bytes();
    threads.run(launch, cut.blocks * cut.parts, [&](int64_t task, char* scratch) {
      const States states{cut.parts > 1 ? partials + task * bytes : scratch, cut.block_results};
      add_part(cut, task / cut.parts, task % cut.parts, states, scratch + bytes);
      if (cut.parts == 1) finish(cut, task, states, scratch + bytes);
    });
    threads.run(launch, cut.parts > 1 ? cut.blocks : 0, [&](int64_t block, char* scratch) {
      const States states{partials + block * cut.parts * bytes, cut.block_results};
      for (int64_t part = 1; part < cut.parts; ++part)
        accumulator_->merge(states, partials + (block * cut.parts + part) * bytes);
      finish(cut, block, states, scratch + bytes);
    });
  }

 private:
  int64_t state_bytes(const Launch& launch) const {
    return accumulator_->bytes_for(lesser(op_.counts(launch).first, accumulator_->most_states()));
  }

  Team team(const Launch& launch) const {
    const auto [results, terms] = op_.counts(launch);
    return {machine_,
            static_cast<double>(results) * static_cast<double>(terms + 1) *
                (prologue_.cycles() + (op_.is_exact ? 1 : 0)),
            state_bytes(launch) + 2 * kPatchBytes + greater(prologue_.scratch_bytes(), epilogue_.scratch_bytes())};
  }

  void add_part(const ReduceCut& cut, int64_t block, int64_t part, States states, char* scratch) const {
    accumulator_->clear(states);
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
      const Place corner = place_of({1, 0, 0});
      const std::optional<Handed> given = rows_in_place(op_.prologue, op_.working, arguments, corner);
      const Handed terms = given.value_or(Handed{scratch, columns});
      if (!given) evaluator.run(corner, rows, columns, {}, terms);
      accumulator_->add(states, {.terms = terms,
                                 .rows = rows,
                                 .columns = columns,
                                 .goes_down = cut.goes_down,
                                 .companion = &cut.patch_companion,
                                 .corner = first.offset_in(cut.companions[0]) + along.offset_in(cut.companions[1]),
                                 .scratch = scratch + kPatchBytes});
    }
  }

  void finish(const ReduceCut& cut, int64_t block, States states, char* scratch) const {
    const Place first = ReduceCut::place_of(block, cut.kept, cut.line_blocks, cut.block_results);
    const int64_t results = lesser(cut.block_results, cut.kept.back() - first.at[kColumnAxis]);
    accumulator_->write_results(states, results, scratch);
    Evaluator(epilogue_, cut.epilogue, scratch + 2 * kPatchBytes).run(first, 1, results, {scratch});
  }

  const std::unique_ptr<Accumulator> accumulator_ = accumulator_for(machine_, op_);
  const Interpreter prologue_{machine_, op_.prologue, op_.working};
  const Interpreter epilogue_{machine_, op_.epilogue};
};

}  // namespace

std::unique_ptr<Operation> make_reduce(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Reduce>(machine, op);
}

}  // namespace kernelc::cpu
