// When no register is free, the value whose next use is furthest gives up its own.
#include "backends/cpu/fusion/jit/block_emitter.hpp"

#include <algorithm>
#include <climits>
#include <utility>

namespace kernelc::cpu::jit {
namespace {

using Kind = Graph::Kind;

constexpr int kRegisters = 16;
constexpr int kNoRegister = -1;
constexpr int kNoSlot = -1;
constexpr int kNever = INT_MAX;

// A node's result for one group.
struct Value {
  int next_use() const { return uses.empty() ? kNever : uses.back(); }

  std::vector<int> uses;  // the steps to come, the last first
  int held_in = kNoRegister;
  std::optional<Operand> home;
  int slot = kNoSlot;  // if it was spilled
  bool is_invariant = false;
};

class BlockEmitter {
 public:
  BlockEmitter(Assembler& assembler, LoopLayout& layout, int groups)
      : assembler_(assembler),
        layout_(layout),
        instructions_(layout.graph.instructions()),
        groups_(groups),
        values_(instructions_.size() * groups),
        cost_{.slots = layout.invariant_slots} {}

  BlockCost emit(std::span<const Node> nodes) {
    std::vector<std::pair<Node, int>> steps;
    for (const Node node : nodes) {
      const bool is_call = instructions_[node].kind > Kind::kStore;
      for (int group = 0; group < (is_call ? 1 : groups_); ++group) steps.emplace_back(node, group);
    }
    for (int step = static_cast<int>(steps.size()) - 1; step >= 0; --step) {
      const auto [node, group] = steps[step];
      for (const Node operand : instructions_[node].operands) {
        if (operand == kNoNode) continue;
        Value& value = value_of(operand, group);
        if (value.next_use() != step) value.uses.push_back(step);
        value.is_invariant = instructions_[operand].is_invariant;
        value.home = layout_.homes[operand];
      }
    }
    for (const auto& [node, group] : steps) {
      emit_step(node, group);
      ++step_;
    }
    return cost_;
  }

 private:
  Value& value_of(Node node, int group) {
    return values_[node * groups_ + (instructions_[node].is_invariant ? 0 : group)];
  }

  void put(const Encoding& encoding, int reg, int vvvv, const Operand& rm) {
    assembler_.vector(encoding, reg, vvvv, rm);
    ++cost_.instructions;
  }

  // ---- Registers ----

  void hold(Value& value, int number) {
    holders_[number] = &value;
    value.held_in = number;
  }

  void release(Value& value) {
    if (value.held_in != kNoRegister) holders_[std::exchange(value.held_in, kNoRegister)] = nullptr;
  }

  void evict(Value& value) {
    if (!value.home) {
      if (free_slots_.empty()) free_slots_.push_back(cost_.slots++);
      value.slot = free_slots_.back();
      free_slots_.pop_back();
      value.home = layout_.frame.slot(value.slot);
      put(x86::vmovups_out, value.held_in, 0, *value.home);
    }
    release(value);
  }

  int free_registers() const { return static_cast<int>(std::ranges::count(holders_, nullptr)); }

  int take_register() {
    // One that is in memory too costs nothing to evict, and most instructions can read it there.
    const auto rank = [&](const Value* value) {
      if (value == nullptr) return std::pair(3, 0);
      const bool is_operand = std::ranges::count(operands_, value) > 0;
      return std::pair(is_operand ? 0 : value->home ? 2 : 1, value->next_use());
    };
    const auto number = static_cast<int>(std::ranges::max_element(holders_, {}, rank) - holders_.begin());
    if (Value* holder = holders_[number]) {
      if (!holder->home) ++cost_.spills;
      evict(*holder);
    }
    return number;
  }

  int in_register(Value& value) {
    if (value.held_in == kNoRegister) {
      hold(value, take_register());
      put(x86::vmovups, value.held_in, 0, *value.home);
    }
    return value.held_in;
  }

  // What the next step reads too is worth a register that nothing else wants.
  Operand anywhere(Value& value) {
    if (value.held_in == kNoRegister && value.next_use() == step_ + 1 && free_registers() > 1) in_register(value);
    return value.held_in != kNoRegister ? Operand::in(value.held_in) : *value.home;
  }

  // Frees what this step has read for the last time, so that its result can take the place.
  void finish_reading() {
    for (Value* value : operands_) {
      if (value == nullptr) continue;
      if (value->uses.empty() || (value->is_invariant && value->home && value->next_use() > step_ + 1))
        release(*value);
      if (value->uses.empty() && value->slot != kNoSlot) free_slots_.push_back(std::exchange(value->slot, kNoSlot));
    }
  }

  // Its spill may not take the slot of an operand that the instruction is still to read.
  int result_register(Value& result) {
    const auto ends_here = [](const Value* value) {
      return value != nullptr && value->held_in != kNoRegister && value->uses.empty();
    };
    const auto ending = std::ranges::find_if(operands_, ends_here);
    const int number = ending != operands_.end() ? (*ending)->held_in : take_register();
    finish_reading();
    hold(result, number);
    return number;
  }

  // ---- Instructions ----

  Operand address_of(const Graph::Instruction& each, int group) {
    const Location& location = each.location;
    Operand address = Operand::at(kFrame, location.number);
    if (location.kind == Location::kBuffer) address = layout_.frame.buffer(location.number);
    if (location.kind == Location::kStream) {
      const Operand& cursor = layout_.cursors[location.number];
      if (cursor.is_memory && std::exchange(stream_in_rax_, location.number) != location.number)
        assembler_.load(rax, cursor);
      address = Operand::at(cursor.is_memory ? rax : cursor.number, 0);
    }
    address.offset += static_cast<int32_t>(group * kGroup * location.bytes + each.offset);
    return address;
  }

