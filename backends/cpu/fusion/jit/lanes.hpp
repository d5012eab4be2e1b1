// A value of a fused expression at the 8 places of a group, and the instructions that each opcode takes.
#pragma once

#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/fusion/jit/graph.hpp"

namespace kernelc::cpu::jit {

// Only its width tells how it is held, so a bitcast is free. 8 bytes take two vectors. The rest take one with
// 32-bit lanes, in which a narrow float is a float, and a narrow integer is extended with zeros.
struct Lanes {
  using Halves = std::array<Node, 2>;

  int bytes = 4;  // in a run
  Node node = kNoNode;
  Halves halves{kNoNode, kNoNode};
  // An i1 is all ones or all zeros. It has both forms, and the one that nothing reads is never emitted.
  bool is_mask = false;
  bool was_halves = false;  // of a mask: which form the other comes from
  // Whether the low 16 bits of any NaN are 0, so that rounding to bf16 needs no test for one.
  bool has_short_nans = false;
};

Lanes mask_of(Graph& graph, Node node);
// 16-bit lanes in the lower half, from 32-bit ones.
Node packed(Graph& graph, Node words);
// A float whose upper half is the nearest bf16. Its lower half is rubbish.
Node nearest_bf16(Graph& graph, const Lanes& x);

// Nothing if the operation is left to its loop over runs.
std::optional<Lanes> lower(Graph& graph, const MapMeaning& meaning, const std::array<Lanes, 3>& operands);

}  // namespace kernelc::cpu::jit
