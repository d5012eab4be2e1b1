// Checks the ranks and element types of an expert op's operands and results, with messages that name their axes.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

inline bool is_narrow_float(mlir::Type type) { return type.isF32() || type.isF16() || type.isBF16(); }

struct Role {
  struct Elements {
    const char* text;
    bool (*has)(mlir::Type);
  };

  static constexpr Elements kAnything{"any type", [](mlir::Type /*type*/) { return true; }};
  static constexpr Elements kF32{"f32", [](mlir::Type type) { return type.isF32(); }};
  static constexpr Elements kI32{"i32", [](mlir::Type type) { return type.isSignlessInteger(32); }};
  static constexpr Elements kIndices{
      "i32 or i64", [](mlir::Type type) { return type.isSignlessInteger(32) || type.isSignlessInteger(64); }};
  static constexpr Elements kFloats{"f32, f16 or bf16", is_narrow_float};
  static constexpr Elements kFloatsOrFp8{"f32, f16, bf16 or FP8", [](mlir::Type type) {
                                           return is_narrow_float(type) ||
                                                  mlir::isa<mlir::Float8E4M3FNType, mlir::Float8E5M2Type>(type);
                                         }};

  const char* name;
  mlir::Value value;  // null for an operand that is left out
  std::vector<std::string_view> axes;
  Elements elements;
};

mlir::LogicalResult verify_roles(mlir::Operation* op, std::initializer_list<Role> roles);

}  // namespace kernelc::ir