  void emit_fused(Encoding encoding, Value& result) {
    constexpr int kTo213 = 0x10;
    constexpr int kTo231 = 0x20;
    auto [a, b, c] = operands_;
    const auto can_take = [](const Value* value) { return value->held_in != kNoRegister && value->uses.empty(); };
    if (!can_take(a) && (can_take(b) || a->held_in == kNoRegister)) std::swap(a, b);
    if (can_take(a) && !can_take(c)) {
      const bool reads_b_from_memory = b->held_in == kNoRegister && c->held_in != kNoRegister;
      const int second = in_register(reads_b_from_memory ? *c : *b);
      const Operand third = anywhere(reads_b_from_memory ? *b : *c);
      const int number = a->held_in;
      if (!reads_b_from_memory) encoding.opcode += kTo213;
      put(encoding, number, second, third);
      finish_reading();
      return hold(result, number);
    }
    const int second = in_register(*a);
    const bool copies = !can_take(c);
    const int number = copies ? take_register() : c->held_in;
    const auto place = [](const Value* x) {
      return x->held_in != kNoRegister ? Operand::in(x->held_in) : *x->home;
    };
    if (copies) put(x86::vmovups, number, 0, place(c));
    encoding.opcode += kTo231;
    put(encoding, number, second, place(b));
    finish_reading();
    hold(result, number);
  }

  void emit_compute(const Encoding& encoding, Value& result) {
    auto [a, b, c] = operands_;
    switch (encoding.form) {
      case Encoding::kFused:
        return emit_fused(encoding, result);
      case Encoding::kUnary: {
        const Operand source = anywhere(*a);
        return put(encoding, result_register(result), 0, source);
      }
      case Encoding::kShift: {
        const int source = in_register(*a);
        return put(encoding, encoding.extension, result_register(result), Operand::in(source));
      }
      case Encoding::kOutward: {
        const int source = in_register(*a);
        return put(encoding, source, 0, Operand::in(result_register(result)));
      }
      default: {
        if (encoding.form == Encoding::kCommutative && a->held_in == kNoRegister) std::swap(a, b);
        const int first = in_register(*a);
        const Encoding whole = encoding.form == Encoding::kBlend ? encoding.with(in_register(*c) << 4) : encoding;
        const Operand second = anywhere(*b);
        return put(whole, result_register(result), first, second);
      }
    }
  }

  void emit_count(const Graph::Instruction& each, Value& result) {
    const int number = result_register(result);
    const Operand& cursor = layout_.cursors[each.location.number];
    if (!cursor.is_memory) put(x86::vmovq_from_integer, number, 0, cursor);
    put(x86::vpbroadcastq, number, 0, cursor.is_memory ? cursor : Operand::in(number));
  }

  // The callee may use any vector register, and code without VEX, which is slow while their upper halves are in
  // use.
  void emit_call(const Graph::Instruction& each) {
    for (Value* holder : holders_) {
      if (holder != nullptr) evict(*holder);
    }
    assembler_.lea(rdi, layout_.frame.buffer(0));
    assembler_.lea(rsi, each.kind == Kind::kCallMap ? layout_.frame.arguments(0) : layout_.frame.buffer(1));
    assembler_.set(Operand::in(rdx), static_cast<int32_t>(groups_ * kGroup));
    assembler_.vzeroupper();
    assembler_.call(layout_.pool.place_of(each.bits));
    stream_in_rax_ = -1;
  }

  void emit_step(Node node, int group) {
    const Graph::Instruction& each = instructions_[node];
    for (size_t i = 0; i < operands_.size(); ++i) {
      Value* value = operands_[i] = each.operands[i] == kNoNode ? nullptr : &value_of(each.operands[i], group);
      if (value != nullptr && value->next_use() == step_) value->uses.pop_back();
    }
    Value& result = value_of(node, group);
    if (each.kind == Kind::kCompute) {
      emit_compute(each.encoding, result);
    } else if (each.kind == Kind::kLoad) {
      put(each.encoding, result_register(result), 0, address_of(each, group));
    } else if (each.kind == Kind::kCount) {
      emit_count(each, result);
    } else if (each.kind == Kind::kStore) {
      put(each.encoding, in_register(*operands_[0]), 0, address_of(each, group));
      finish_reading();
    } else {
      emit_call(each);
    }
    if (!each.is_invariant) return;
    put(x86::vmovups_out, result.held_in, 0, *layout_.homes[node]);
    if (result.uses.empty()) release(result);
  }

  Assembler& assembler_;
  LoopLayout& layout_;
  const std::vector<Graph::Instruction>& instructions_;
  int groups_;
  std::vector<Value> values_;
  BlockCost cost_;
  std::array<Value*, kRegisters> holders_{};
  std::array<Value*, 3> operands_{};  // of this step
  std::vector<int> free_slots_;
  int step_ = 0;
  int64_t stream_in_rax_ = -1;
};

}  // namespace

BlockCost emit_block(Assembler& assembler, LoopLayout& layout, std::span<const Node> nodes, int groups) {
  return BlockEmitter(assembler, layout, groups).emit(nodes);
}

}  // namespace kernelc::cpu::jit
