// Fused element-wise work, read from the text that docs/reference/plan-ops.md describes.
#pragma once

#include <array>
#include <vector>

#include "backends/common/checks.hpp"

namespace kernelc::backends {

// Each opcode with its spelling and its form, which says what its operands are.
#define KC_OPCODES(X)                            \
  X(kIn, "in", kSource)                          \
  X(kLoad, "load", kSource)                      \
  X(kConst, "const", kSource)                    \
  X(kParameter, "parameter", kSource)            \
  X(kIndex, "index", kSource)                    \
  X(kStore, "store", kSink)                      \
  X(kYield, "yield", kSink)                      \
  X(kCast, "cast", kConversion)                  \
  X(kUnsignedCast, "unsigned_cast", kConversion) \
  X(kBitcast, "bitcast", kConversion)            \
  X(kSelect, "select", kChoice)                  \
  X(kCmpf, "cmpf", kFloatTest)                   \
  X(kCmpi, "cmpi", kIntegerTest)                 \
  X(kAddf, "addf", kFloat2)                      \
  X(kSubf, "subf", kFloat2)                      \
  X(kMulf, "mulf", kFloat2)                      \
  X(kDivf, "divf", kFloat2)                      \
  X(kRemf, "remf", kFloat2)                      \
  X(kMaximumf, "maximumf", kFloat2)              \
  X(kMinimumf, "minimumf", kFloat2)              \
  X(kMaxnumf, "maxnumf", kFloat2)                \
  X(kMinnumf, "minnumf", kFloat2)                \
  X(kCopysign, "copysign", kFloat2)              \
  X(kPowf, "powf", kFloat2)                      \
  X(kAtan2, "atan2", kFloat2)                    \
  X(kFma, "fma", kFloat3)                        \
  X(kNegf, "negf", kFloat1)                      \
  X(kAbsf, "absf", kFloat1)                      \
  X(kSqrt, "sqrt", kFloat1)                      \
  X(kRsqrt, "rsqrt", kFloat1)                    \
  X(kCbrt, "cbrt", kFloat1)                      \
  X(kExp, "exp", kFloat1)                        \
  X(kExp2, "exp2", kFloat1)                      \
  X(kExpm1, "expm1", kFloat1)                    \
  X(kLog, "log", kFloat1)                        \
  X(kLog2, "log2", kFloat1)                      \
  X(kLog10, "log10", kFloat1)                    \
  X(kLog1p, "log1p", kFloat1)                    \
  X(kSin, "sin", kFloat1)                        \
  X(kCos, "cos", kFloat1)                        \
  X(kTan, "tan", kFloat1)                        \
  X(kAsin, "asin", kFloat1)                      \
  X(kAcos, "acos", kFloat1)                      \
  X(kAtan, "atan", kFloat1)                      \
  X(kSinh, "sinh", kFloat1)                      \
  X(kCosh, "cosh", kFloat1)                      \
  X(kTanh, "tanh", kFloat1)                      \
  X(kAsinh, "asinh", kFloat1)                    \
  X(kAcosh, "acosh", kFloat1)                    \
  X(kAtanh, "atanh", kFloat1)                    \
  X(kErf, "erf", kFloat1)                        \
  X(kErfc, "erfc", kFloat1)                      \
  X(kFloor, "floor", kFloat1)                    \
  X(kCeil, "ceil", kFloat1)                      \
  X(kTrunc, "trunc", kFloat1)                    \
  X(kRound, "round", kFloat1)                    \
  X(kRoundeven, "roundeven", kFloat1)            \
  X(kAddi, "addi", kInteger2)                    \
  X(kSubi, "subi", kInteger2)                    \
  X(kMuli, "muli", kInteger2)                    \
  X(kDivsi, "divsi", kInteger2)                  \
  X(kDivui, "divui", kInteger2)                  \
  X(kRemsi, "remsi", kInteger2)                  \
  X(kRemui, "remui", kInteger2)                  \
  X(kFloordivsi, "floordivsi", kInteger2)        \
  X(kCeildivsi, "ceildivsi", kInteger2)          \
  X(kCeildivui, "ceildivui", kInteger2)          \
  X(kMaxsi, "maxsi", kInteger2)                  \
  X(kMaxui, "maxui", kInteger2)                  \
  X(kMinsi, "minsi", kInteger2)                  \
  X(kMinui, "minui", kInteger2)                  \
  X(kAndi, "andi", kInteger2)                    \
  X(kOri, "ori", kInteger2)                      \
  X(kXori, "xori", kInteger2)                    \
  X(kShli, "shli", kInteger2)                    \
  X(kShrsi, "shrsi", kInteger2)                  \
  X(kShrui, "shrui", kInteger2)                  \
  X(kAbsi, "absi", kInteger1)                    \
  X(kCtlz, "ctlz", kInteger1)                    \
  X(kCttz, "cttz", kInteger1)                    \
  X(kCtpop, "ctpop", kInteger1)

enum class Opcode {
#define KC_ENUMERATOR(name, spelling, form) name,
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
