// What the decoding of an opcode works with: the statement's modifiers and operands, and the code being built.
#pragma once

#include <initializer_list>
#include <span>

#include "tools/ptxsim/decode/symbols.hpp"

namespace kernelc::ptxsim {

using Words = std::initializer_list<std::string_view>;

struct Address {
  Slot base;
  Space space = Space::kGeneric;
  uint64_t offset = 0;
};

// A multiplication without a rounding modifier, which ptxas is free to fuse with a later addition.
struct FusibleProduct {
  Slot result, left, right;
};

class Decoder {
 public:
  Decoder(Program& program, Symbols& symbols) : program_(program), symbols_(symbols) {}

  void begin(const Statement& statement);
  // Refuses the statement if a modifier or an operand was not asked for.
  void end();
  [[noreturn]] void refuse(const std::string& reason) const;

  std::string_view opcode() const { return statement_->name; }
  const Target& target() const { return program_.module->target; }
  const FunctionSyntax& kernel() const { return *program_.kernel; }
  bool guarded() const { return guard_.present(); }
  void require_sm(int sm) const;
  void count_as(ptxsim_instruction_class category) { category_ = category; }
  Symbols& symbols() { return symbols_; }

  // Modifiers. Each can be taken once.
  bool take(std::string_view modifier);
  void expect(std::string_view modifier);
  int take_any(Words choices);  // The index of the choice, or -1.
  int choose(Words choices);
  std::string_view take_starting(std::string_view prefix);  // What follows the prefix; empty if none has it.
  Type take_type();
  Type take_type(std::initializer_list<Type> allowed);
  Space take_space();
  uint32_t take_cta_group();  // Of tcgen05: 1 or 2, and the same in the whole kernel.

  // Operands.
  size_t operand_count() const { return operand_count_; }
  void drop_last_operand() { operand_count_ -= operand_count_ > 0; }
  const Operand& operand(size_t index);
  std::span<const Operand> elements(size_t index, size_t count);  // Of a vector, or of a lone scalar.
  uint64_t literal(size_t index);
  Slot source(const Operand& operand, Type type);
  Slot source(size_t index, Type type) { return source(operand(index), type); }
  std::vector<Slot> sources(size_t index, size_t count, Type type);
  Slot destination(const Operand& operand, Type type);
  Slot destination(size_t index, Type type) { return destination(operand(index), type); }
  std::vector<Slot> destinations(size_t index, size_t count, Type type);
  Address address(size_t index, Space space);

  // Code. A statement may become several instructions, which pass values in temporaries.
  Slot constant(uint64_t value, bool wide = false) { return symbols_.constant(value, wide); }
  Slot temporary(bool wide);
  Instruction& emit(Handler handler, Slot result = {}, std::array<Slot, 4> inputs = {});
  Instruction& last() { return program_.code.back(); }
  void copy(Slot to, Slot from);
  // Stores a value of the type in an operand, extended if the register is wider.
  void write(const Operand& operand, Slot value, Type type);
  void write(Slot value, Type type) { write(operand(0), value, type); }

  void offer_fusion(Slot left, Slot right);
  const FusibleProduct* fusible(Slot slot) const;
  void forget_products() { products_.clear(); }

 private:
  Slot register_named(const Operand& operand, Type type);
  bool is_temporary(Slot slot) const;

  Program& program_;
  Symbols& symbols_;
  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  size_t operand_count_ = 0;
  size_t operands_used_ = 0;
  size_t first_instruction_ = 0;
  uint8_t category_ = PTXSIM_INTEGER;
  Slot guard_;
  Origin origin_;
  std::vector<uint32_t> temporary_rows_;
  size_t temporaries_used_ = 0;
  std::vector<FusibleProduct> products_;
  std::optional<FusibleProduct> new_product_;
};

}  // namespace kernelc::ptxsim
