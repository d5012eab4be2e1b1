// What an op's .td file declares, as data. tools/generate/ir_ops.py writes one schema for each op.
#pragma once

#include <mlir/IR/Operation.h>

#include "ir/dialect/attributes.hpp"
#include "plan/plan.hpp"

namespace kernelc::ir {

struct AttributeSchema {
  std::string_view name;
  std::string_view demand;  // completes "NAME must be ..."
  bool is_required = false;
  std::string_view fallback;        // of a KC_Option
  int since = 0;                    // the minor version of the plugin ABI that introduced it
  std::span<const EnumCase> cases;  // of an enum
  bool (*allows)(mlir::Attribute value) = nullptr;
  // Its value or its default, as a plugin sees it. Nothing if plugins are not told of it.
  std::optional<plan::Attribute> (*read)(mlir::Operation* op) = nullptr;
};

struct OpSchema {
  std::string_view written_as;
  int since = 0;
  std::vector<AttributeSchema> attributes;
};

mlir::LogicalResult verify_attributes(mlir::Operation* op, const OpSchema& schema);

// What a generated getter returns, as a plugin sees it.
template <class T>
std::optional<plan::Attribute> described(const T& value) {
  if constexpr (Enum<T>) {
    return to_string(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return int64_t{value};
  } else if constexpr (std::is_same_v<T, llvm::StringRef>) {
    return value.str();
  } else if constexpr (std::is_same_v<T, mlir::Attribute>) {
    return std::nullopt;
  } else {
    return value;
  }
}

template <class T>
std::optional<plan::Attribute> described(const std::optional<T>& value) {
  return value ? described(*value) : std::nullopt;
}

}  // namespace kernelc::ir
