// A kernel in the form that is executed: calls inlined, operands resolved, and a handler for each instruction.
#pragma once

#include <any>
#include <bit>
#include <string>
#include <vector>

#include "tools/ptxsim/ptx/syntax.hpp"
#include "tools/ptxsim/ptxsim.h"

namespace kernelc::ptxsim {

inline constexpr int kLanes = 32;
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};
template <class T>
using PerLane = std::array<T, kLanes>;

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr int first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

template <class Visit>
void for_lanes(LaneMask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

// A place in a warp's register file: one 32-bit word for each lane, or one 64-bit word if it is wide.
// Literals and special registers have slots too. A predicate is 0 or 1; the spare bits of an 8-bit or 16-bit
// register are unspecified.
struct Slot {
  uint32_t row : 31 = 0;  // Row 0 takes discarded results, and stands for an absent operand.
  uint32_t wide : 1 = 0;

  bool present() const { return row != 0; }
  bool operator==(const Slot&) const = default;
};
inline constexpr size_t kRowBytes = kLanes * sizeof(uint32_t);

class Warp;
struct Instruction;

// Executes an instruction for the lanes, and returns those that must wait and try it again.
using Handler = LaneMask (*)(Warp& warp, const Instruction& instruction, LaneMask lanes);

enum class Flow : uint8_t { kNext, kBranch, kExit };

// The class of the extra steps of an instruction that is executed in several.
inline constexpr uint8_t kUncounted = PTXSIM_INSTRUCTION_CLASSES;

struct Instruction {
  Handler run = nullptr;
  Slot result;
  std::array<Slot, 4> inputs;
  Slot guard;
  bool guard_negated = false;
  Flow flow = Flow::kNext;
  uint8_t category = kUncounted;
  bool starts_basic_block = false;
  bool touches_wgmma_registers = false;
  uint32_t target = 0;
  uint32_t rank = 0;  // Of diverged lanes, those at the lowest rank run first.
  std::any details;   // What else the handler needs.

  template <class T>
  const T& detail() const {
    return *std::any_cast<T>(&details);
  }
};

// What an instruction came from; read only for checks and reports.
struct Origin {
  Location location;
  std::vector<Slot> reads;
  std::vector<Slot> writes;
  std::string_view opcode;
};

struct ThreadPlace {
  Extent thread, block_size, block, grid_size;
  uint32_t lane, warp, block_number, dynamic_shared_bytes;
  Extent cluster_size;
};

struct SpecialRegister {
  Slot slot;
  uint32_t (*value)(const ThreadPlace& place, int axis);
  int axis;
};

struct Constant {
  Slot slot;
  uint64_t value;
  bool is_shared_address = false;  // Each block adds its rank.
};

struct Program {
  const ModuleSyntax* module = nullptr;
  const FunctionSyntax* kernel = nullptr;
  std::vector<Instruction> code;
  std::vector<Origin> origins;  // One for each instruction.
  std::vector<Constant> constants;
  std::vector<SpecialRegister> special_registers;
  std::vector<uint32_t> parameter_offsets;
  uint32_t parameter_bytes = 0;
  uint32_t register_rows = 2;
  uint32_t local_bytes = 0;
  uint32_t static_shared_bytes = 0;  // With the padding before the dynamic part.
  uint32_t cta_group = 0;            // The blocks that each tcgen05 operation spans; 0 without any.
};

// "file.cu:12, PTX line 80 `ld.global.u32 %r1, [%rd2]`"
std::string describe(const Location& location, const ModuleSyntax& module);

// Sets `rank` and `starts_basic_block`.
void rank_instructions(std::vector<Instruction>& code);

}  // namespace kernelc::ptxsim
