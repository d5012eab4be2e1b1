#include "backends/common/checks.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace kernelc::backends {

void require(bool condition, std::string_view op, std::string_view problem) {
  if (!condition) throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("{}: {}", op, problem));
}

void require_types(bool condition, std::string_view op) {
  require(condition, op, "its operands are of the wrong number or types");
}

void require_shapes(bool condition, std::string_view op) {
  require(condition, op, "the plan gives it operands that don't fit each other");
}

int read_word(const plugin::Op& op, std::string_view attribute, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, op.text(attribute));
  require(found != words.end(), op.name(), fmt::format("its {} is unknown", attribute));
  return static_cast<int>(found - words.begin());
}

bool has_shape(const kc_operand& operand, Shape shape) { return std::ranges::equal(shape_of(operand), shape); }

bool has_shape(const kc_operand& operand, std::initializer_list<int64_t> shape) {
  return has_shape(operand, Shape(shape));
}

bool has_blocks_of(const kc_operand& scales, Shape data, Shape block) {
  for (size_t axis = 0; axis < data.size(); ++axis) {
    if (scales.shape[axis] != count_blocks(data[axis], block[axis])) return false;
  }
  return true;
}

kc_element OperandReader::tensor(int rank) {
  other(KC_OPERAND_TENSOR, rank);
  return types_[next_ - 1]->element;
}

void OperandReader::other(kc_operand_kind kind, int rank) {
  require_types(next_rank() == rank && types_[next_]->kind == kind, op_);
  ++next_;
}

int OperandReader::next_rank() const {
  require_types(has_more(), op_);
  return types_[next_]->rank;
}

}  // namespace kernelc::backends
