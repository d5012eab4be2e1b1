#include "backends/common/ops/sparse/sparse_ops.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

// The operands of an op whose first input is a format.
class Operands {
 public:
  explicit Operands(const plugin::Op& op) : inputs(op, op.inputs()), outputs(op, op.outputs()), name_(op.name()) {
    inputs.other(KC_OPERAND_OPAQUE, 3);
  }

  // The type of the next `count` operands, which must be one.
  kc_element floats(OperandReader& reader, int rank, int count = 1) const {
    const kc_element element = reader.tensor(rank);
    require_types(element == KC_ELEMENT_F64 || is_f32_or_16_bit(element), name_);
    for (int i = 1; i < count; ++i) require_types(reader.tensor(rank) == element, name_);
    return element;
  }

  void finish() const {
    inputs.finish();
    outputs.finish();
  }

  OperandReader inputs;
  OperandReader outputs;

 private:
  std::string_view name_;
};

// The sizes of a launch whose first input is a format, and whose second has the heads.
struct Sizes {
  explicit Sizes(const kc_launch& launch)
      : rows(launch.inputs[0]->shape[0]),
        columns(launch.inputs[0]->shape[1]),
        entries(launch.inputs[0]->shape[2]),
        heads(launch.inputs[1]->shape[1]) {}

  bool are_values(const kc_operand* operand) const { return has_shape(*operand, {entries, heads}); }
  bool are_rows(const kc_operand* operand, int64_t d) const { return has_shape(*operand, {rows, heads, d}); }
  bool are_columns(const kc_operand* operand, int64_t d) const { return has_shape(*operand, {columns, heads, d}); }

  bool are_q_and_k(const kc_operand* const* both) const {
    return are_rows(both[0], both[0]->shape[2]) && are_columns(both[1], both[0]->shape[2]);
  }

  int64_t rows;
  int64_t columns;
  int64_t entries;
  int64_t heads;
};

}  // namespace

SparseFormatOp::SparseFormatOp(const plugin::Op& op)
    : blocks(op.integer("blocks") != 0), transposed(op.integer("transposed") != 0) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  inputs.other(KC_OPERAND_SPARSE, 3);
  outputs.other(KC_OPERAND_OPAQUE, 3);
  inputs.finish();
  outputs.finish();
}

void SparseFormatOp::check_shapes(const kc_launch& launch) {
  const Shape shape = shape_of(*launch.inputs[0]);
  require_shapes(has_shape(*launch.outputs[0], shape), "sparse.format");
  require(std::ranges::max(shape) < INT32_MAX, "sparse.format",
          "a sparse matrix must have fewer than 2^31 - 1 rows, columns and entries");
}

SddmmOp::SddmmOp(const plugin::Op& op) : scale(op.real("scale")) {
  Operands operands(op);
  element = operands.floats(operands.inputs, 3, 2);
  out = operands.floats(operands.outputs, 2);
  operands.finish();
}

void SddmmOp::check_shapes(const kc_launch& launch) {
  const Sizes sizes(launch);
  require_shapes(sizes.are_q_and_k(launch.inputs + 1) && sizes.are_values(launch.outputs[0]), "sparse.sddmm");
}

SparseSoftmaxOp::SparseSoftmaxOp(const plugin::Op& op) {
  Operands operands(op);
  element = operands.floats(operands.inputs, 2);
  out = operands.floats(operands.outputs, 2);
  operands.finish();
}

void SparseSoftmaxOp::check_shapes(const kc_launch& launch) {
  const Sizes sizes(launch);
  require_shapes(sizes.are_values(launch.inputs[1]) && sizes.are_values(launch.outputs[0]), "sparse.softmax");
}

SpmmOp::SpmmOp(const plugin::Op& op) {
  Operands operands(op);
  values = operands.floats(operands.inputs, 2);
  element = operands.floats(operands.inputs, 3);
  out = operands.floats(operands.outputs, 3);
  require_types(sum_type_of(values) == sum_type_of(element), op.name());
  operands.finish();
}

void SpmmOp::check_shapes(const kc_launch& launch) {
  const Sizes sizes(launch);
  const int64_t d = launch.inputs[2]->shape[2];
  require_shapes(sizes.are_values(launch.inputs[1]) && sizes.are_columns(launch.inputs[2], d) &&
                     sizes.are_rows(launch.outputs[0], d),
                 "sparse.spmm");
}

SparseAttentionOp::SparseAttentionOp(const plugin::Op& op)
    : scale(op.real("scale")),
      softmax(op.integer("softmax") != 0),
      has_lse(op.outputs().size() > 1),
      head_size(op.integer("head_size")),
      value_size(op.integer("value_size")) {
  Operands operands(op);
  element = operands.floats(operands.inputs, 3, 3);
  out = operands.floats(operands.outputs, 3);
  const kc_element sums = sum_type_of(element);
  if (has_lse) require_types(softmax && operands.outputs.tensor(2) == sums, op.name());
  operands.outputs.finish();
  scores = FusedExpr(op, "scores", {2, operands.inputs.count_read(), operands.outputs.count_read(), sums, true});
  require_types(scores.yielded == sums && std::min(head_size, value_size) >= 0, op.name());
}

void SparseAttentionOp::check_shapes(const kc_launch& launch) const {
  const Sizes sizes(launch);
  const int64_t dv = launch.inputs[3]->shape[2];
  const int64_t values[] = {sizes.entries, sizes.heads};
  require_shapes(sizes.are_q_and_k(launch.inputs + 1) && sizes.are_columns(launch.inputs[3], dv) &&
                     sizes.are_rows(launch.outputs[0], dv) && scores.fits(launch, values) &&
                     (!has_lse || has_shape(*launch.outputs[1], {sizes.rows, sizes.heads})) &&
                     (head_size == 0 || head_size == launch.inputs[1]->shape[2]) &&
                     (value_size == 0 || value_size == dv),
                 "sparse.attention");
}

SparseAttentionGradOp::SparseAttentionGradOp(const plugin::Op& op)
    : scale(op.real("scale")), has_bias(op.outputs().size() > 3) {
  Operands operands(op);
  element = operands.floats(operands.inputs, 3, 4);
  const kc_element sums = sum_type_of(element);
  require_types(operands.inputs.tensor(2) == sums && operands.inputs.tensor(3) == element &&
                    operands.floats(operands.outputs, 3, 3) == element &&
                    (!has_bias || (operands.inputs.tensor(2) == sums && operands.outputs.tensor(2) == sums)),
                op.name());
  operands.finish();
}

void SparseAttentionGradOp::check_shapes(const kc_launch& launch) const {
  const Sizes sizes(launch);
  const kc_operand* const* in = launch.inputs;
  const int64_t dv = in[3]->shape[2];
  bool fit = sizes.are_q_and_k(in + 1) && sizes.are_columns(in[3], dv) && sizes.are_rows(in[4], dv) &&
             has_shape(*in[5], {sizes.rows, sizes.heads}) && sizes.are_rows(in[6], dv) &&
             (!has_bias || (sizes.are_values(in[7]) && sizes.are_values(launch.outputs[3])));
  for (int i = 0; i < 3; ++i) fit = fit && has_shape(*launch.outputs[i], shape_of(*in[i + 1]));
  require_shapes(fit, "sparse.attention_grad");
}

}  // namespace kernelc::backends
