#include "backends/cpu/fusion/jit/assembler.hpp"

#include <cstring>
#include <utility>

namespace kernelc::cpu::jit {

void Assembler::put(std::initializer_list<int> bytes) {
  for (const int byte : bytes) code_.push_back(static_cast<uint8_t>(byte));
}

// The bytes ModRM and SIB, and the displacement.
void Assembler::put_operands(int reg, const Operand& rm) {
  const bool is_short = std::in_range<int8_t>(rm.offset);
  const int mode = !rm.is_memory ? 3 : is_short ? 1 : 2;
  put({mode << 6 | (reg & 7) << 3 | (rm.number & 7)});
  if (!rm.is_memory) return;
  // As a base, the code of rsp and r12 means that a SIB byte follows.
  if ((rm.number & 7) == rsp) put({0x24});
  is_short ? put({rm.offset}) : put_32(rm.offset);
}

void Assembler::vector(const Encoding& encoding, int reg, int vvvv, const Operand& rm) {
  const int not_r = reg < 8 ? 0x80 : 0;
  const int last = (~vvvv & 15) << 3 | (encoding.is_256 ? 4 : 0) | encoding.prefix;
  if (encoding.map == Encoding::k0F && !encoding.w && rm.number < 8) {
    put({0xC5, not_r | last});
  } else {
    put({0xC4, not_r | 0x40 | (rm.number < 8 ? 0x20 : 0) | encoding.map, (encoding.w ? 0x80 : 0) | last});
  }
  put({encoding.opcode});
  put_operands(reg, rm);
  if (encoding.immediate >= 0) put({encoding.immediate});
}

void Assembler::general(int opcode, int reg, const Operand& rm) {
  put({0x48 | (reg >> 3) << 2 | rm.number >> 3, opcode});
  put_operands(reg, rm);
}

void Assembler::with_register(int opcode, Register number) {
  if (number >= r8) put({0x41});
  put({opcode | (number & 7)});
}

void Assembler::multiply(Register to, const Operand& from, int32_t factor) {
  general(0x69, to, from);
  put_32(factor);
}

void Assembler::arithmetic(Arithmetic kind, const Operand& to, int32_t value) {
  const bool is_short = std::in_range<int8_t>(value);
  general(is_short ? 0x83 : 0x81, kind, to);
  is_short ? put({value}) : put_32(value);
}

void Assembler::set(const Operand& to, int32_t value) {
  general(0xC7, 0, to);
  put_32(value);
}

// A jump is known by where it ends, and its last four bytes count from there.
void Assembler::aim(size_t jump, size_t target) {
  const auto distance = static_cast<int32_t>(static_cast<int64_t>(target) - static_cast<int64_t>(jump));
  std::memcpy(&code_[jump - sizeof distance], &distance, sizeof distance);
}

size_t Assembler::jump_ahead(Condition condition) {
  put({0x0F, 0x80 | condition});
  put_32(0);
  return here();
}

void Assembler::jump_back(Condition condition, size_t target) { aim(jump_ahead(condition), target); }

}  // namespace kernelc::cpu::jit
