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
    std::string literal;  // a slot, an axis, a constant, or the message of a `check_index`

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
  int index(int64_t axis) { return add({"index", KC_ELEMENT_I64, {}, std::to_string(axis)}); }
  // Outside the tensor its value is unspecified, which lets the tensor's own fused expression stand in for it. A
  // coordinate that is an `index` itself must be inside.
  int load_at(kc_element type, int input, std::vector<int> coordinates) {
    return add({"load_at", type, std::move(coordinates), std::to_string(input)});
  }
  // Gives `index`, and fails the call with the message unless that is from 0 to size - 1.
  int check_index(int index, int size, int place, std::string_view message);

  void store(int output, int value) { stores[output] = value; }
  void yield(int value) { yielded = value; }

  // What stands in this fused expression for an instruction of another, whose operands have been renumbered.
  using Substitute = std::function<int(const Instruction&)>;
  // Adds another fused expression's instructions, but not its stores or its yield. Gives their numbers here.
  // `substitute` is asked about each `in`, `load` and `load_at`.
  std::vector<int> append(const FusedExpr& other, const Substitute& substitute);
  // The same, but `substitute` is asked about every instruction.
  std::vector<int> append_each(const FusedExpr& other, const Substitute& substitute);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  kc_element type(int value) const { return instructions_.at(value).type; }
  // One more than the highest that it names.
  int input_count() const;

  bool has(std::string_view opcode) const;
  // For each instruction, whether a coordinate or a check needs it.
  std::vector<bool> addressing() const;

  // With the value that `change` adds to the new fused expression in place of each instruction.
  FusedExpr rewritten(const std::function<int(FusedExpr&, const Instruction&)>& change) const;
  // As a plugin takes it. Each check's message becomes a line of `messages`, a plan::Launch's `bad_index`, and the
  // place that it reports holds that line's number.
  FusedExpr with_numbered_checks(std::string& messages) const;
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
