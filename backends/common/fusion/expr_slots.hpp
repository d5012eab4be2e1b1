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
    Opcode opcode;  // load, store, index or parameter
    int64_t number;
    kc_element type;
  };

  // Throws plugin::Failure if the fused expression has more operands than there are slots.
  explicit ExprSlots(const FusedExpr& expr);

  std::span<const Slot> tensors() const { return tensors_; }
  // Whether it is a parameter, or the load of a scalar.
  bool is_uniform(const Instruction& instruction) const;
  // Among the uniforms or else the tensors.
  int slot_of(const Instruction& instruction) const;

  ExprArguments bind(const kc_launch& launch) const;

 private:
  int rank_;
  std::vector<Slot> tensors_;
  std::vector<Slot> uniforms_;
};

}  // namespace kernelc::backends
