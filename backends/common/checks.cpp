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

void require_source_op(const plugin::Op& op) {
  if (!ops::lowers_source_op(op.name())) throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, "it has no such op");
}

int result_rank(const plugin::Op& op) {
  require(!op.outputs().empty(), op.name(), "it has no output");
  return op.outputs().front()->rank;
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

}  // namespace kernelc::backends
