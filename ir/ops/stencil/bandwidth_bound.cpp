// Rewrites the ops that one pass over memory does into ops with an epilogue, and lists the methods worth compiling.
#include "ir/ops/stencil/bandwidth_bound.hpp"

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"
#include "ir/ops/stencil/solver_ops.hpp"
#include "ir/transforms/alternatives.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::constant;
using plan::Expression;

// Below this, a product is too short for the guard to prove much, and no longer a pass over one operand.
constexpr int64_t kLeastThinK = 64;

// "auto" leaves native, and the best emulation if its arithmetic is faster. Which of those two runs depends on
// whether memory hides the difference. `typical` has constant sizes.
std::vector<Method> worth_compiling(Operation* op, llvm::StringRef asked, const BandwidthBoundOp& typical,
                                    const PassOptions& options) {
  const plan::Target& target = target_of(op, options.target);
  std::vector<Method> methods = fused_methods_of(target, typical.kind);
  std::erase_if(methods, [&](const Method& method) { return asked != "auto" && asked != method.name; });
  if (methods.size() <= 1) return methods;
  const Method best = std::ranges::min(methods, {}, [&](const Method& method) {
    return seconds_on(target, options.seconds.arithmetic(method, typical));
  });
  std::erase_if(methods, [&](const Method& method) { return method.name != "native" && method.name != best.name; });
  return methods;
}

// One method needs no cost.
mlir::ArrayAttr listed_with_costs(mlir::Builder& builder, const std::vector<Method>& methods,
                                  const BandwidthBoundOp& bandwidth_bound, const PassOptions& options) {
  llvm::SmallVector<mlir::Attribute> pairs;
  for (const Method& method : methods) {
    const std::string seconds =
        methods.size() == 1 ? "0" : print_cost(options.seconds.bandwidth_bound(method, bandwidth_bound));
    pairs.push_back(builder.getStrArrayAttr({method.name, seconds}));
  }
  return builder.getArrayAttr(pairs);
}

// Narrow types are native. Null, after an error, if the target lacks the method.
mlir::ArrayAttr methods_attribute(Operation* op, llvm::StringRef asked, const BandwidthBoundOp& bandwidth_bound,
                                  const BandwidthBoundOp& typical, const PassOptions& options) {
  mlir::Builder builder(op);
  const std::vector<Method> methods =
      asked.empty() ? std::vector<Method>{{"native"}} : worth_compiling(op, asked, typical, options);
  if (!methods.empty()) return listed_with_costs(builder, methods, bandwidth_bound, options);
  error_at(op) << options.target.architecture << " has no unit for fp64 = \"" << asked << '"';
  return nullptr;
}

// The product of operand's sizes, from one axis on.
Expression count_of_elements(Operation* op, int operand, int first_axis) {
  Expression count = constant(1);
  for (int axis = first_axis; axis < tensor_type(op->getOperand(operand)).getRank(); ++axis)
    count = axis == first_axis ? plan::extent(operand, axis) : std::move(count) * plan::extent(operand, axis);
  return count;
}

template <class Op>
Value create_with_epilogue(mlir::OpBuilder& builder, Operation* source, mlir::ValueRange operands, kc_element sums,
                           mlir::NamedAttrList attributes) {
  attributes.set("epilogue", builder.getStringAttr(storing(sums, element_of(source->getResult(0))).text()));
  return Op::create(builder, source->getLoc(), source->getResultTypes(), operands, attributes.getAttrs())
      .getResult(0);
}

mlir::LogicalResult rewrite(StencilOp op, const PassOptions& options) {
  const Expression taps = constant(static_cast<double>(stencil_weights(op).size()));
  const Expression points = count_of_elements(op, 0, 0);
  const mlir::ArrayAttr methods =
      methods_attribute(op, op.getFp64().value_or(""), {BandwidthBoundOp::Kind::kStencil, points, taps * points},
                        {BandwidthBoundOp::Kind::kStencil, constant(1), taps}, options);
  if (!methods) return mlir::failure();
  mlir::OpBuilder builder(op);
  op.getResult().replaceAllUsesWith(
      create_with_epilogue<FusedStencilOp>(builder, op, op.getU(), element_of(op.getU()),
                                           {{{"offsets", op.getOffsetsAttr()},
                                             {"weights", op.getWeightsAttr()},
                                             {"boundary", builder.getStringAttr(op.getBoundary().value_or("zero"))},
                                             {"methods", methods}}}));
  op.erase();
  return mlir::success();
}

// Rows of several features are better gathered whole, which only the native kernel does.
mlir::LogicalResult rewrite(SpmmOp op, const PassOptions& options) {
  if (op.getX().getType().getRank() > 1 && !op.is_emulated()) return mlir::success();
  constexpr int kEntriesAxis = 2;
  constexpr double kTypicalRow = 16;
  const bool is_exact = op.getAccuracy() == "exact";
  const mlir::ArrayAttr methods =
      methods_attribute(op, is_exact ? "int64" : op.getFp64().value_or(""),
                        {BandwidthBoundOp::Kind::kSpmv, plan::extent(0, 0), plan::extent(0, kEntriesAxis),
                         count_of_elements(op, 1, 1)},
                        {BandwidthBoundOp::Kind::kSpmv, constant(1), constant(kTypicalRow)}, options);
  if (!methods) return mlir::failure();
  mlir::OpBuilder builder(op);
  op.getResult().replaceAllUsesWith(create_with_epilogue<SpmvOp>(
      builder, op, op.getOperands(), op.is_fp64() ? KC_ELEMENT_F64 : KC_ELEMENT_F32,
      {{{"accuracy", builder.getStringAttr(is_exact ? "exact" : "standard")}, {"methods", methods}}}));
  op.erase();
  return mlir::success();
}

