#include "backends/common/ops/attention/attention.hpp"

#include <algorithm>
#include <cmath>

namespace kernelc::backends {
namespace {

std::optional<int> read_vector(const plugin::Op& op, std::string_view name, kc_element element,
                               OperandReader& inputs) {
  if (!op.has(name) || op.integer(name) == 0) return std::nullopt;
  require_types(inputs.tensor(1) == element, op.name());
  return inputs.count_read() - 1;
}

}  // namespace

AttentionOp::AttentionOp(const plugin::Op& op)
    : scaling(read_scaling(op, "scaling")),
      causal(op.integer("causal") != 0),
      window(op.integer("window")),
      head_size(op.integer("head_size")),
      value_size(op.integer("value_size")) {
  OperandReader inputs(op, op.inputs());
  OperandReader outputs(op, op.outputs());
  element = inputs.tensor(4);
  out = outputs.tensor(4);
  require_types(inputs.tensor(4) == element && inputs.tensor(4) == element && is_f32_or_16_bit(out) &&
                    (scaling == Scaling::kNone ? is_f32_or_16_bit(element) : element == KC_ELEMENT_F8E4M3FN),
                op.name());
  for (int i = 0; scaling != Scaling::kNone && i < 3; ++i) {
    require_types(inputs.tensor(4) == (scaling == Scaling::kMxfp8 ? KC_ELEMENT_F8E8M0FNU : KC_ELEMENT_F32),
                  op.name());
  }
  sinks_input = read_vector(op, "sinks", KC_ELEMENT_F32, inputs);
  lengths_input = read_vector(op, "lengths", KC_ELEMENT_I32, inputs);
  query_lengths_input = read_vector(op, "query_lengths", KC_ELEMENT_I32, inputs);
  inputs.finish();
  outputs.finish();
  if (op.has("scale")) scale = op.real("scale");
  require(scaling != Scaling::kDelayed && std::min({window, head_size, value_size}) >= 0 &&
              std::max(head_size, value_size) <= kLargestHead,
          op.name(), "an attribute is out of range");
}

double AttentionOp::scale_for(int64_t d) const {
  return scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(d, 1))));
}

int64_t AttentionOp::block() const {
  if (scaling == Scaling::kMxfp8) return numerics::kMxBlock;
  return scaling == Scaling::kBlock ? numerics::kScaleBlock : 0;
}

void AttentionOp::check_shapes(const kc_launch& launch) const {
  const int64_t* q = launch.inputs[0]->shape;
  const int64_t* v = launch.inputs[2]->shape;
  bool fit = v[0] == q[0] && v[1] > 0 && q[1] % v[1] == 0 &&
             has_shape(*launch.inputs[1], {v[0], v[1], v[2], q[3]}) &&
             has_shape(*launch.outputs[0], {q[0], q[1], q[2], v[3]}) && std::max(q[3], v[3]) <= kLargestHead &&
             (head_size == 0 || head_size == q[3]) && (value_size == 0 || value_size == v[3]) &&
             (!sinks_input || launch.inputs[*sinks_input]->shape[0] == q[1]) &&
             (!lengths_input || launch.inputs[*lengths_input]->shape[0] == q[0]) &&
             (!query_lengths_input || launch.inputs[*query_lengths_input]->shape[0] == q[0]);
  for (int i = 0; scaling != Scaling::kNone && i < 3; ++i) {
    std::array<int64_t, 4> blocks{};
    blocks.fill(scaling == Scaling::kTensor ? 0 : 1);
    blocks.at(i == 2 ? 2 : 3) = block();
    fit = fit && has_blocks_of(*launch.inputs[kFirstScales + i], shape_of(*launch.inputs[i]), blocks);
  }
  require_shapes(fit, "attention");
}

}  // namespace kernelc::backends
