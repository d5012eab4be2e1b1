// Builds fused expressions over rows and columns, and evaluates them on edge values in any layout.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/fusion/interpreter.hpp"

namespace kernelc::cpu::test {

using backends::Opcode;
using Random = std::mt19937_64;

inline constexpr std::array kFloats{KC_ELEMENT_F64,      KC_ELEMENT_F32,    KC_ELEMENT_BF16,     KC_ELEMENT_F16,
                                    KC_ELEMENT_F8E4M3FN, KC_ELEMENT_F8E5M2, KC_ELEMENT_F8E8M0FNU};
inline constexpr std::array kIntegers{KC_ELEMENT_I64, KC_ELEMENT_I32, KC_ELEMENT_I16,
                                      KC_ELEMENT_I8,  KC_ELEMENT_UI8, KC_ELEMENT_I1};

struct Arithmetic {
  Opcode opcode;
  int operands;
  bool takes_floats;
};

// Every opcode whose operands and result have one type.
std::vector<Arithmetic> arithmetic_opcodes();

// As memory would hold it. Many are zeros, infinities, NaNs, ties, and the ends of some type's range.
uint64_t edge_bits(Random& random, kc_element type);

// Each function gives the number of its instruction.
class Expr {
 public:
  int add(const backends::Instruction& instruction);
  int apply(Opcode opcode, kc_element type, const std::vector<int>& operands, int64_t outcomes = 0);
  int constant(kc_element type, uint64_t bits);
  int load(kc_element type, bool is_scalar = false);
  // The rows follow the range's, unless `row` is given.
  int load_at(kc_element type, int column, std::optional<int> row = {});
  void store(int value);
  void store_at(int value, int column);

  kc_element type_of(int value) const { return fused.instructions[value].type; }
  std::string text() const;

  backends::FusedExpr fused;
  std::vector<kc_element> inputs;
  std::vector<kc_element> outputs;
};

enum class Layouts { kDense, kStreamed, kAny };

struct Trial {
  uint64_t seed;
  int64_t rows;
  int64_t columns;
  Layouts layouts;
};

struct Written {
  kc_element type;
  std::vector<char> bytes;  // with the gaps between the rows
};

// The outputs, what is yielded, and the counter of bad indices. Each tensor ends at a page that may not be touched.
std::vector<Written> evaluate(const Machine& machine, const Expr& expr, const Trial& trial);
// Any NaN is the same as any other.
::testing::AssertionResult same_bits(const std::vector<Written>& x, const std::vector<Written>& y);

}  // namespace kernelc::cpu::test
