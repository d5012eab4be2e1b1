// What the generated structs are built on: the strict check of an op against its schema, and of a launch's shapes.
// A plan may come from a damaged bundle or a newer compiler, so whatever is not declared is refused.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <kernelc/plugin.hpp>
#include <type_traits>
#include <vector>

#include "plan/ops/schema.hpp"

namespace kernelc::plan::ops {

inline constexpr int kAbsent = -1;

struct OperandPlaces {
  std::vector<int> places;  // for each declared operand, its index among the op's, or kAbsent
  int own = 0;              // how many of them are there
};

// Borrows the schema and the op.
class OpReader {
 public:
  // Throws plugin::Failure, naming the attribute or the operand that disagrees with the schema.
  OpReader(const OpSchema& schema, const plugin::Op& op);

  const OperandPlaces& inputs() const { return inputs_; }
  const OperandPlaces& outputs() const { return outputs_; }

  // The attribute as given, or else its default.
  template <class T>
  T value(std::string_view name) const {
    const kc_attribute& found = *find(name);
    if constexpr (std::is_enum_v<T>) {
      return static_cast<T>(case_index(found));
    } else if constexpr (std::is_floating_point_v<T>) {
      return found.real;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(found.integer);
    } else {
      return T(found.integers, found.integers + found.integer_count);
    }
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const;
  // Null if it is absent and has no default.
  const kc_attribute* find(std::string_view name) const;
  size_t case_index(const kc_attribute& attribute) const;
  void check_attribute(const kc_attribute& attribute) const;
  bool holds(const Condition& condition, bool has_more_operands) const;
  void check_operand(const OperandSchema& declared, const kc_operand_type& type, std::string_view side);
  OperandPlaces place_operands(const OperandsSchema& declared, std::span<const kc_operand_type* const> types,
                               std::string_view side);

  const OpSchema& schema_;
  plugin::Op op_;
  std::vector<std::pair<std::string_view, int>> whole_shape_ranks_;
  OperandPlaces inputs_;
  OperandPlaces outputs_;
};

// ---- Launches. These run before every launch, so only their failures are out of line. ----

inline std::span<const int64_t> shape_of(const kc_operand& operand) {
  return {operand.shape, static_cast<size_t>(operand.rank)};
}

// An older host's kc_launch is shorter. The fields that it lacks are 0 in the copy.
inline kc_launch whole_launch(const kc_launch& given) {
  if (given.size >= sizeof(kc_launch)) return given;
  kc_launch whole{};
  std::memcpy(&whole, &given, given.size);
  return whole;
}

[[noreturn]] void refuse_shape(std::string_view op, std::string_view name, const kc_operand& operand,
                               std::span<const int64_t> expected);
[[noreturn]] void refuse_size(std::string_view op, std::string_view name, const kc_operand& operand, int axis,
                              int64_t expected);
[[noreturn]] void refuse_parameters(std::string_view op, size_t given, size_t expected);

inline void require_shape(std::string_view op, std::string_view name, const kc_operand& operand,
                          std::span<const int64_t> expected) {
  if (!std::ranges::equal(shape_of(operand), expected)) refuse_shape(op, name, operand, expected);
}

inline void require_size(std::string_view op, std::string_view name, const kc_operand& operand, int axis,
                         int64_t expected) {
  if (operand.shape[axis] != expected) refuse_size(op, name, operand, axis, expected);
}

inline void require_parameters(std::string_view op, const kc_launch& launch, size_t count) {
  if (launch.parameter_count < count) refuse_parameters(op, launch.parameter_count, count);
}

}  // namespace kernelc::plan::ops
