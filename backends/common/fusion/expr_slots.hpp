// Gives each operand of a fused expression its slot in ExprArguments, and fills the slots from a launch.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/common/fusion/fused_expr.hpp"

namespace kernelc::backends {

Strided strided_of(const kc_operand& tensor);

// For each new axis, the slowest first, the old one that it is, or kNoAxis for one of size 1. Both are counted
// among the last axes: the old among `rank`.
struct AxisOrder {
  static constexpr int kNoAxis = -1;

  void apply(Strided& tensor) const;
  void apply(ExprArguments& arguments) const;

  int rank;
  std::span<const int> sources;
};

// A `const` instruction's value, as memory would hold it.
uint64_t bits_of_constant(const Instruction& constant);

class ExprSlots {
 public:
  struct Slot {
    Opcode opcode;  // load, store, load_at, store_at, index or parameter
    int64_t number;
    kc_element type;
    // Of an indexed tensor. Its slot has the strides of the axes that follow the range. Each computed axis has a
    // size and a stride among the uniforms, from `computed_axes` on.
    std::vector<int> axes;
    int computed_axes = 0;
  };

  // Throws plugin::Failure if the fused expression has more operands than there are slots.
  explicit ExprSlots(const FusedExpr& expr);

  std::span<const Slot> tensors() const { return tensors_; }
  // Whether it is a parameter, or the load of a scalar.
  bool is_uniform(const Instruction& instruction) const;
  // Among the uniforms or else the tensors.
  int slot_of(const Instruction& instruction) const;
  // The uniform that holds the address of the counter BAD_INDEX, or 0, if the fused expression checks an index.
  int counter_slot() const { return counter_slot_; }
  // Whether some tensor is read or written at computed coordinates, so that strides don't tell how it is walked.
  bool has_computed_axes() const;

  ExprArguments bind(const kc_launch& launch) const;

 private:
  void bind_indexed(const Slot& slot, const kc_operand& tensor, Strided& strided, uint64_t* uniforms) const;

  int rank_;
  int counter_slot_ = -1;
  std::vector<Slot> tensors_;
  std::vector<Slot> uniforms_;
};

}  // namespace kernelc::backends
