// The declarations of the plan's ops, as tables. plan_op.td explains each field.
#pragma once

#include <kernelc/plugin.h>

#include <optional>
#include <span>
#include <string_view>

namespace kernelc::plan::ops {

inline constexpr int kAnyRank = -1;

struct EnumCase {
  std::string_view name;
  int since;
  bool is_allowed;  // for this attribute
};

enum class AttributeKind { kBool, kInteger, kIntegers, kReal, kEnum, kExpression };

struct AttributeSchema {
  std::string_view name;
  AttributeKind kind;
  int since;
  bool is_required;
  std::optional<kc_attribute> default_value;
  int64_t least;  // of an integer, or of each in a list
  int64_t most;
  std::span<const EnumCase> cases;  // in the order of the C++ enum
};

// What must hold for an optional operand to be there.
struct Condition {
  enum Test { kGiven, kSet, kEquals, kDiffers };

  Test test;
  std::string_view attribute;
  std::string_view value;
};

struct OperandSchema {
  std::string_view name;
  kc_operand_kind kind;
  int rank;
  std::string_view whole_shape;                // if not empty, the operands that share it have one shape
  std::span<const std::string_view> elements;  // empty for any
  std::span<const Condition> conditions;
};

struct OperandsSchema {
  std::span<const OperandSchema> named;
  bool has_fused;  // whether those of fused expressions may follow
};

struct OpSchema {
  // Null if it has no such attribute.
  const AttributeSchema* find_attribute(std::string_view attribute) const;

  std::string_view name;
  int since;
  std::span<const std::string_view> sources;
  OperandsSchema inputs;
  OperandsSchema outputs;
  std::span<const AttributeSchema> attributes;
};

std::span<const OpSchema> schemas();
// Null if there is no such op.
const OpSchema* find_schema(std::string_view op);

// Whether an op of a source program is lowered to ops of these tables.
bool lowers_source_op(std::string_view source_op);

}  // namespace kernelc::plan::ops
