#include "plan/opset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <kernelc/elements.hpp>
#include <kernelc/opcodes.hpp>
#include <sstream>
#include <utility>

#include "plan/ops/redefinitions.hpp"
#include "plan/ops/schema.hpp"
#include "plan/walk.hpp"

namespace kernelc::plan {
namespace {

using Reason = std::optional<std::string>;

constexpr uint32_t kUnknown = KC_PLUGIN_ABI_MINOR + 1;

uint32_t opcode_since(std::string_view word) {
#define KC_OPCODE_SINCE(name, spelling, form, since) {spelling, since},
  static const std::map<std::string_view, uint32_t> kSince{KC_OPCODES(KC_OPCODE_SINCE)};
#undef KC_OPCODE_SINCE
  // A comparison's predicate follows an underscore.
  const auto found = kSince.find(word.starts_with("cmp") ? word.substr(0, word.find('_')) : word);
  return found == kSince.end() ? kUnknown : found->second;
}

Reason why_element_is_newer(std::string_view name, uint32_t opset) {
  const kc_element_info* element = element_named(name);
  return why_newer(fmt::format("element type {}", name), element != nullptr ? element->since : kUnknown, opset);
}

Reason why_expression_is_newer(const std::string& text, uint32_t opset) {
  std::istringstream instructions(text);
  for (std::string instruction; std::getline(instructions, instruction, ';');) {
    std::string opcode;
    std::string element;
    std::istringstream(instruction) >> opcode >> element;
    if (Reason why = why_newer(fmt::format("opcode '{}'", opcode), opcode_since(opcode), opset)) return why;
    if (Reason why = why_element_is_newer(element, opset)) return why;
  }
  return std::nullopt;
}

Reason why_attribute_is_newer(const ops::OpSchema& op, const std::string& name, const Attribute& value,
                              uint32_t opset) {
  const ops::AttributeSchema* declared = op.find_attribute(name);
  const std::string what = fmt::format("attribute '{}'", name);
  if (declared == nullptr) return why_newer(what, kUnknown, opset);
  if (Reason why = why_newer(what, declared->since, opset)) return why;
  for (const ops::Redefinition& each : ops::redefinitions()) {
    if (each.op != op.name || each.attribute != name || value == Attribute(int64_t{0})) continue;
    if (Reason why = why_newer("the present meaning of " + what, each.since, opset)) return why;
  }
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) return std::nullopt;
  if (declared->kind == ops::AttributeKind::kExpression) return why_expression_is_newer(*text, opset);
  if (declared->kind != ops::AttributeKind::kEnum) return std::nullopt;
  const auto found = std::ranges::find(declared->cases, *text, &ops::EnumCase::name);
  return why_newer(fmt::format("{} = \"{}\"", name, *text),
                   found != declared->cases.end() ? found->since : kUnknown, opset);
}

// An attribute that has its default says nothing, so an older plugin can run the op without it.
void drop_newer_defaults(Op& op, uint32_t opset) {
  const ops::OpSchema* schema = ops::find_schema(op.name);
  if (schema == nullptr) return;
  for (const ops::AttributeSchema& declared : schema->attributes) {
    const auto given = op.attributes.find(std::string(declared.name));
    if (std::cmp_less_equal(declared.since, opset) || !declared.default_value || given == op.attributes.end())
      continue;
    const kc_attribute& usual = *declared.default_value;
    const Attribute value = usual.kind == KC_ATTRIBUTE_TEXT   ? Attribute(std::string(usual.text))
                            : usual.kind == KC_ATTRIBUTE_REAL ? Attribute(usual.real)
                                                              : Attribute(usual.integer);
    if (given->second == value) op.attributes.erase(given);
  }
}

// For each opaque value, the ops that write or read it.
std::vector<std::vector<int32_t>> ops_by_opaque_value(const Plan& plan) {
  std::vector<std::vector<int32_t>> groups;
  for (const Function& function : plan.functions) {
    std::map<ValueId, std::vector<int32_t>> users;
    const auto note = [&](const Step& step) {
      const auto* launch = std::get_if<Launch>(&step.action);
      if (launch == nullptr) return;
      for (const std::vector<ValueId>* side : {&launch->inputs, &launch->outputs}) {
        for (const ValueId value : *side) {
          if (function.values.at(value).kind == KC_OPERAND_OPAQUE) users[value].push_back(launch->op);
        }
      }
    };
    for (const Step& step : function.steps) walk(step, note);
    for (auto& [value, group] : users) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace

Reason why_newer(std::string_view what, uint32_t since, uint32_t opset) {
  if (since <= opset) return std::nullopt;
  if (since == kUnknown) return fmt::format("{} is unknown to this release", what);
  return fmt::format("{} needs opset {}, and the plugin declares {}", what, since, opset);
}

Reason why_types_are_newer(const Op& op, uint32_t opset) {
  for (const std::vector<Type>* side : {&op.inputs, &op.outputs}) {
    for (const Type& type : *side) {
      if (Reason why = why_element_is_newer(element_info(type.element).name, opset)) return why;
    }
  }
  return std::nullopt;
}

Reason why_op_is_newer(const Op& op, uint32_t opset) {
  const ops::OpSchema* schema = ops::find_schema(op.name);
  if (Reason why = why_newer("the op", schema != nullptr ? schema->since : kUnknown, opset)) return why;
  if (schema != nullptr) {
    for (const auto& [name, value] : op.attributes) {
      if (Reason why = why_attribute_is_newer(*schema, name, value, opset)) return why;
    }
  }
  return why_types_are_newer(op, opset);
}

void fit_to_opset(Plan& plan, uint32_t opset) {
  std::vector<int32_t> moved;
  for (Op& op : plan.ops) {
    if (op.handover) continue;
    drop_newer_defaults(op, opset);
    const Reason why = why_op_is_newer(op, opset);
    if (!why) continue;
    op.handover = fmt::format("{} doesn't take {}: {}", plan.architecture, op.name, *why);
    moved.push_back(static_cast<int32_t>(&op - plan.ops.data()));
  }
  if (moved.empty()) return;
  // Only the plugin that wrote an opaque value can read it.
  const std::vector<std::vector<int32_t>> groups = ops_by_opaque_value(plan);
  while (!moved.empty()) {
    const int32_t index = moved.back();
    moved.pop_back();
    for (const std::vector<int32_t>& group : groups) {
      if (std::ranges::count(group, index) == 0) continue;
      for (const int32_t other : group) {
        if (plan.ops[other].handover) continue;
        plan.ops[other].handover = plan.ops[index].handover;
        moved.push_back(other);
      }
    }
  }
}

}  // namespace kernelc::plan
