// Lowers stencils, reductions and thin products.
#include <bit>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/stencil/cost.hpp"
#include "ir/ops/stencil/solver_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;

std::string word(Operation* op, llvm::StringRef attribute, const char* otherwise) {
  return op->getAttr(attribute) ? ir::word_of(op->getAttr(attribute)).str() : otherwise;
}

// ---- Stencils ----

plan::Attributes points_of(Operation* op) {
  std::vector<int64_t> weights;
  llvm::transform(ir::stencil_weights(op), std::back_inserter(weights), std::bit_cast<int64_t, double>);
  return {{"offsets", ir::stencil_offsets(op)}, {"weights", weights}, {"boundary", word(op, "boundary", "zero")}};
}

plan::Attributes describe_stencil(Operation* op) {
  plan::Attributes attributes = points_of(op);
  attributes["fp64"] = word(op, "fp64", "auto");
  return attributes;
}

Shape shape_of_stencil(Lowerer& lowerer, Operation* op) {
  return lowerer.as_declared(op, lowerer.shape(op->getOperand(0)));
}

void emit_stencil(Lowerer& lowerer, Operation* op) {
  launch_by_method(lowerer, op, ir::kStencil, points_of(op), {.inputs = {lowerer.id(op->getOperand(0))}});
}

// ---- Thin products ----

void emit_thin_product(Lowerer& lowerer, Operation* op) {
  auto product = mlir::cast<ir::ThinProductOp>(op);
  plan::Launch launch;
  for (const mlir::Value operand : ir::FusedValues(op).own_inputs)
    launch.inputs.push_back(with_batch(lowerer, operand));
  launch_by_method(lowerer, op, ir::kThinProduct, {{"alpha", product.getAlpha()}, {"beta", product.getBeta()}},
                   std::move(launch), 3);
}

bool is_only_c(Operation* op, mlir::Value operand) {
  return !llvm::is_contained(op->getOperands().take_front(2), operand);
}

// ---- Reductions ----

const ir::PlanOp kReduce("reduce", ir::memory_bound);

plan::Attributes describe_dot(Operation* op) { return {{"accuracy", word(op, "accuracy", "standard")}}; }

plan::Attributes describe_reduce(Operation* op) {
  plan::Attributes attributes = describe_dot(op);
  attributes.insert({{"kind", word(op, "kind", "")}, {"axes", mlir::cast<ir::ReduceOp>(op).reduced_axes()}});
  return attributes;
}

void emit_reduce(Lowerer& lowerer, Operation* op) {
  auto reduction = mlir::cast<ir::FusedReduceOp>(op);
  const mlir::ValueRange sizes = ir::term_sizes(reduction);
  plan::Launch launch{.inputs = lowerer.ids(ir::FusedValues(op).own_inputs.drop_front(sizes.size()))};
  for (const mlir::Value size : sizes) launch.parameters.push_back(lowerer.integer(op, size));
  declare_fused_results(lowerer, op, ir::without_axes<plan::Expression>(launch.parameters, reduction.getAxes()),
                        launch.parameters);
  const ir::FusedExpr prologue = ir::FusedParts(op).exprs.at(ir::kPrologue);
  if (prologue.type(prologue.yielded.value()) == KC_ELEMENT_F64)
    launch.fp64 = reduction.getAccuracy() == "exact" ? "int64" : "native";
  plan::Attributes attributes{{"kind", reduction.getKind().str()},
                              {"accuracy", reduction.getAccuracy().str()},
                              {"rank", static_cast<int64_t>(sizes.size())},
                              {"axes", reduction.getAxes()},
                              {"factor", std::ssize(launch.inputs)}};
  launch_fused(lowerer, op, kReduce, std::move(attributes), std::move(launch));
}

constexpr auto kSolverLowerings = std::to_array<Lowering>({
    {"kc.stencil", nullptr, nullptr, nullptr, describe_stencil},
    {"kc.reduce", nullptr, nullptr, nullptr, describe_reduce},
    {"kc.dot", nullptr, nullptr, nullptr, describe_dot},
    {"kc.fused_stencil", emit_stencil, shape_of_stencil},
    {"kc.thin_product", emit_thin_product, shape_of_matmul, is_only_c},
    {"kc.fused_reduce", emit_reduce},
});

}  // namespace

std::span<const Lowering> solver_lowerings() { return kSolverLowerings; }

}  // namespace kernelc::codegen
