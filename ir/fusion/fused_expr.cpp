#include "ir/fusion/fused_expr.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <kernelc/elements.hpp>

namespace kernelc::ir {
namespace {

std::string_view cut(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  const std::string_view first = text.substr(0, end);
  text = end == std::string_view::npos ? "" : text.substr(end + separator.size());
  return first;
}

std::optional<int> slot_of(std::string_view word) {
  constexpr int kMostSlots = 1 << 20;
  int slot = -1;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), slot);
  if (error != std::errc() || end != word.end() || slot < 0 || slot > kMostSlots) return std::nullopt;
  return slot;
}

// `values` has the number of each earlier line's value, or nothing for a line that has none.
std::optional<FusedExpr::Instruction> read_line(std::string_view line,
                                                const std::vector<std::optional<int>>& values) {
  FusedExpr::Instruction read{std::string(cut(line, " "))};
  const kc_element_info* element = element_named(cut(line, " "));
  if (element == nullptr || line.empty()) return std::nullopt;
  read.type = element->element;
  if (!line.starts_with('%')) read.literal = cut(line, " ");
  while (!line.empty()) {
    const std::string_view word = cut(line, " ");
    const std::optional<int> operand = word.starts_with('%') ? slot_of(word.substr(1)) : std::nullopt;
    if (!operand || *operand >= std::ssize(values) || !values[*operand]) return std::nullopt;
    read.operands.push_back(*values[*operand]);
  }
  const bool is_sink = read.opcode == "store" || read.opcode == "yield";
  if (is_sink && read.operands.size() != 1) return std::nullopt;
  if ((read.opcode == "load" || read.opcode == "store") && !slot_of(read.literal)) return std::nullopt;
  return read;
}

}  // namespace

int FusedExpr::add(Instruction instruction) {
  const auto [place, is_new] = numbers_.try_emplace(instruction, instructions_.size());
  if (is_new) instructions_.push_back(std::move(instruction));
  return place->second;
}

int FusedExpr::apply(std::string opcode, kc_element type, std::vector<int> operands) {
  return add({std::move(opcode), type, std::move(operands)});
}

int FusedExpr::real(kc_element type, double value) { return add({"const", type, {}, fmt::to_string(value)}); }

int FusedExpr::cast(kc_element type, int value) {
  return this->type(value) == type ? value : apply("cast", type, {value});
}

std::vector<int> FusedExpr::append(const FusedExpr& other, const Substitute& substitute) {
  std::vector<int> numbers;
  for (Instruction instruction : other.instructions_) {
    for (int& operand : instruction.operands) operand = numbers[operand];
    const bool is_given = instruction.opcode == "in" || instruction.opcode == "load";
    numbers.push_back(is_given ? substitute(instruction) : add(std::move(instruction)));
  }
  return numbers;
}

int FusedExpr::input_count() const {
  int count = 0;
  for (const Instruction& instruction : instructions_) {
    if (instruction.opcode == "load") count = std::max(count, instruction.slot() + 1);
  }
  return count;
}

FusedExpr FusedExpr::with_loads(const std::function<Instruction(Instruction)>& change) const {
  FusedExpr changed;
  const std::vector<int> numbers = changed.append(
      *this, [&](const Instruction& given) { return changed.add(given.opcode == "load" ? change(given) : given); });
  for (const auto& [output, value] : stores) changed.store(output, numbers[value]);
  if (yielded) changed.yield(numbers[*yielded]);
  return changed;
}

FusedExpr FusedExpr::pruned() const {
  std::vector<bool> needed(instructions_.size());
  for (const auto& [output, value] : stores) needed[value] = true;
  if (yielded) needed[*yielded] = true;
  for (size_t i = instructions_.size(); i-- > 0;) {
    for (const int operand : instructions_[i].operands) needed[operand] = needed[operand] || needed[i];
  }
  FusedExpr kept;
  std::vector<int> numbers(instructions_.size());
  for (size_t i = 0; i < instructions_.size(); ++i) {
    if (!needed[i]) continue;
    Instruction instruction = instructions_[i];
    for (int& operand : instruction.operands) operand = numbers[operand];
    numbers[i] = kept.add(std::move(instruction));
  }
  for (const auto& [output, value] : stores) kept.store(output, numbers[value]);
  if (yielded) kept.yield(numbers[*yielded]);
  return kept;
}

std::string FusedExpr::text() const {
  std::vector<Instruction> lines = instructions_;
  for (const auto& [output, value] : stores)
    lines.push_back({"store", type(value), {value}, std::to_string(output)});
  if (yielded) lines.push_back({"yield", type(*yielded), {*yielded}});
  std::string text;
  for (const Instruction& line : lines) {
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", line.opcode, element_info(line.type).name);
    if (!line.literal.empty()) text += " " + line.literal;
    for (const int operand : line.operands) text += fmt::format(" %{}", operand);
  }
  return text;
}

std::optional<FusedExpr> FusedExpr::parse(std::string_view text) {
  FusedExpr expr;
  std::vector<std::optional<int>> values;
  while (!text.empty()) {
    std::optional<Instruction> read = read_line(cut(text, "; "), values);
    if (!read) return std::nullopt;
    std::optional<int>& value = values.emplace_back();
    if (read->opcode == "store") {
      expr.store(read->slot(), read->operands[0]);
    } else if (read->opcode == "yield") {
      expr.yield(read->operands[0]);
    } else {
      value = expr.add(std::move(*read));
    }
  }
  return expr;
}

}  // namespace kernelc::ir
