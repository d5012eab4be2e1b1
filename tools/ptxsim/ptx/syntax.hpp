// The syntax tree of a PTX module. Every name is a view of the module's text.
#pragma once

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "tools/ptxsim/ptx/types.hpp"

namespace kernelc::ptxsim {

struct Operand {
  enum Kind : uint8_t {
    kName,     // name + value
    kInteger,  // value
    kFloat32,  // value holds the bits
    kFloat64,
    kAddress,  // [items]
    kVector,   // {items}
    kList,     // (items)
    kPair,     // items[0]|items[1]
  };
  Kind kind = kName;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;
  std::vector<Operand> items;
};

// The bits of a literal as a value of the type.
uint64_t literal_bits(const Operand& literal, Type type);

struct Variable {
  std::string_view name;
  Space space = Space::kRegister;
  Type type = Type::kB32;
  uint32_t alignment = 1;
  uint64_t size = 0;        // In bytes; 0 for an array without a size.
  uint32_t name_count = 0;  // The N of "%r<N>".
  std::vector<Operand> initializer;
};

struct Location {
  std::string_view text;
  uint32_t ptx_line = 0;
  uint32_t file = 0;  // 0 without a .loc directive.
  uint32_t line = 0;
};

struct Statement {
  enum Kind : uint8_t { kInstruction, kLabel, kBranchTargets, kVariable, kOpenScope, kCloseScope };
  Kind kind = kInstruction;
  std::string_view name;  // The opcode or the label.
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  Operand guard;  // Its name is empty if there is none.
  Variable variable;
  Location location;
};

using Extent = std::array<uint32_t, 3>;
constexpr uint64_t volume(const Extent& extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

struct FunctionSyntax {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  Extent max_threads{};  // Zeros if not given.
  Extent required_threads{};
  Extent cluster{1, 1, 1};
  uint32_t min_blocks = 1;
  uint32_t max_registers = 0;
  std::string_view body;  // Parsed only when needed; empty for a declaration.
  uint32_t body_line = 0;
};

struct Target {
  int sm = 0;
  char suffix = 0;  // 'a' for one architecture's own features, 'f' for a family's.

  bool has_family(int first_sm) const { return suffix != 0 && sm / 10 == first_sm / 10; }
};

struct ModuleSyntax {
  Target target;
  std::vector<Variable> variables;
  std::map<std::string_view, FunctionSyntax> functions;
  std::map<uint32_t, std::string_view> files;
};

ModuleSyntax parse_module(std::string_view text);
std::vector<Statement> parse_body(const FunctionSyntax& function);

}  // namespace kernelc::ptxsim
