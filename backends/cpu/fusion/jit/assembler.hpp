// Encodes x86-64 instructions.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <vector>

#include "backends/cpu/fusion/jit/instructions.hpp"

namespace kernelc::cpu::jit {

enum Register { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15 };

// A register, general or vector as the instruction has it, or the memory at a general register plus an offset.
struct Operand {
  static Operand in(int number) { return {number}; }
  static Operand at(int base, int64_t offset) { return {base, true, static_cast<int32_t>(offset)}; }

  int number = 0;
  bool is_memory = false;
  int32_t offset = 0;
};

class Assembler {
 public:
  enum Arithmetic { kAdd = 0, kSub = 5, kCmp = 7 };
  enum Condition { kIfZero = 0x4, kIfNotZero = 0x5, kIfLess = 0xC, kIfNotLess = 0xD, kIfGreater = 0xF };

  const std::vector<uint8_t>& code() const { return code_; }
  size_t here() const { return code_.size(); }

  void vector(const Encoding& encoding, int reg, int vvvv, const Operand& rm);

  // These work on 64 bits.
  void load(Register to, const Operand& from) { general(0x8B, to, from); }
  void store(const Operand& to, Register from) { general(0x89, from, to); }
  void lea(Register to, const Operand& address) { general(0x8D, to, address); }
  void add(const Operand& to, Register from) { general(0x01, from, to); }
  void multiply(Register to, const Operand& from, int32_t factor);
  void arithmetic(Arithmetic kind, const Operand& to, int32_t value);
  void set(const Operand& to, int32_t value);
  void push(Register saved) { with_register(0x50, saved); }
  void pop(Register saved) { with_register(0x58, saved); }
  void call(const Operand& function) { general(0xFF, 2, function); }

  void jump_back(Condition condition, size_t target);
  // It gives what `land` takes, which makes the jump lead to the next instruction.
  size_t jump_ahead(Condition condition);
  void land(size_t jump) { aim(jump, here()); }

  void endbr64() { put({0xF3, 0x0F, 0x1E, 0xFA}); }
  void vzeroupper() { put({0xC5, 0xF8, 0x77}); }
  void ret() { put({0xC3}); }

 private:
  void put(std::initializer_list<int> bytes);
  void put_32(int32_t value) { put({value, value >> 8, value >> 16, value >> 24}); }
  void put_operands(int reg, const Operand& rm);
  void general(int opcode, int reg, const Operand& rm);
  void with_register(int opcode, Register number);
  void aim(size_t jump, size_t target);

  std::vector<uint8_t> code_;
};

}  // namespace kernelc::cpu::jit
