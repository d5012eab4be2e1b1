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

// The type in which an op computes on what is yielded to it.
inline kc_element working_type(kc_element yielded) { return is_narrow(yielded) ? KC_ELEMENT_F32 : yielded; }

// A comparison is true for the outcomes whose bits it has.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8, kAsUnsigned = 16 };

// Marks an axis of an indexed tensor whose coordinate the fused expression computes.
inline constexpr int kComputedAxis = -1;

struct Instruction {
  Opcode opcode = Opcode::kConst;
  kc_element type = KC_ELEMENT_NONE;
  std::array<int, 3> operands{};  // earlier instructions
  int operand_count = 0;
  int64_t integer = 0;  // an input, output, parameter or axis; an integer constant; a comparison's Outcomes
  double real = 0;      // a float constant

  // For each axis of the tensor of a `load_at` or a `store_at`: the axis of the range that it follows, or
  // kComputedAxis. One that follows costs no arithmetic, since it is a stride like those of a `load`.
  std::vector<int> axes;
  std::vector<int> coordinates;  // the earlier instruction for each kComputedAxis

  bool is_indexed() const { return opcode == Opcode::kLoadAt || opcode == Opcode::kStoreAt; }
  // Its operands, and then its coordinates.
  std::vector<int> reads() const;
};

// What an op offers to one of its fused expressions.
struct ExprContext {
  int rank = 0;
  int own_inputs = 0;  // the operands that come first, which a fused expression may not touch
  int own_outputs = 0;
  kc_element in = KC_ELEMENT_NONE;  // none if it hands over nothing
  bool yields = false;
  int handed = 1;  // how many values it hands over, if any
  bool allows_store_at = false;
  bool takes_integers = false;  // whether it may yield an i64 or an i32, and not only a float
};

struct FusedExpr {
  FusedExpr() = default;
  FusedExpr(const plugin::Op& op, std::string_view attribute, const ExprContext& context);

  // The shape of the first tensor that it stores, else of the first that it loads.
  std::optional<Shape> range(const kc_launch& launch) const;
  // Whether the launch has its parameters, each tensor that it loads or stores has this shape, and each indexed
  // tensor is long enough along the axes that follow the range.
  bool fits(const kc_launch& launch, Shape shape) const;
  bool has(Opcode opcode) const;
  // For each instruction, whether it is one of these or one of them depends on it.
  std::vector<bool> needed_by(std::span<const int> values) const;
  // The same for all that the instructions `load_at`, `store_at` and `check_index` need to find their places. None
  // of that depends on `in`, so a kernel can do it before the op's own work.
  std::vector<bool> addressing() const;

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
