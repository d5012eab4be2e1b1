// What the readers of ops share. A plan may come from a damaged bundle, so nothing that a kernel relies on is taken
// on trust: each reader checks an op's types when it is made, and its shapes before every launch.
#pragma once

#include <initializer_list>
#include <kernelc/plugin.hpp>

namespace kernelc::backends {

// Throws plugin::Failure, with "op: problem".
void require(bool condition, std::string_view op, std::string_view problem);
void require_types(bool condition, std::string_view op);
void require_shapes(bool condition, std::string_view op);

// The place of the attribute's text among the words.
int read_word(const plugin::Op& op, std::string_view attribute, std::initializer_list<std::string_view> words);

inline int bytes_of(kc_element element) { return element_bytes(element); }
// As the IR spells it.
inline std::string_view name_of(kc_element element) { return element_info(element).name; }

inline bool is_16_bit(kc_element element) { return element == KC_ELEMENT_F16 || element == KC_ELEMENT_BF16; }
inline bool is_f32_or_16_bit(kc_element element) { return element == KC_ELEMENT_F32 || is_16_bit(element); }
inline bool is_fp8(kc_element element) { return element == KC_ELEMENT_F8E4M3FN || element == KC_ELEMENT_F8E5M2; }
inline bool is_float(kc_element element) { return is_float_element(element); }

using Shape = std::span<const int64_t>;

inline Shape shape_of(const kc_operand& operand) { return {operand.shape, static_cast<size_t>(operand.rank)}; }
bool has_shape(const kc_operand& operand, Shape shape);
bool has_shape(const kc_operand& operand, std::initializer_list<int64_t> shape);

// A block of 0 is the whole axis, even an empty one.
inline int64_t count_blocks(int64_t size, int64_t block) { return block == 0 ? 1 : (size + block - 1) / block; }
bool has_blocks_of(const kc_operand& scales, Shape data, Shape block);

// Reads an op's inputs or outputs from the first on.
class OperandReader {
 public:
  OperandReader(const plugin::Op& op, std::span<const kc_operand_type* const> types)
      : op_(op.name()), types_(types) {}

  kc_element tensor(int rank);
  void other(kc_operand_kind kind, int rank);
  // The rank of the operand that comes next.
  int next_rank() const;
  int count_read() const { return next_; }
  bool has_more() const { return static_cast<size_t>(next_) < types_.size(); }
  void finish() const { require_types(!has_more(), op_); }

 private:
  std::string_view op_;
  std::span<const kc_operand_type* const> types_;
  int next_ = 0;
};

}  // namespace kernelc::backends
