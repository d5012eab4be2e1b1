#include "runtime/api/types.hpp"

#include <fmt/format.h>

#include <kernelc/elements.hpp>

namespace kernelc::runtime {

kc_value_kind value_kind_of(kc_operand_kind kind) {
  if (kind == KC_OPERAND_SCALAR) return KC_VALUE_SCALAR;
  return kind == KC_OPERAND_SPARSE ? KC_VALUE_SPARSE : KC_VALUE_TENSOR;
}

DLDataType dlpack_type_of(kc_element element) {
  const kc_element_info& info = element_info(element);
  return {static_cast<uint8_t>(info.dlpack_code), static_cast<uint8_t>(info.bits), 1};
}

bool is_type(DLDataType type, kc_element element) {
  const DLDataType own = dlpack_type_of(element);
  return type.code == own.code && type.bits == own.bits && type.lanes == own.lanes;
}

std::string type_text(DLDataType type) {
  for (const kc_element_info& info : kElements) {
    if (is_type(type, info.element)) return info.name;
  }
  return fmt::format("DLPack type (code {}, bits {}, lanes {})", type.code, type.bits, type.lanes);
}

plan::Type declared_type(const plan::Function& function, const plan::Parameter& parameter) {
  const plan::Type& type = function.values[parameter.entries.value_or(parameter.value)];
  const auto rank = static_cast<int32_t>(parameter.shape.size());
  if (type.kind == KC_OPERAND_SPARSE) return {KC_OPERAND_SPARSE, KC_ELEMENT_I1, rank};
  return {parameter.entries || parameter.pattern ? KC_OPERAND_SPARSE : type.kind, type.element, rank};
}

std::string filled_in(std::string message, std::string_view mark, int64_t number) {
  for (size_t at = message.find(mark); at != std::string::npos; at = message.find(mark, at)) {
    message.replace(at, mark.size(), std::to_string(number));
  }
  return message;
}

std::string type_text(const plan::Function& function, const plan::Parameter& parameter) {
  const plan::Type type = declared_type(function, parameter);
  const std::vector<int64_t>& shape = parameter.shape;
  const std::string_view element = element_info(type.element).name;
  if (type.kind == KC_OPERAND_SCALAR) return std::string(element);
  if (type.kind == KC_OPERAND_SPARSE) return fmt::format("!kc.sparse<{}x{}>", shape_text(shape), element);
  return shape.empty() ? fmt::format("tensor<{}>", element)
                       : fmt::format("tensor<{}x{}>", shape_text(shape), element);
}

std::string operand_text(const kc_operand& operand) {
  const std::span<const int64_t> shape(operand.shape, operand.rank);
  if (operand.kind != KC_OPERAND_SPARSE) return shape_text(shape);
  return fmt::format("{} with {} entries", shape_text(shape.first(2)), shape[2]);
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) {
    if (!text.empty()) text += 'x';
    text += size == plan::kDynamic ? "?" : std::to_string(size);
  }
  return text.empty() ? "of rank 0" : text;
}

}  // namespace kernelc::runtime
