// Builds, prints, parses and composes the fused expressions of docs/reference/plan-ops.md.
#pragma once

#include <kernelc/plugin.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::ir {

// Each call that adds an instruction gives its number. An instruction that is there already is not added again.
class FusedExpr {
 public:
  struct Instruction {
    std::string opcode;
    kc_element type = KC_ELEMENT_NONE;
    std::vector<int> operands;
    std::string literal;  // of `in`, `load`, `const`, `parameter` and `index`

    int slot() const { return std::stoi(literal); }
    auto operator<=>(const Instruction&) const = default;
  };

  int add(Instruction instruction);
  int apply(std::string opcode, kc_element type, std::vector<int> operands);
  int in(kc_element type, int which = 0) { return add({"in", type, {}, std::to_string(which)}); }
  int load(kc_element type, int input) { return add({"load", type, {}, std::to_string(input)}); }
  // It must be a value of the type.
  int real(kc_element type, double value);
  int integer(kc_element type, int64_t value) { return add({"const", type, {}, std::to_string(value)}); }
  // Adds nothing if the value has the type.
  int cast(kc_element type, int value);
  void store(int output, int value) { stores[output] = value; }
  void yield(int value) { yielded = value; }

  // What stands for an `in` or a `load` of another fused expression in this one.
  using Substitute = std::function<int(const Instruction&)>;
  // Adds another fused expression's instructions, but not its stores or its yield. Gives their numbers here.
  std::vector<int> append(const FusedExpr& other, const Substitute& substitute);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  kc_element type(int value) const { return instructions_.at(value).type; }
  // One more than the highest that it names.
  int input_count() const;

  // With what `change` gives in place of each `load`.
  FusedExpr with_loads(const std::function<Instruction(Instruction)>& change) const;
  // Without the instructions that no store or yield needs.
  FusedExpr pruned() const;
  // The stores come last, so that an output may be the tensor of an input.
  std::string text() const;
  // Checks the form, and leaves opcodes and their types to the plugin.
  static std::optional<FusedExpr> parse(std::string_view text);

  std::map<int, int> stores;  // the value for each output
  std::optional<int> yielded;

 private:
  std::vector<Instruction> instructions_;
  std::map<Instruction, int> numbers_;
};

// An epilogue that only stores what it is handed.
inline FusedExpr storing(kc_element handed, kc_element stored) {
  FusedExpr expr;
  expr.store(0, expr.cast(stored, expr.in(handed)));
  return expr;
}

}  // namespace kernelc::ir
