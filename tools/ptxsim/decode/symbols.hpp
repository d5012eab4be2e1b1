// Names in scope while a kernel is decoded, and the registers and addresses that they are given.
#pragma once

#include <forward_list>
#include <map>
#include <unordered_map>

#include "tools/ptxsim/decode/program.hpp"

namespace kernelc::ptxsim {

using GlobalAddresses = std::map<std::string_view, uint64_t>;

struct Label {
  uint32_t index;              // Into the table of positions that decoding fills in.
  const Statement* statement;  // For a list of branch targets.
};

class Symbols {
 public:
  Symbols(Program& program, const GlobalAddresses& globals);

  void open_scope() { scopes_.emplace_front(); }
  void close_scope() { scopes_.pop_front(); }
  void declare(std::string_view name, const Variable& variable) { scopes_.front().variables[name] = &variable; }
  void declare(std::string_view name, Label label) { scopes_.front().labels[name] = label; }

  // Each returns null, or an absent slot, for a name that is not of its kind.
  const Variable* variable(std::string_view name) const;
  const Variable* declaration(std::string_view name) const;  // Also finds "%r7" in "%r<8>".
  const Label* label(std::string_view name) const;
  Slot named_register(std::string_view name);

  Slot new_slot(bool wide);
  Slot constant(uint64_t value, bool wide);
  Slot carry_flag();

  // Call parameters live in local memory, so this can differ from the declared space.
  Space space_of(const Variable& variable) const;
  Slot address_of(const Variable& variable, uint64_t offset, bool wide);

  // Places the dynamic shared memory, now that all static variables are known.
  void finish();

 private:
  struct Scope {
    std::unordered_map<std::string_view, const Variable*> variables;
    std::unordered_map<std::string_view, Label> labels;
  };

  Slot declared_register(const Variable& variable, uint32_t number);
  Slot special_register(std::string_view name);
  uint64_t place(const Variable& variable);

  Program& program_;
  const GlobalAddresses& globals_;
  std::forward_list<Scope> scopes_;  // Innermost first.
  std::unordered_map<const Variable*, std::vector<Slot>> registers_;
  std::unordered_map<const Variable*, uint64_t> addresses_;
  std::map<std::pair<uint64_t, bool>, Slot> constants_;
  std::map<std::pair<uint64_t, bool>, Slot> shared_addresses_;
  std::map<std::string_view, Slot> special_registers_;
  std::vector<size_t> dynamic_shared_constants_;
  uint32_t dynamic_shared_alignment_ = 1;
  Slot carry_flag_;
};

}  // namespace kernelc::ptxsim
