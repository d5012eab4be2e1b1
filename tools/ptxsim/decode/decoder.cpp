// Turns a statement's modifiers and operands into choices and slots.
#include "tools/ptxsim/decode/decoder.hpp"

#include <algorithm>

#include "tools/ptxsim/isa/lanewise.hpp"

namespace kernelc::ptxsim {

std::string describe(const Location& location, const ModuleSyntax& module) {
  const auto file = module.files.find(location.file);
  const std::string source = file == module.files.end() ? "" : fmt::format("{}:{}, ", file->second, location.line);
  std::string text;
  for (const char c : location.text.substr(0, 120)) {
    if (c != '\t' || !text.ends_with(' ')) text += c == '\t' ? ' ' : c;
  }
  return fmt::format("{}PTX line {} `{}`", source, location.ptx_line, text);
}

void Decoder::begin(const Statement& statement) {
  statement_ = &statement;
  modifiers_ = statement.modifiers;
  operand_count_ = statement.operands.size();
  operands_used_ = temporaries_used_ = 0;
  first_instruction_ = program_.code.size();
  category_ = PTXSIM_INTEGER;
  origin_ = {.location = statement.location, .opcode = statement.name};
  new_product_.reset();
  guard_ = statement.guard.name.empty() ? Slot{} : register_named(statement.guard, Type::kPred);
}

void Decoder::end() {
  if (!modifiers_.empty()) refuse(fmt::format("unknown or misplaced modifier '.{}'", modifiers_.front()));
  if (operands_used_ < operand_count()) refuse("too many operands");
  for (const Slot written : origin_.writes) {
    std::erase_if(products_, [&](const FusibleProduct& product) {
      return product.result == written || product.left == written || product.right == written;
    });
  }
  if (new_product_) products_.push_back(*new_product_);
  if (program_.code.size() == first_instruction_) return;
  last().category = category_;
  program_.origins.resize(program_.code.size(), {.location = origin_.location});
  program_.origins[first_instruction_] = std::move(origin_);
}

void Decoder::refuse(const std::string& reason) const {
  throw Fault(CUDA_ERROR_INVALID_PTX, fmt::format("{}\n  in kernel {}\n  at {}", reason, program_.kernel->name,
                                                  describe(statement_->location, *program_.module)));
}

void Decoder::require_sm(int sm) const {
  if (target().sm < sm) refuse(fmt::format("this needs sm_{}, and the target is sm_{}", sm, target().sm));
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::expect(std::string_view modifier) { choose({modifier}); }

int Decoder::take_any(Words choices) {
  for (const std::string_view& choice : choices) {
    if (take(choice)) return &choice - choices.begin();
  }
  return -1;
}

int Decoder::choose(Words choices) {
  const int index = take_any(choices);
  if (index < 0) refuse(fmt::format("unknown form: expected a modifier such as '.{}'", *choices.begin()));
  return index;
}

std::string_view Decoder::take_starting(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier.substr(prefix.size());
  }
  return {};
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (type_named(modifier) && take(modifier)) return *type_named(modifier);
  }
  refuse("a type is missing or unknown");
}

Type Decoder::take_type(std::initializer_list<Type> allowed) {
  const Type type = take_type();
  if (std::ranges::find(allowed, type) == allowed.end()) refuse("unknown form: the instruction lacks this type");
  return type;
}

uint32_t Decoder::take_cta_group() {
  const uint32_t blocks = 1 + choose({"cta_group::1", "cta_group::2"});
  if (program_.cta_group != 0 && program_.cta_group != blocks)
    refuse("all the tcgen05 instructions of a kernel must have the same cta_group");
  return program_.cta_group = blocks;
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    if (space_named(modifier) && take(modifier)) return *space_named(modifier);
  }
  return Space::kGeneric;
}

const Operand& Decoder::operand(size_t index) {
  if (index >= operand_count()) refuse("too few operands");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_->operands[index];
}

std::span<const Operand> Decoder::elements(size_t index, size_t count) {
  const Operand& whole = operand(index);
  const auto items = whole.kind == Operand::kVector ? std::span(whole.items) : std::span(&whole, 1);
  if (items.size() != count) refuse(fmt::format("operand {} must have {} elements", index + 1, count));
  return items;
}

