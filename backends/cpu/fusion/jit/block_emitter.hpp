// Gives registers to the values of a straight line of instructions, and encodes them.
#pragma once

#include <span>

#include "backends/cpu/fusion/jit/frame.hpp"

namespace kernelc::cpu::jit {

// What the blocks of one loop share.
struct LoopLayout {
  const Graph& graph;
  Frame frame;
  Pool pool;
  std::vector<Operand> cursors;               // of each stream, a register or a member of it
  std::vector<std::optional<Operand>> homes;  // of each invariant node
  int invariant_slots = 0;
};

struct BlockCost {
  int64_t instructions = 0;
  int spills = 0;
  int slots = 0;  // of the frame, with those of the invariants
};

// Each node is done for all groups before the next. An invariant one is done once, and left in its home. No vector
// register is live before or after the block.
BlockCost emit_block(Assembler& assembler, LoopLayout& layout, std::span<const Node> nodes, int groups);

}  // namespace kernelc::cpu::jit
