// Puts the loops around a graph:
//
//   what is the same at every place
//   for each row:
//     set the cursors, and repeat each element that is broadcast along the row
//     while several groups are left: the graph for those, interleaved
//     while a group is left: the graph for one
#include "backends/cpu/fusion/jit/compiled_loop.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "backends/cpu/fusion/expr_kernels.hpp"
#include "backends/cpu/fusion/jit/block_emitter.hpp"

namespace kernelc::cpu::jit {
namespace {

using Kind = Graph::Kind;

constexpr Register kRowsLeft = r12;
constexpr Register kColumns = r13;
constexpr Register kColumnsLeft = r14;
// With the return address they are an even number of words, so the stack is aligned for calls.
constexpr std::array kSaved{kFrame, kPool, kRowsLeft, kColumns, kColumnsLeft};
// No call preserves these. rax and rcx are temporaries.
constexpr std::array kCursors{rsi, rdi, rdx, r8, r9, r10, r11};

bool has_calls(const Graph& graph) {
  return std::ranges::any_of(graph.instructions(), [](const auto& each) { return each.kind > Kind::kStore; });
}

class LoopEmitter {
 public:
  explicit LoopEmitter(const Graph& graph)
      : layout{graph, Frame(std::ssize(graph.streams()), has_calls(graph))}, has_calls_(has_calls(graph)) {
    sort_nodes();
    for (size_t next = 0; const int stream : streams_) {
      layout.cursors[stream] = !has_calls_ && next < kCursors.size()
                                   ? Operand::in(kCursors[next++])
                                   : Frame::member(stream, offsetof(Stream, cursor));
    }
    const int groups = choose_groups();
    enter();
    emit(invariants_, 1);
    const size_t row = assembler.here();
    for (const int stream : streams_) start_row(stream, groups);
    assembler.load(kColumnsLeft, Operand::in(kColumns));
    if (groups > 1) emit_columns(groups);
    emit_columns(1);
    assembler.arithmetic(Assembler::kSub, Operand::in(kRowsLeft), 1);
    assembler.jump_back(Assembler::kIfGreater, row);
    assembler.vzeroupper();
    for (const Register each : std::views::reverse(kSaved)) assembler.pop(each);
    assembler.ret();
  }

  Assembler assembler;
  LoopLayout layout;
  int slots = 0;

 private:
  void sort_nodes() {
    const std::vector<Graph::Instruction>& instructions = layout.graph.instructions();
    const std::vector<bool> needed = layout.graph.needed();
    layout.homes.resize(instructions.size());
    layout.cursors.resize(layout.graph.streams().size());
    for (Node node = 0; node < std::ssize(instructions); ++node) {
      const Graph::Instruction& each = instructions[node];
      if (!needed[node]) continue;
      if (each.kind == Kind::kConstant) {
        layout.homes[node] = layout.pool.place_of(each.bits);
      } else if (each.is_invariant) {
        layout.homes[node] = layout.frame.slot(layout.invariant_slots++);
        invariants_.push_back(node);
      } else {
        body_.push_back(node);
      }
      if (each.location.kind == Location::kStream && std::ranges::count(streams_, each.location.number) == 0)
        streams_.push_back(static_cast<int>(each.location.number));
    }
  }

  // The most that neither spill much nor overflow the cache of decoded instructions. A call costs too much to make
  // for fewer.
  int choose_groups() {
    constexpr int64_t kMostInstructions = 2000;
    constexpr int64_t kInstructionsForASpill = 12;
    int groups = kMostGroups;
    for (; groups > 1 && !has_calls_; groups /= 2) {
      Assembler trial;
      const BlockCost cost = emit_block(trial, layout, body_, groups);
      const bool is_short = groups == 2 || cost.instructions <= kMostInstructions;
      if (is_short && cost.spills * kInstructionsForASpill <= cost.instructions) break;
    }
    return groups;
  }

  void emit(std::span<const Node> nodes, int groups) {
    slots = std::max(slots, emit_block(assembler, layout, nodes, groups).slots);
  }

  void enter() {
    assembler.endbr64();
    for (const Register each : kSaved) assembler.push(each);
    assembler.load(kFrame, Operand::in(rdi));
    assembler.load(kPool, Operand::in(rsi));
    assembler.load(kRowsLeft, Operand::in(rdx));
    assembler.load(kColumns, Operand::in(rcx));
    for (int i = 0; has_calls_ && i < 3; ++i) {
      assembler.lea(rax, layout.frame.buffer(i + 1));
      assembler.store(layout.frame.arguments(offsetof(MapOperands, runs) + i * sizeof(void*)), rax);
    }
  }

  void start_row(int stream, int groups) {
    const Operand& cursor = layout.cursors[stream];
    const Register address = cursor.is_memory ? rax : static_cast<Register>(cursor.number);
    assembler.load(address, Frame::member(stream, offsetof(Stream, first)));
    assembler.load(rcx, Frame::member(stream, offsetof(Stream, row_step)));
    assembler.add(Frame::member(stream, offsetof(Stream, first)), rcx);
    if (const StreamUse& use = layout.graph.streams()[stream]; use.kind == StreamUse::kLoaded) {
      constexpr std::array kBroadcasts{x86::vpbroadcastb, x86::vpbroadcastw, x86::vpbroadcastd, x86::vpbroadcastq};
      assembler.arithmetic(Assembler::kCmp, Frame::member(stream, offsetof(Stream, step)), 0);
      const size_t moves = assembler.jump_ahead(Assembler::kIfNotZero);
      assembler.vector(kBroadcasts[std::countr_zero(unsigned(use.bytes))], 0, 0, Operand::at(address, 0));
      assembler.lea(address, layout.frame.repeats(stream));
      for (int64_t at = 0; at < groups * kGroup * use.bytes; at += kVectorBytes)
        assembler.vector(x86::vmovups_out, 0, 0, Operand::at(address, at));
      assembler.land(moves);
    }
    if (cursor.is_memory) assembler.store(cursor, address);
  }

  void emit_columns(int groups) {
    const auto places = static_cast<int32_t>(groups * kGroup);
    assembler.arithmetic(Assembler::kSub, Operand::in(kColumnsLeft), places);
    const size_t too_few = assembler.jump_ahead(Assembler::kIfLess);
    const size_t top = assembler.here();
    emit(body_, groups);
    for (const int stream : streams_) {
      if (const StreamUse& use = layout.graph.streams()[stream]; use.kind == StreamUse::kStored) {
        assembler.arithmetic(Assembler::kAdd, layout.cursors[stream], places * use.bytes);
      } else {
        assembler.multiply(rax, Frame::member(stream, offsetof(Stream, step)), places);
        assembler.add(layout.cursors[stream], rax);
      }
    }
    assembler.arithmetic(Assembler::kSub, Operand::in(kColumnsLeft), places);
    assembler.jump_back(Assembler::kIfNotLess, top);
    assembler.land(too_few);
    assembler.arithmetic(Assembler::kAdd, Operand::in(kColumnsLeft), places);
  }

  bool has_calls_;
  std::vector<Node> invariants_;
  std::vector<Node> body_;
  std::vector<int> streams_;  // those that the body uses
};

}  // namespace

CompiledLoop CompiledLoop::of(const Graph& graph) {
  LoopEmitter emitted(graph);
  return {emitted.assembler.code(), std::move(emitted.layout.pool), emitted.layout.frame.bytes(emitted.slots)};
}

}  // namespace kernelc::cpu::jit