// ---- Thin products ----

bool is_below(const Expression& size, int64_t limit) {
  return size.kind == Expression::Kind::kConstant && size.constant < static_cast<double>(limit);
}

BandwidthBoundOp bandwidth_bound_of(const GemmSizes& sizes) {
  const Expression rows = sizes.batch * max(sizes.m, sizes.n);
  return {BandwidthBoundOp::Kind::kThinProduct, rows, rows * sizes.k, min(sizes.m, sizes.n)};
}

std::vector<Method> thin_methods(GemmOp op, const PassOptions& options) {
  constexpr double kTypicalRow = 4096;
  const GemmSizes sizes = sizes_of(op);
  const Expression vectors =
      is_below(sizes.m, 2) || is_below(sizes.n, 2) ? constant(1) : constant(kMostThinVectors);
  return worth_compiling(op, op.getFp64().value_or("auto"),
                         {BandwidthBoundOp::Kind::kThinProduct, constant(1), constant(kTypicalRow), vectors},
                         options);
}

Value with_k_last(mlir::OpBuilder& builder, const Matrix& factor) {
  if (factor.axes[1] < factor.axes[2]) return factor.value;
  const auto axes = llvm::filter_to_vector(factor.axes, [](int32_t axis) { return axis >= 0; });
  const auto shape = llvm::map_to_vector(axes, [&](int32_t axis) { return factor.type().getDimSize(axis); });
  return TransposeOp::create(builder, factor.value.getLoc(), factor.type().clone(shape), factor.value,
                             builder.getI64ArrayAttr(llvm::to_vector_of<int64_t>(axes)));
}

Value create_thin_product(mlir::OpBuilder& builder, GemmOp op, const std::vector<Method>& methods,
                          const PassOptions& options) {
  const Product product(op);
  llvm::SmallVector<Value> operands{with_k_last(builder, product.a), with_k_last(builder, product.b)};
  if (op.effective_beta() != 0) operands.push_back(op.getC());
  const auto rows = static_cast<int32_t>(op.getType().getRank()) - 2;
  const GemmSizes sizes{rows == 0 ? constant(1) : plan::extent(0, 0), plan::extent(0, rows), plan::extent(1, rows),
                        plan::extent(0, rows + 1)};
  return create_with_epilogue<ThinProductOp>(
      builder, op, operands, KC_ELEMENT_F64,
      {{{"alpha", builder.getF64FloatAttr(op.getAlpha())},
        {"beta", builder.getF64FloatAttr(op.effective_beta())},
        {"methods", listed_with_costs(builder, methods, bandwidth_bound_of(sizes), options)}}});
}

}  // namespace

Thinness thinness_of(GemmOp op, const PassOptions& options) {
  const GemmSizes sizes = sizes_of(op);
  if (op.contract() != "standard" || options.defaults.fusion == "off" || is_below(sizes.k, kLeastThinK) ||
      thin_methods(op, options).empty()) {
    return Thinness::kNever;
  }
  if (is_below(sizes.m, kMostThinVectors + 1) || is_below(sizes.n, kMostThinVectors + 1)) return Thinness::kAlways;
  return is_below(sizes.m, INT64_MAX) && is_below(sizes.n, INT64_MAX) ? Thinness::kNever : Thinness::kSometimes;
}

void replace_by_thin_product(GemmOp op, const PassOptions& options) {
  require_size_rules(op);
  mlir::OpBuilder builder(op);
  op.getResult().replaceAllUsesWith(create_thin_product(builder, op, thin_methods(op, options), options));
  op.erase();
}

// The other alternatives require what the sizes must satisfy.
void add_thin_alternatives(SelectOp select, GemmOp op, const PassOptions& options) {
  const GemmSizes sizes = sizes_of(op);
  const Expression is_thin =
      min(constant(kMostThinVectors + 1) - min(sizes.m, sizes.n), sizes.k - constant(kLeastThinK - 1));
  for (const Method& method : thin_methods(op, options)) {
    auto builder = mlir::OpBuilder::atBlockEnd(select.getBody());
    auto alternative =
        AlternativeOp::create(builder, op.getLoc(), "thin " + method.name,
                              print_cost(options.seconds.bandwidth_bound(method, bandwidth_bound_of(sizes))),
                              nullptr, builder.getStringAttr(print_cost(is_thin)));
    builder.createBlock(&alternative.getRegion());
    YieldOp::create(builder, op.getLoc(), create_thin_product(builder, op, {method}, options));
  }
}

mlir::LogicalResult rewrite_bandwidth_bound(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](Operation* op) -> mlir::WalkResult {
    if (auto stencil = mlir::dyn_cast<StencilOp>(op)) return rewrite(stencil, options);
    if (auto spmm = mlir::dyn_cast<SpmmOp>(op)) return rewrite(spmm, options);
    return mlir::success();
  };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

}  // namespace kernelc::ir