uint64_t Decoder::literal(size_t index) {
  if (operand(index).kind != Operand::kInteger) refuse(fmt::format("operand {} must be a literal", index + 1));
  return operand(index).value;
}

Slot Decoder::register_named(const Operand& operand, Type type) {
  const Slot slot = operand.kind == Operand::kName ? symbols_.named_register(operand.name) : Slot{};
  if (!slot.present()) refuse(fmt::format("'{}' is not a known register", operand.name));
  if (bits_of(type) == 64 && !slot.wide) refuse(fmt::format("'{}' is not a 64-bit register", operand.name));
  return slot;
}

Slot Decoder::source(const Operand& operand, Type type) {
  const bool wide = bits_of(type) == 64;
  if (operand.kind >= Operand::kAddress) refuse("expected a register or a literal");
  if (operand.kind != Operand::kName) return constant(literal_bits(operand, type), wide);
  const Variable* variable = symbols_.variable(operand.name);
  if (variable != nullptr && variable->space != Space::kRegister) {
    return symbols_.address_of(*variable, operand.value, wide);
  }
  Slot slot = register_named(operand, type);
  origin_.reads.push_back(slot);
  if (slot.wide && !wide) slot = low_word(*this, slot);
  if (operand.value != 0) slot = sum(*this, slot, constant(operand.value, wide));
  return operand.negated ? negation(*this, slot) : slot;
}

std::vector<Slot> Decoder::sources(size_t index, size_t count, Type type) {
  std::vector<Slot> slots;
  for (const Operand& element : elements(index, count)) slots.push_back(source(element, type));
  return slots;
}

Slot Decoder::destination(const Operand& operand, Type type) {
  if (operand.name == "_") return {0, bits_of(type) == 64};
  origin_.writes.push_back(register_named(operand, type));
  return origin_.writes.back();
}

std::vector<Slot> Decoder::destinations(size_t index, size_t count, Type type) {
  std::vector<Slot> slots;
  for (const Operand& element : elements(index, count)) slots.push_back(destination(element, type));
  return slots;
}

Address Decoder::address(size_t index, Space space) {
  if (operand(index).kind != Operand::kAddress || operand(index).items.empty()) refuse("expected an address");
  const Operand& base = operand(index).items[0];
  if (base.kind == Operand::kInteger) return {constant(0), space, base.value};
  const Variable* variable = symbols_.variable(base.name);
  if (variable == nullptr || variable->space == Space::kRegister) {
    return {register_named(base, Type::kB32), space, base.value};
  }
  if (space != Space::kGeneric && space != variable->space) refuse("the variable is in another state space");
  return {symbols_.address_of(*variable, 0, true), symbols_.space_of(*variable), base.value};
}

Slot Decoder::temporary(bool wide) {
  if (temporaries_used_ == temporary_rows_.size()) temporary_rows_.push_back(symbols_.new_slot(true).row);
  return {temporary_rows_[temporaries_used_++], wide};
}

bool Decoder::is_temporary(Slot slot) const {
  return std::ranges::find(temporary_rows_, uint32_t{slot.row}) != temporary_rows_.end();
}

Instruction& Decoder::emit(Handler handler, Slot result, std::array<Slot, 4> inputs) {
  program_.code.push_back({handler, result, inputs, guard_, statement_->guard.negated});
  return last();
}

void Decoder::copy(Slot to, Slot from) {
  with_word(to.wide, [&]<class T>(T) { emit(lanewise([](T value) { return value; }), to, {from}); });
}

void Decoder::write(const Operand& operand, Slot value, Type type) {
  const Slot to = destination(operand, type);
  if (to.wide && !value.wide) value = widened(*this, value, type);
  if (is_temporary(value) && last().result == value) {
    last().result = to;
  } else {
    copy(to, value);
  }
}

void Decoder::offer_fusion(Slot left, Slot right) {
  const Slot result = origin_.writes.back();
  if (!guard_.present() && result != left && result != right) new_product_ = {result, left, right};
}

const FusibleProduct* Decoder::fusible(Slot slot) const {
  const auto found = std::ranges::find(products_, slot, &FusibleProduct::result);
  return found == products_.end() ? nullptr : &*found;
}

}  // namespace kernelc::ptxsim
