// The op `dequantize`: a fused expression that multiplies the data by the scales, which are spread out and handed
// to it.
#include "backends/common/ops/quantize/quantize.hpp"
#include "backends/cpu/core/patches.hpp"

namespace kernelc::cpu {
namespace {

using backends::Opcode;

backends::FusedExpr scaling_expr(const backends::DequantizeOp& op) {
  const kc_element working = op.types.out.element == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  backends::FusedExpr expr;
  expr.instructions = {{Opcode::kLoad, op.types.data.element},
                       {Opcode::kCast, working, {0}, 1},
                       {Opcode::kIn, KC_ELEMENT_F32},
                       {Opcode::kCast, working, {2}, 1},
                       {Opcode::kMulf, working, {1, 3}, 2},
                       {Opcode::kCast, op.types.out.element, {4}, 1},
                       {Opcode::kStore, op.types.out.element, {5}, 1}};
  return expr;
}

class Dequantize : public OperationOf<backends::DequantizeOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    ExprArguments arguments = expr_.bind(launch);
    Strided scales = backends::strided_of(launch.scales);
    Axes axes(launch.sizes.shape);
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

  Team team(const Launch& launch) const {
    return team_for(machine_, launch.sizes.shape, expr_.cycles(), kScaleBytes + expr_.scratch_bytes());
  }

  float scale_at(const Strided& scales, int64_t offset) const {
    return op_.types.scales.element == KC_ELEMENT_F32
               ? static_cast<const float*>(scales.data)[offset]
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
