// The arithmetic of reductions and scans. An accumulator keeps a reduction state for each of a block of results, in
// memory that the op lends it, and takes their terms a patch at a time. The ops know nothing else of kinds and
// types.
#pragma once

#include <memory>
#include <optional>

#include "backends/cpu/core/solver_kernels.hpp"
#include "backends/cpu/fusion/interpreter.hpp"

namespace kernelc::cpu {

// A patch has at most this many terms, so that it stays in the first cache.
inline constexpr int64_t kPatchTerms = kPeeledTerms;
inline constexpr int64_t kPatchBytes = kPatchTerms * sizeof(double);

struct States {
  void* memory;
  int64_t count;
};

struct TermPatch {
  Handed terms;
  int64_t rows;
  int64_t columns;
  bool goes_down;  // whether each column holds one result's terms. Otherwise each row does
  // ReduceOp's companion tensor over the patch, and the offset in it of the patch's corner.
  const Strided* companion = nullptr;
  int64_t corner = 0;
  void* scratch = nullptr;  // of kPatchBytes
};

// If all that the fused expression does is to move a tensor that has contiguous rows of the working type, those
// rows. An accumulator can then read or write them where they lie.
inline std::optional<Handed> rows_in_place(const backends::FusedExpr& expr, kc_element working,
                                           const ExprArguments& arguments, const Place& corner) {
  const Strided& tensor = arguments.tensors[0];
  if (!expr.only_moves() || expr.instructions[0].type != working || tensor.strides[kColumnAxis] != 1)
    return std::nullopt;
  return Handed{static_cast<char*>(tensor.data) + corner.offset_in(tensor) * backends::bytes_of(working),
                tensor.strides[kRowAxis]};
}

class Accumulator {
 public:
  virtual ~Accumulator() = default;

  // The most states in a block, and whether a patch may go down.
  virtual int64_t most_states() const { return 1024; }
  virtual bool may_go_down() const { return true; }
  // A multiple of 64.
  virtual int64_t bytes_for(int64_t count) const = 0;

  virtual void clear(States states) const = 0;
  virtual void add(States states, const TermPatch& patch) const = 0;
  virtual void merge(States states, const void* others) const = 0;
  // Of the first `count` states, in the type that the epilogue is handed.
  virtual void write_results(States states, int64_t count, void* results) const = 0;
};

class ScanAccumulator : public Accumulator {
 public:
  struct Order {
    bool exclusive;
    bool reverse;
  };

  // Adds the terms in order, and writes each one's running result to its place in `results`, which may be the
  // terms.
  virtual void scan(States states, const TermPatch& patch, Order order, Handed results) const = 0;
};

// On the states of numerics/functions/reduction_states.hpp: a sum, a product or an extreme, or else a position.
std::unique_ptr<ScanAccumulator> make_state_accumulator(ReduceKind kind, kc_element working);
std::unique_ptr<Accumulator> make_position_accumulator(const Machine& machine, ReduceKind kind, kc_element working);
// A sum, an extreme or a 2-norm of floats, with vector loops.
std::unique_ptr<Accumulator> make_vector_accumulator(const Machine& machine, ReduceKind kind, kc_element working);
std::unique_ptr<Accumulator> make_exact_accumulator(const Machine& machine, ReduceKind kind);

}  // namespace kernelc::cpu
