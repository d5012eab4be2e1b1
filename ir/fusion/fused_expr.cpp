#include "ir/fusion/fused_expr.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <kernelc/elements.hpp>

#include "plan/bad_index.hpp"

namespace kernelc::ir {
namespace {

std::string_view cut(std::string_view& text, std::string_view separator) {
  const size_t end = text.find(separator);
  const std::string_view first = text.substr(0, end);
  text = end == std::string_view::npos ? "" : text.substr(end + separator.size());
  return first;
}

std::optional<int> slot_of(std::string_view token) {
  constexpr int kMostSlots = 1 << 20;
  int slot = -1;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), slot);
  if (error != std::errc() || end != token.end() || slot < 0 || slot > kMostSlots) return std::nullopt;
  return slot;
}

bool has_slot(std::string_view opcode) {
  return opcode.starts_with("load") || opcode.starts_with("store") || opcode == "index";
}

// A message must be one token of the text. So a space becomes '+', and these become '=' and two hexadecimal digits.
bool needs_escape(char each) { return std::string_view("+=;%").find(each) != std::string_view::npos; }

std::string message_of(const FusedExpr::Instruction& check) {
  const std::string& token = check.literal;
  std::string message;
  for (size_t i = 0; i < token.size(); ++i) {
    message += token[i] == '+' ? ' ' : token[i];
    if (token[i] != '=' || i + 2 >= token.size()) continue;
    std::from_chars(token.data() + i + 1, token.data() + i + 3, message.back(), 16);
    i += 2;
  }
  std::ranges::replace(message, '\n', ' ');
  return message;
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
    const std::string_view token = cut(line, " ");
    const std::optional<int> operand = token.starts_with('%') ? slot_of(token.substr(1)) : std::nullopt;
    if (!operand || *operand >= std::ssize(values) || !values[*operand]) return std::nullopt;
    read.operands.push_back(*values[*operand]);
  }
  const bool is_sink = read.opcode == "store" || read.opcode == "yield";
  if (is_sink && read.operands.size() != 1) return std::nullopt;
  if (has_slot(read.opcode) && !slot_of(read.literal)) return std::nullopt;
  if (read.opcode == "check_index" && read.operands.size() != 3) return std::nullopt;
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

int FusedExpr::check_index(int index, int size, int place, std::string_view message) {
  std::string token;
  for (const char each : message)
    token += needs_escape(each) ? fmt::format("={:02x}", each) : std::string(1, each == ' ' ? '+' : each);
  return add({"check_index", KC_ELEMENT_I64, {index, size, place}, std::move(token)});
}

std::vector<int> FusedExpr::append(const FusedExpr& other, const Substitute& substitute) {
  return append_each(other, [&](const Instruction& each) {
    return each.opcode == "in" || each.opcode.starts_with("load") ? substitute(each) : add(each);
  });
}

std::vector<int> FusedExpr::append_each(const FusedExpr& other, const Substitute& substitute) {
  std::vector<int> numbers;
  for (Instruction instruction : other.instructions_) {
    for (int& operand : instruction.operands) operand = numbers[operand];
    numbers.push_back(substitute(instruction));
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

bool FusedExpr::has(std::string_view opcode) const {
  return std::ranges::find(instructions_, opcode, &Instruction::opcode) != instructions_.end();
}

std::vector<bool> FusedExpr::addressing() const {
  std::vector<bool> needed(instructions_.size());
  for (size_t i = instructions_.size(); i-- > 0;) {
    const Instruction& each = instructions_[i];
    const bool stores = each.opcode == "store_at";
    if (!needed[i] && !stores && each.opcode != "load_at" && each.opcode != "check_index") continue;
    for (size_t operand = stores ? 1 : 0; operand < each.operands.size(); ++operand)
      needed[each.operands[operand]] = true;
  }
  return needed;
}

FusedExpr FusedExpr::rewritten(const std::function<int(FusedExpr&, const Instruction&)>& change) const {
  FusedExpr changed;
  const std::vector<int> numbers =
      changed.append_each(*this, [&](const Instruction& each) { return change(changed, each); });
  for (const auto& [output, value] : stores) changed.store(output, numbers[value]);
  if (yielded) changed.yield(numbers[*yielded]);
  return changed;
}

FusedExpr FusedExpr::with_numbered_checks(std::string& messages) const {
  return rewritten([&](FusedExpr& changed, Instruction each) {
    if (each.opcode != "check_index") return changed.add(each);
    messages += "\n" + message_of(each);
    const int line = changed.integer(KC_ELEMENT_I64, std::ranges::count(messages, '\n') << plan::kPlaceBits);
    each.operands[2] = changed.apply("addi", KC_ELEMENT_I64, {each.operands[2], line});
    each.literal.clear();
    return changed.add(each);
  });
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
