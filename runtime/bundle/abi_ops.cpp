#include "runtime/bundle/abi_ops.hpp"

namespace kernelc::runtime {
namespace {

kc_attribute abi_attribute(const std::string& name, const plan::Attribute& value) {
  kc_attribute attribute{.size = sizeof attribute, .name = name.c_str()};
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    attribute.kind = KC_ATTRIBUTE_INTEGER;
    attribute.integer = *integer;
  } else if (const auto* real = std::get_if<double>(&value)) {
    attribute.kind = KC_ATTRIBUTE_REAL;
    attribute.real = *real;
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.kind = KC_ATTRIBUTE_TEXT;
    attribute.text = text->c_str();
  } else {
    const auto& integers = std::get<std::vector<int64_t>>(value);
    attribute.kind = KC_ATTRIBUTE_INTEGERS;
    attribute.integers = integers.data();
    attribute.integer_count = integers.size();
  }
  return attribute;
}

}  // namespace

AbiOps::AbiOps(std::span<const plan::Op> ops, bool handed_over) {
  for (const plan::Op& op : ops) {
    if (op.handover.has_value() != handed_over) continue;
    AbiList<kc_attribute>& attributes = attributes_.emplace_back();
    for (const auto& [name, value] : op.attributes) attributes.add(abi_attribute(name, value));
    add({sizeof(kc_op), op.name.c_str(), attributes.data(), attributes.size(), add_types(op.inputs),
         op.inputs.size(), add_types(op.outputs), op.outputs.size()});
  }
}

const kc_operand_type* const* AbiOps::add_types(const std::vector<plan::Type>& types) {
  AbiList<kc_operand_type>& list = types_.emplace_back();
  for (const plan::Type& type : types) list.add({sizeof(kc_operand_type), type.kind, type.element, type.rank});
  return list.data();
}

}  // namespace kernelc::runtime
