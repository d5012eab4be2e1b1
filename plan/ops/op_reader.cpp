#include "plan/ops/op_reader.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <kernelc/elements.hpp>

namespace kernelc::plan::ops {
namespace {

[[noreturn]] void refuse_op(std::string_view op, const std::string& reason) {
  throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("{}: {}", op, reason));
}

std::pair<kc_attribute_kind, std::string_view> wire_kind_of(AttributeKind kind) {
  if (kind == AttributeKind::kReal) return {KC_ATTRIBUTE_REAL, "a real"};
  if (kind == AttributeKind::kIntegers) return {KC_ATTRIBUTE_INTEGERS, "a list of integers"};
  if (kind == AttributeKind::kEnum || kind == AttributeKind::kExpression) return {KC_ATTRIBUTE_TEXT, "a text"};
  return {KC_ATTRIBUTE_INTEGER, "an integer"};
}

bool has_known_element(const kc_operand_type& type) {
  const bool needs_element = type.kind == KC_OPERAND_TENSOR || type.kind == KC_OPERAND_SCALAR;
  return is_known_element(type.element) && (type.element != KC_ELEMENT_NONE || !needs_element);
}

}  // namespace

OpReader::OpReader(const OpSchema& schema, const plugin::Op& op) : schema_(schema), op_(op) {
  for (const kc_attribute* attribute : op.attributes()) check_attribute(*attribute);
  for (const AttributeSchema& declared : schema.attributes) {
    if (declared.is_required && !op.has(declared.name))
      refuse(fmt::format("attribute '{}' is missing", declared.name));
  }
  inputs_ = place_operands(schema.inputs, op.inputs(), "input");
  outputs_ = place_operands(schema.outputs, op.outputs(), "output");
}

void OpReader::refuse(const std::string& reason) const { refuse_op(schema_.name, reason); }

const kc_attribute* OpReader::find(std::string_view name) const {
  for (const kc_attribute* attribute : op_.attributes()) {
    if (attribute->name == name) return attribute;
  }
  const std::optional<kc_attribute>& default_value = schema_.find_attribute(name)->default_value;
  return default_value ? &*default_value : nullptr;
}

size_t OpReader::case_index(const kc_attribute& attribute) const {
  const std::span<const EnumCase> cases = schema_.find_attribute(attribute.name)->cases;
  return std::ranges::find(cases, std::string_view(attribute.text), &EnumCase::name) - cases.begin();
}

void OpReader::check_attribute(const kc_attribute& attribute) const {
  const AttributeSchema* declared = schema_.find_attribute(attribute.name);
  if (declared == nullptr) refuse(fmt::format("unknown attribute '{}'", attribute.name));
  if (find(attribute.name) != &attribute) refuse(fmt::format("attribute '{}' is given twice", attribute.name));
  const auto [kind, kind_name] = wire_kind_of(declared->kind);
  if (attribute.kind != kind) refuse(fmt::format("attribute '{}' must be {}", attribute.name, kind_name));
  if (declared->kind == AttributeKind::kEnum) {
    const size_t index = case_index(attribute);
    if (index == declared->cases.size() || !declared->cases[index].is_allowed)
      refuse(fmt::format("unknown value '{}' of attribute '{}'", attribute.text, attribute.name));
  }
  if (kind != KC_ATTRIBUTE_INTEGER && kind != KC_ATTRIBUTE_INTEGERS) return;
  for (const int64_t value : kind == KC_ATTRIBUTE_INTEGER
                                 ? std::span(&attribute.integer, 1)
                                 : std::span(attribute.integers, attribute.integer_count)) {
    if (value < declared->least || value > declared->most) {
      refuse(fmt::format("attribute '{}' holds {}, and the {} is {}", attribute.name, value,
                         value < declared->least ? "least" : "most",
                         std::clamp(value, declared->least, declared->most)));
    }
  }
}

