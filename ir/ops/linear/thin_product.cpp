// An f64 product with few rows or columns is one pass over its larger operand, and needs no residues:
//
//     %y = kc.gemm %a, %x : (tensor<?x512xf64>, tensor<512x4xf64>) -> tensor<?x4xf64>
//
// becomes
//
//     %xt = kc.transpose %x {perm = [1, 0]}
//     %y = kcl.thin_product %a, %xt {epilogue = "...", methods = [["native", "..."], ["int64", "..."]]}
#include "ir/ops/linear/thin_product.hpp"

#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/linear/matmul.hpp"
#include "ir/ops/linear/thin_product.td.hpp"
#include "ir/ops/linear/triangle.hpp"
#include "ir/ops/ozaki/linear/alternatives.hpp"
#include "ir/transforms/fp64_methods.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;
using plan::constant;
using plan::Expression;

// Below this, a product is too short for the guard to prove much, and no longer a pass over one operand.
constexpr int64_t kLeastThinK = 64;

bool is_below(const Expression& size, int64_t limit) {
  return size.kind == Expression::Kind::kConstant && size.constant < static_cast<double>(limit);
}

BandwidthBoundSizes as_one_pass(const GemmProblem& sizes) {
  const Expression rows = sizes.batch * max(sizes.m, sizes.n);
  return {rows, rows * sizes.k, min(sizes.m, sizes.n)};
}

std::vector<Method> thin_methods(GemmOp op, const PassOptions& options) {
  constexpr double kTypicalRow = 4096;
  const GemmProblem sizes = problem_of(op);
  const Expression vectors =
      is_below(sizes.m, 2) || is_below(sizes.n, 2) ? constant(1) : constant(kMostThinVectors);
  const Fp64 asked = op.getFp64().value_or(Fp64::kAuto);
  // The guard of slices rejects most of a product whose terms decay, and under the normwise contract nothing may
  // fall back. Wide integers cost about as much as slices, and take any data.
  plan::Target target = target_of(op, options.target);
  if (asked == Fp64::kAuto || op.getAccuracy() == Accuracy::kNormwise)
    std::erase_if(target.units, [](const plan::Target::Unit& unit) { return unit.name.starts_with("sliced."); });
  return worth_compiling(kThinProductModel, asked, {constant(1), constant(kTypicalRow), vectors}, target);
}

Value with_k_last(mlir::OpBuilder& builder, const Matrix& operand) {
  if (operand.axes[1] < operand.axes[2]) return operand.value;
  const auto axes = llvm::filter_to_vector(operand.axes, [](int32_t axis) { return axis >= 0; });
  const auto shape = llvm::map_to_vector(axes, [&](int32_t axis) { return operand.type().getDimSize(axis); });
  return TransposeOp::create(builder, operand.value.getLoc(), operand.type().clone(shape), operand.value,
                             builder.getI64ArrayAttr(llvm::to_vector_of<int64_t>(axes)));
}

Value create_thin_product(mlir::OpBuilder& builder, GemmOp op, const std::vector<Method>& methods) {
  const Product product(op);
  llvm::SmallVector<Value> operands{with_k_last(builder, product.a), with_k_last(builder, product.b)};
  if (op.effective_beta() != 0) operands.push_back(op.getC());
  if (keeps_part_of_c(op)) operands.push_back(op.getC());
  FusedExpr epilogue;
  epilogue.store(0, TriangleMask::of(op).select(epilogue, epilogue.in(KC_ELEMENT_F64)));
  const auto rows = static_cast<int32_t>(op.getType().getRank()) - 2;
  const GemmProblem sizes{rows == 0 ? constant(1) : plan::extent(0, 0), plan::extent(0, rows),
                          plan::extent(1, rows), plan::extent(0, rows + 1)};
  return ThinProductOp::create(builder, op.getLoc(), op->getResultTypes(), operands,
                               builder.getStringAttr(epilogue.text()), builder.getF64FloatAttr(op.getAlpha()),
                               builder.getF64FloatAttr(op.effective_beta()),
                               listed_with_costs(builder, methods, kThinProductModel, as_one_pass(sizes)))
      .getResult(0);
}

}  // namespace

Thinness thinness_of(GemmOp op, const PassOptions& options) {
  const GemmProblem sizes = problem_of(op);
  if (op.is_complex() || sizes.contract.rounds_once() || options.defaults.fusion == "off" ||
      is_below(sizes.k, kLeastThinK) || thin_methods(op, options).empty()) {
    return Thinness::kNever;
  }
  if (is_below(sizes.m, kMostThinVectors + 1) || is_below(sizes.n, kMostThinVectors + 1)) return Thinness::kAlways;
  return is_below(sizes.m, INT64_MAX) && is_below(sizes.n, INT64_MAX) ? Thinness::kNever : Thinness::kSometimes;
}

void replace_by_thin_product(GemmOp op, const PassOptions& options) {
  require_size_rules(op);
  mlir::OpBuilder builder(op);
  op.getResult().replaceAllUsesWith(create_thin_product(builder, op, thin_methods(op, options)));
  op.erase();
}

// The other alternatives require what the sizes must satisfy.
void add_thin_alternatives(SelectOp select, GemmOp op, const PassOptions& options) {
  const GemmProblem sizes = problem_of(op);
  const Expression is_thin =
      min(constant(kMostThinVectors + 1) - min(sizes.m, sizes.n), sizes.k - constant(kLeastThinK - 1));
  for (const Method& method : thin_methods(op, options)) {
    auto builder = mlir::OpBuilder::atBlockEnd(select.getBody());
    auto alternative = AlternativeOp::create(builder, op.getLoc(), "thin " + method.name,
                                             print_cost(kThinProductModel.seconds(method, as_one_pass(sizes))),
                                             nullptr, builder.getStringAttr(print_cost(is_thin)));
    builder.createBlock(&alternative.getRegion());
    YieldOp::create(builder, op.getLoc(), create_thin_product(builder, op, {method}));
  }
}

void ThinProductOp::sizes(SizeRules& rules) { matmul_sizes(rules, *this); }

void ThinProductOp::lower(Lowerer& lowerer) {
  plan::Launch launch;
  for (const Value operand : FusedValues(*this).own_inputs) launch.inputs.push_back(with_batch(lowerer, operand));
  launch_by_method(lowerer, *this, kThinProduct, declared_attributes(*this), std::move(launch), 3);
}

bool ThinProductOp::may_overwrite(Value operand) { return is_neither_a_nor_b(*this, operand); }

}  // namespace kernelc::ir
