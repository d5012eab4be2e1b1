// Gives registers their slots, in order of first use, and variables their addresses.
#include "tools/ptxsim/decode/symbols.hpp"

#include <algorithm>
#include <charconv>

#include "tools/ptxsim/device/machine.hpp"
#include "tools/ptxsim/device/memory.hpp"

namespace kernelc::ptxsim {
namespace {

using Place = const ThreadPlace&;
using SpecialValue = uint32_t (*)(Place, int);

const std::map<std::string_view, SpecialValue> kSpecialValues = {
    {"%tid", [](Place at, int axis) { return at.thread[axis]; }},
    {"%ntid", [](Place at, int axis) { return at.block_size[axis]; }},
    {"%ctaid", [](Place at, int axis) { return at.block[axis]; }},
    {"%nctaid", [](Place at, int axis) { return at.grid_size[axis]; }},
    {"%clusterid", [](Place at, int axis) { return at.block[axis] / at.cluster_size[axis]; }},
    {"%nclusterid", [](Place at, int axis) { return at.grid_size[axis] / at.cluster_size[axis]; }},
    {"%cluster_ctaid", [](Place at, int axis) { return at.block[axis] % at.cluster_size[axis]; }},
    {"%cluster_ctarank", [](Place at, int) { return at.block[0] % at.cluster_size[0]; }},
    {"%cluster_nctaid", [](Place at, int axis) { return at.cluster_size[axis]; }},
    {"%cluster_nctarank", [](Place at, int) { return at.cluster_size[0]; }},
    {"%laneid", [](Place at, int) { return at.lane; }},
    {"%warpid", [](Place at, int) { return at.warp; }},
    {"%smid", [](Place at, int) { return at.block_number % machine().multiprocessors; }},
    {"%nsmid", [](Place, int) { return machine().multiprocessors; }},
    {"%lanemask_eq", [](Place at, int) { return 1U << at.lane; }},
    {"%lanemask_lt", [](Place at, int) { return (1U << at.lane) - 1; }},
    {"%lanemask_le", [](Place at, int) { return (2U << at.lane) - 1; }},
    {"%lanemask_ge", [](Place at, int) { return ~0U << at.lane; }},
    {"%lanemask_gt", [](Place at, int) { return ~1U << at.lane; }},
    {"%dynamic_smem_size", [](Place at, int) { return at.dynamic_shared_bytes; }},
};

uint32_t number_in(const Variable& family, std::string_view name) {
  uint32_t number = ~0U;
  std::from_chars(name.begin() + family.name.size(), name.end(), number);
  return number;
}

uint32_t append(uint32_t& end, const Variable& variable) {
  const uint32_t offset = round_up(end, variable.alignment);
  end = offset + variable.size;
  return offset;
}

}  // namespace

Symbols::Symbols(Program& program, const GlobalAddresses& globals) : program_(program), globals_(globals) {
  open_scope();
  for (const Variable& variable : program.module->variables) declare(variable.name, variable);
  for (const Variable& parameter : program.kernel->parameters) {
    declare(parameter.name, parameter);
    program.parameter_offsets.push_back(append(program.parameter_bytes, parameter));
    addresses_[&parameter] = program.parameter_offsets.back();
  }
}

const Variable* Symbols::variable(std::string_view name) const {
  for (const Scope& scope : scopes_) {
    const auto found = scope.variables.find(name);
    if (found != scope.variables.end()) return found->second;
  }
  return nullptr;
}

const Label* Symbols::label(std::string_view name) const {
  for (const Scope& scope : scopes_) {
    const auto found = scope.labels.find(name);
    if (found != scope.labels.end()) return &found->second;
  }
  return nullptr;
}

Slot Symbols::new_slot(bool wide) {
  const Slot slot{program_.register_rows, wide};
  program_.register_rows += wide ? 2 : 1;
  return slot;
}

Slot Symbols::declared_register(const Variable& variable, uint32_t number) {
  std::vector<Slot>& slots = registers_[&variable];
  if (slots.size() <= number) slots.resize(number + 1);
  if (!slots[number].present()) slots[number] = new_slot(bits_of(variable.type) == 64);
  return slots[number];
}

Slot Symbols::special_register(std::string_view name) {
  const auto value = kSpecialValues.find(name.substr(0, name.find('.')));
  const int axis = name.find('.') == std::string_view::npos ? 0 : name.back() - 'x';
  if (value == kSpecialValues.end() || axis < 0 || axis > 2) return {};
  Slot& slot = special_registers_[name];
  if (!slot.present()) {
    slot = new_slot(false);
    program_.special_registers.push_back({slot, value->second, axis});
  }
  return slot;
}

const Variable* Symbols::declaration(std::string_view name) const {
  const Variable* exact = variable(name);
  if (exact != nullptr && exact->name_count == 0) return exact;
  const Variable* family = variable(name.substr(0, name.find_last_not_of("0123456789") + 1));
  return family != nullptr && number_in(*family, name) < family->name_count ? family : nullptr;
}

Slot Symbols::named_register(std::string_view name) {
  const Variable* declared = declaration(name);
  if (declared == nullptr) return special_register(name);
  if (declared->space != Space::kRegister) return {};
  return declared_register(*declared, declared->name_count == 0 ? 0 : number_in(*declared, name));
}

Slot Symbols::constant(uint64_t value, bool wide) {
  Slot& slot = constants_[{value, wide}];
  if (!slot.present()) {
    slot = new_slot(wide);
    program_.constants.push_back({slot, value});
  }
  return slot;
}

Slot Symbols::carry_flag() {
  if (!carry_flag_.present()) carry_flag_ = new_slot(false);
  return carry_flag_;
}

Space Symbols::space_of(const Variable& variable) const {
  const bool of_kernel = std::ranges::any_of(program_.kernel->parameters,
                                             [&](const Variable& parameter) { return &parameter == &variable; });
  return variable.space == Space::kParam && !of_kernel ? Space::kLocal : variable.space;
}

uint64_t Symbols::place(const Variable& variable) {
  if (const auto known = addresses_.find(&variable); known != addresses_.end()) return known->second;
  uint64_t& address = addresses_[&variable];
  if (space_of(variable) == Space::kShared) {
    address = kSharedBase + append(program_.static_shared_bytes, variable);
  } else if (space_of(variable) == Space::kLocal) {
    address = append(program_.local_bytes, variable);
  } else {
    address = globals_.at(variable.name);
  }
  return address;
}

Slot Symbols::address_of(const Variable& variable, uint64_t offset, bool wide) {
  if (variable.space != Space::kShared) return constant(place(variable) + offset, wide);
  if (variable.size != 0) {
    const uint64_t address = place(variable) + offset;
    Slot& slot = shared_addresses_[{address, wide}];
    if (!slot.present()) program_.constants.push_back({slot = new_slot(wide), address, true});
    return slot;
  }
  dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
  dynamic_shared_constants_.push_back(program_.constants.size());
  program_.constants.push_back({new_slot(wide), offset, true});
  return program_.constants.back().slot;
}

void Symbols::finish() {
  program_.static_shared_bytes = round_up(program_.static_shared_bytes, dynamic_shared_alignment_);
  program_.local_bytes = round_up(program_.local_bytes, 16);
  for (const size_t index : dynamic_shared_constants_) {
    program_.constants[index].value += kSharedBase + program_.static_shared_bytes;
  }
}

}  // namespace kernelc::ptxsim