bool OpReader::holds(const Condition& condition, bool has_more_operands) const {
  if (condition.test == Condition::kGiven) return has_more_operands;
  const kc_attribute* attribute = find(condition.attribute);
  if (condition.test != Condition::kSet)
    return (attribute->text == condition.value) == (condition.test == Condition::kEquals);
  if (attribute == nullptr) return false;
  if (attribute->kind == KC_ATTRIBUTE_INTEGER) return attribute->integer != 0;
  return attribute->kind == KC_ATTRIBUTE_REAL ? attribute->real != 0 : op_.has(condition.attribute);
}

void OpReader::check_operand(const OperandSchema& declared, const kc_operand_type& type, std::string_view side) {
  const auto refuse_operand = [&](const std::string& reason) {
    refuse(fmt::format("{} '{}' {}", side, declared.name, reason));
  };
  if (type.kind != declared.kind) refuse_operand("is the wrong kind of operand");
  int rank = declared.rank;
  if (!declared.whole_shape.empty()) {
    whole_shape_ranks_.emplace_back(declared.whole_shape, type.rank);
    rank = std::ranges::find(whole_shape_ranks_, declared.whole_shape, &std::pair<std::string_view, int>::first)
               ->second;
  }
  if (rank != kAnyRank && type.rank != rank) refuse_operand(fmt::format("has rank {}, not {}", type.rank, rank));
  const std::string_view element = element_info(type.element).name;
  if (!declared.elements.empty() && std::ranges::count(declared.elements, element) == 0)
    refuse_operand(fmt::format("has element type {}, not {}", element, fmt::join(declared.elements, " or ")));
}

OperandPlaces OpReader::place_operands(const OperandsSchema& declared,
                                       std::span<const kc_operand_type* const> types, std::string_view side) {
  for (size_t i = 0; i < types.size(); ++i) {
    if (!has_known_element(*types[i]))
      refuse(fmt::format("unknown element type {} of {} {}", static_cast<int>(types[i]->element), side, i));
    if (types[i]->rank < 0 || types[i]->rank > KC_PLUGIN_MAX_RANK)
      refuse(fmt::format("{} {} has rank {}", side, i, types[i]->rank));
  }
  OperandPlaces found;
  for (const OperandSchema& operand : declared.named) {
    const bool has_more = found.own < std::ssize(types);
    if (!std::ranges::all_of(operand.conditions, [&](const Condition& each) { return holds(each, has_more); })) {
      found.places.push_back(kAbsent);
      continue;
    }
    if (!has_more) refuse(fmt::format("{} '{}' is missing", side, operand.name));
    check_operand(operand, *types[found.own], side);
    found.places.push_back(found.own++);
  }
  for (size_t i = found.own; i < types.size(); ++i) {
    if (!declared.has_fused) refuse(fmt::format("it has {} {}s, not {}", types.size(), side, found.own));
    if (types[i]->kind != KC_OPERAND_TENSOR && types[i]->kind != KC_OPERAND_SCALAR)
      refuse(fmt::format("{} {} is neither a tensor nor a scalar", side, i));
  }
  return found;
}

void refuse_shape(std::string_view op, std::string_view name, const kc_operand& operand,
                  std::span<const int64_t> expected) {
  refuse_op(op, fmt::format("the plan gives it operands that don't fit each other: {} is [{}], not [{}]", name,
                            fmt::join(shape_of(operand), ", "), fmt::join(expected, ", ")));
}

void refuse_size(std::string_view op, std::string_view name, const kc_operand& operand, int axis,
                 int64_t expected) {
  kc_operand fitting = operand;
  fitting.shape[axis] = expected;
  refuse_shape(op, name, operand, shape_of(fitting));
}

void refuse_parameters(std::string_view op, size_t given, size_t expected) {
  refuse_op(op, fmt::format("the plan gives it {} parameters, not {}", given, expected));
}

}  // namespace kernelc::plan::ops
