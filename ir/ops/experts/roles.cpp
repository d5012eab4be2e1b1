#include "ir/ops/experts/roles.hpp"

#include <fmt/ranges.h>

namespace kernelc::ir {

mlir::LogicalResult verify_roles(mlir::Operation* op, std::initializer_list<Role> roles) {
  for (const auto& [name, value, axes, elements] : roles) {
    if (!value) continue;
    const mlir::RankedTensorType type = tensor_type(value);
    if (type.getRank() == std::ssize(axes) && elements.has(type.getElementType())) continue;
    return error_at(op) << fmt::format("{} must be [{}] of {}, not ", name, fmt::join(axes, ", "), elements.text)
                        << type;
  }
  return mlir::success();
}

}  // namespace kernelc::ir
