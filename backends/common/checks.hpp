// What the readers of ops share. A reader derives from the struct that is generated from its op's declaration, and
// adds the rules that the declaration can't state: for types when it is made, and for shapes before every launch.
#pragma once

#include <initializer_list>
#include <kernelc/plugin.hpp>

#include "plan/ops/op_reader.hpp"

namespace kernelc::backends {

namespace ops = plan::ops;

// Throws plugin::Failure, with "op: problem".
void require(bool condition, std::string_view op, std::string_view problem);
void require_types(bool condition, std::string_view op);
void require_shapes(bool condition, std::string_view op);

// For a plugin that has every op of the plan. Throws plugin::Failure for a source op that is lowered to none.
void require_source_op(const plugin::Op& op);

// The rank of the first output, for an op whose outputs all have one rank.
int result_rank(const plugin::Op& op);

inline int bytes_of(kc_element element) { return element_bytes(element); }
// As the IR spells it.
inline std::string_view name_of(kc_element element) { return element_info(element).name; }

inline bool is_16_bit(kc_element element) { return element == KC_ELEMENT_F16 || element == KC_ELEMENT_BF16; }
inline bool is_f32_or_16_bit(kc_element element) { return element == KC_ELEMENT_F32 || is_16_bit(element); }
inline bool is_fp8(kc_element element) { return element == KC_ELEMENT_F8E4M3FN || element == KC_ELEMENT_F8E5M2; }
inline bool is_float(kc_element element) { return is_float_element(element); }

using Shape = std::span<const int64_t>;

using ops::shape_of;
bool has_shape(const kc_operand& operand, Shape shape);
bool has_shape(const kc_operand& operand, std::initializer_list<int64_t> shape);

// A block of 0 is the whole axis, even an empty one.
inline int64_t count_blocks(int64_t size, int64_t block) { return block == 0 ? 1 : (size + block - 1) / block; }
bool has_blocks_of(const kc_operand& scales, Shape data, Shape block);

// The launch with its operands named. Throws unless they keep to the op's declaration, and to its reader's
// check_shapes if it has one.
template <class Op>
typename Op::Launch checked_launch(const Op& op, const kc_launch& given) {
  typename Op::Launch launch = op.name_operands(given);
  if constexpr (requires { &Op::check_shapes; }) op.check_shapes(launch);
  return launch;
}

}  // namespace kernelc::backends
