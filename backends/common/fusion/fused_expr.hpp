// Fused element-wise work, read from the text that docs/reference/plan-ops.md describes.
#pragma once

#include <array>
#include <kernelc/opcodes.hpp>
#include <vector>

#include "backends/common/checks.hpp"

namespace kernelc::backends {

enum class Opcode {
#define KC_ENUMERATOR(name, spelling, form, since) name,
  KC_OPCODES(KC_ENUMERATOR)
#undef KC_ENUMERATOR
};

std::string_view name_of(Opcode opcode);

inline bool is_narrow(kc_element element) { return is_float(element) && bytes_of(element) < 4; }

// A comparison is true for the outcomes whose bits it has.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8, kAsUnsigned = 16 };

struct Instruction {
  Opcode opcode = Opcode::kConst;
  kc_element type = KC_ELEMENT_NONE;
  std::array<int, 3> operands{};  // earlier instructions
  int operand_count = 0;
  int64_t integer = 0;  // an input, output, parameter or axis; an integer constant; a comparison's Outcomes
  double real = 0;      // a float constant
};

// What an op offers to one of its fused expressions.
struct ExprContext {
  int rank = 0;
  int own_inputs = 0;  // the operands that come first, which a fused expression may not touch
  int own_outputs = 0;
  kc_element in = KC_ELEMENT_NONE;  // none if it hands over nothing
  bool yields = false;
  int handed = 1;  // how many values it hands over, if any
};

struct FusedExpr {
  FusedExpr() = default;
  FusedExpr(const plugin::Op& op, std::string_view attribute, const ExprContext& context);

  // The shape of the first tensor that it stores, else of the first that it loads.
  std::optional<Shape> range(const kc_launch& launch) const;
  // Whether the launch has its parameters, and each tensor that it loads or stores has this shape.
  bool fits(const kc_launch& launch, Shape shape) const;

  // Whether all it does is to store what it is handed, or to yield a tensor as it is. That tensor is in slot 0.
  bool only_moves() const {
    return instructions.size() == 2 && tensor_inputs.size() + outputs.size() == 1 &&
           instructions[0].opcode == (outputs.empty() ? Opcode::kLoad : Opcode::kIn);
  }

  std::string text;
  int rank = 0;
  std::vector<Instruction> instructions;
  std::vector<int> tensor_inputs;  // each once, in the order of first use
  std::vector<int> scalar_inputs;
  std::vector<int> outputs;
  int parameter_count = 0;
  kc_element yielded = KC_ELEMENT_NONE;
};

}  // namespace kernelc::backends
