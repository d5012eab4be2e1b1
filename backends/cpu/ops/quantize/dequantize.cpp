// The op `dequantize`: a fused expression that multiplies the data by the scales, which are spread out and handed
// to it.
#include "backends/common/ops/core/row_ops.hpp"
#include "backends/cpu/core/patches.hpp"

namespace kernelc::cpu {
namespace {

using backends::Opcode;

backends::FusedExpr scaling_expr(const backends::DequantizeOp& op) {
  const kc_element working = op.out == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  backends::FusedExpr expr;
  expr.instructions = {
      {Opcode::kLoad, op.data},         {Opcode::kCast, working, {0}, 1},    {Opcode::kIn, KC_ELEMENT_F32},
      {Opcode::kCast, working, {2}, 1}, {Opcode::kMulf, working, {1, 3}, 2}, {Opcode::kCast, op.out, {4}, 1},
      {Opcode::kStore, op.out, {5}, 1}};
  return expr;
}

class Dequantize : public OperationOf<backends::DequantizeOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const kc_launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const kc_launch& launch) const override {
    ExprArguments arguments = expr_.bind(launch);
    Strided scales = backends::strided_of(*launch.inputs[1]);
    Axes axes(backends::shape_of(*launch.outputs[0]));
    axes.add(arguments, expr_.slots());
    axes.add_blocked(scales, op_.block);
    axes.simplify();
    const Patches patches = Patches::fitting(axes);
    team(launch).run(launch, patches.tasks(), [&](int64_t task, char* scratch) {
      Evaluator evaluator(expr_, arguments, scratch + kScaleBytes);
      patches.each(task, [&](const Patch& patch) {
        const Handed spread = spread_scales(scales, axes.blocks(), patch, reinterpret_cast<float*>(scratch));
        evaluator.run(patch.first, patch.rows, patch.columns, spread);
      });
    });
  }

 private:
  static constexpr int64_t kScaleBytes = Patches::kPlaces * sizeof(float);

  Team team(const kc_launch& launch) const {
    return team_for(machine_, launch, expr_.cycles(), kScaleBytes + expr_.scratch_bytes());
  }

  float scale_at(const Strided& scales, int64_t offset) const {
    return op_.scales == KC_ELEMENT_F32 ? static_cast<const float*>(scales.data)[offset]
                                        : static_cast<const numerics::E8M0*>(scales.data)[offset].to_float();
  }

  Handed spread_scales(const Strided& scales, const Axes::Sizes& blocks, const Patch& patch, float* to) const {
    const int64_t stride = scales.strides[kColumnAxis];
    const int64_t width = stride == 0 ? patch.columns : blocks[kColumnAxis];
    const int64_t first_width = stride == 0 ? width : width - patch.first.at[kColumnAxis] % width;
    Place block = patch.first;
    for (int axis = 0; axis < backends::kAxes; ++axis) block.at[axis] /= blocks[axis];
    for (int64_t row = 0; row < patch.rows; ++row) {
      block.at[kRowAxis] = (patch.first.at[kRowAxis] + row) / blocks[kRowAxis];
      int64_t offset = block.offset_in(scales);
      for (int64_t column = 0, end = first_width; column < patch.columns;
           column = end, end += width, offset += stride) {
        fill(to + row * patch.columns + column, lesser(end, patch.columns) - column, scale_at(scales, offset));
      }
    }
    return {to, patch.columns};
  }

  static void fill(float* to, int64_t count, float value) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = value;
  }

  const Interpreter expr_{machine_, scaling_expr(op_)};
};

}  // namespace

std::unique_ptr<Operation> make_dequantize(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Dequantize>(machine, op);
}

}  // namespace kernelc::cpu
