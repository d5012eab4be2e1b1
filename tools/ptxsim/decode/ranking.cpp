// Orders instructions so that diverged lanes meet again: an instruction ranks after all that lead to it, and a
// loop's exits after the whole loop. The order of the text will not do, since compilers move rare paths to the end.
#include <algorithm>

#include "tools/ptxsim/decode/program.hpp"

namespace kernelc::ptxsim {
namespace {

struct BasicBlock {
  uint32_t begin, end;
  std::vector<uint32_t> successors;
  uint32_t visit = 0;  // 0 before the search reaches it.
};

// Bourdoncle's weak topological order: Tarjan's components, each ordered again without its head.
class Ranker {
 public:
  explicit Ranker(std::vector<BasicBlock>& blocks) : blocks_(blocks) { visit(0); }
  const std::vector<uint32_t>& last_to_first() const { return order_; }

 private:
  static constexpr uint32_t kPlaced = ~0U;

  uint32_t visit(uint32_t index) {
    BasicBlock& block = blocks_[index];
    stack_.push_back(index);
    uint32_t head = block.visit = ++visits_;
    for (const uint32_t next : block.successors) {
      head = std::min(head, blocks_[next].visit == 0 ? visit(next) : blocks_[next].visit);
    }
    if (head != block.visit) return head;
    block.visit = kPlaced;
    for (; stack_.back() != index; stack_.pop_back()) blocks_[stack_.back()].visit = 0;
    stack_.pop_back();
    for (const uint32_t next : block.successors) {
      if (blocks_[next].visit == 0) visit(next);
    }
    order_.push_back(index);
    return head;
  }

  std::vector<BasicBlock>& blocks_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> order_;
  uint32_t visits_ = 0;
};

std::vector<BasicBlock> find_basic_blocks(std::vector<Instruction>& code) {
  code[0].starts_basic_block = true;
  for (size_t pc = 0; pc + 1 < code.size(); ++pc) {
    if (code[pc].flow == Flow::kBranch) code[code[pc].target].starts_basic_block = true;
    if (code[pc].flow != Flow::kNext) code[pc + 1].starts_basic_block = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<uint32_t> block_at(code.size());
  for (uint32_t pc = 0; pc < code.size(); ++pc) {
    if (code[pc].starts_basic_block) blocks.push_back({pc, pc});
    blocks.back().end = pc + 1;
    block_at[pc] = blocks.size() - 1;
  }
  for (BasicBlock& block : blocks) {
    const Instruction& last = code[block.end - 1];
    if (last.flow == Flow::kBranch) block.successors.push_back(block_at[last.target]);
    if (last.flow == Flow::kNext || last.guard.present()) block.successors.push_back(block_at[block.end]);
  }
  return blocks;
}

}  // namespace

void rank_instructions(std::vector<Instruction>& code) {
  std::vector<BasicBlock> blocks = find_basic_blocks(code);
  const Ranker ordering(blocks);
  uint32_t rank = code.size();
  for (const uint32_t index : ordering.last_to_first()) {
    for (uint32_t pc = blocks[index].end; pc > blocks[index].begin; --pc) code[pc - 1].rank = --rank;
  }
}

}  // namespace kernelc::ptxsim
