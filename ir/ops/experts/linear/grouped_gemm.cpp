#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/experts/linear/cost.hpp"
#include "ir/ops/experts/roles.hpp"
#include "ir/ops/linear/matmul.hpp"

namespace kernelc::ir {

// ---- kc.grouped_gemm ----

mlir::LogicalResult GroupedGemmOp::verify() {
  if (failed(verify_roles(
          *this, {{"rows", getRows(), {"m", "k"}, Role::kFloatsOrFp8},
                  {"w", getW(), {"groups", getTransB() ? "n" : "k", getTransB() ? "k" : "n"}, Role::kFloatsOrFp8},
                  {"offsets", getOffsets(), {"groups + 1"}, Role::kIndices},
                  {"bias", getBias(), {"groups", "n"}, Role::kFloats},
                  {"the result", getResult(), {"m", "n"}, Role::kFloats}}))) {
    return mlir::failure();
  }
  const mlir::Type rows = getRows().getType().getElementType();
  const mlir::Type w = getW().getType().getElementType();
  const mlir::Type result = getResult().getType().getElementType();
  if (rows != w && (is_narrow_float(rows) || is_narrow_float(w)))
    return error_at(*this) << "rows and w must have one element type, not " << rows << " and " << w;
  if (result != rows && result.getIntOrFloatBitWidth() <= rows.getIntOrFloatBitWidth())
    return error_at(*this) << "the result's element type must be " << rows << " or wider, not " << result;
  return mlir::success();
}

void GroupedGemmOp::sizes(SizeRules& rules) {
  const Size groups = rules.of("w", getW(), 0);
  const Size columns = rules.of("w", getW(), column_axis());
  rules.equal(rules.of("rows", getRows(), 1), rules.of("w", getW(), 3 - column_axis()), "inner sizes differ");
  rules.require(1, Relation::kAtMost, groups, "w must have a group");
  rules.equal({groups.value + whole(1), "w", getW()}, rules.of("offsets", getOffsets(), 0),
              "w's groups need {left} offsets, from 0 to the end of the last, not {right}");
  if (getBias()) {
    rules.equal(groups, rules.of("bias", getBias(), 0), "the numbers of groups differ");
    rules.equal(columns, rules.of("bias", getBias(), 1), "the numbers of columns differ");
  }
  rules.result(getResult(), {rules.of(getRows())[0], columns.value});
}

std::vector<int64_t> GroupedGemmOp::operand_axes(int side) {
  if (side == 0) return {0, 1};
  return {0, column_axis(), 3 - column_axis()};
}

mlir::Value GroupedGemmOp::group_offsets() { return getOffsets(); }

// ---- kcl.grouped_matmul ----

void GroupedMatmulOp::sizes(SizeRules& rules) { matmul_sizes(rules, *this); }

void GroupedMatmulOp::lower(Lowerer& lowerer) {
  plan::Launch launch{.counters = lowerer.counters(),
                      .scaling = to_string(getScaling()),
                      .bad_offset =
                          "kc.grouped_gemm: offset {place} is bad: offsets must start at 0, never "
                          "decrease, and not pass the number of rows"};
  const plan::Expression groups = lowerer.shape(getInputs()[1])[0];
  for (const auto [index, operand] : llvm::enumerate(FusedValues(*this).own_inputs)) {
    const bool is_of_rows = index == 0 || (index == 2 && getABlock());
    plan::ValueId input = is_of_rows ? with_batch(lowerer, operand) : lowerer.id(operand);
    // The groups may share their scales.
    Shape shape = lowerer.builder.shape(input);
    if (!is_of_rows && shape.size() == 3 && std::exchange(shape[0], groups) != groups)
      input = lowerer.builder.broadcast(input, shape);
    launch.inputs.push_back(input);
  }
  plan::Attributes attributes = blocks_of_operands(*this);
  attributes.insert({{"bias", int64_t{getBias()}}, {"gated", int64_t{getGated()}}});
  launch_fused(lowerer, *this, kGroupedMatmul, std::move(attributes), std::move(launch), 3);
}

}  // namespace kernelc::ir
