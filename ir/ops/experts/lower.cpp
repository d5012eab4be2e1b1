// Lowers routing, dispatching, grouped products and combining. Passes have required what their sizes must satisfy.
#include <fmt/format.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/experts/cost.hpp"
#include "ir/ops/experts/expert_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using mlir::Value;

const ir::PlanOp kRoute("route", ir::memory_bound);
const ir::PlanOp kSortPicks("sort_picks", ir::memory_bound);
const ir::PlanOp kScatter("scatter", ir::memory_bound);
const ir::PlanOp kCombine("combine", ir::memory_bound);

// With the sizes that its type fixes.
void declare(Lowerer& lowerer, Value result, Shape shape) {
  for (const auto [axis, size] : llvm::enumerate(ir::tensor_type(result).getShape())) {
    if (!mlir::ShapedType::isDynamic(size)) shape[axis] = ir::whole(size);
  }
  lowerer.declare(result, std::move(shape));
}

plan::Launch launch_of(const Lowerer& lowerer, Operation* op) {
  return {.inputs = lowerer.ids(op->getOperands()),
          .outputs = lowerer.ids(op->getResults()),
          .location = short_place_of(op)};
}

// ---- Routing ----

plan::Attributes describe_route(Operation* op) {
  auto route = mlir::cast<ir::RouteOp>(op);
  return {{"top_k", route.getTopK().value()},
          {"score", route.getScore().value_or("softmax").str()},
          {"groups", route.getGroups().value_or(1)},
          {"top_groups", route.getTopGroups().value_or(1)},
          {"scale", route.getScale()}};
}

void emit_route(Lowerer& lowerer, Operation* op) {
  const Shape logits = lowerer.shape(op->getOperand(0));
  for (const Value result : op->getResults())
    declare(lowerer, result, {logits[0], ir::whole(mlir::cast<ir::RouteOp>(op).getTopK().value())});
  plan::Attributes attributes = describe_route(op);
  attributes["experts"] = ir::is_constant(logits[1]) ? logits[1].integer : 0;
  lowerer.builder.launch(kRoute, std::move(attributes), launch_of(lowerer, op));
}

// ---- Dispatching and combining ----

plan::Attributes describe_dispatch(Operation* op) {
  return {{"num_experts", ir::count_of(op->getAttr("num_experts"))}};
}

void emit_sort(Lowerer& lowerer, Operation* op) {
  auto sort = mlir::cast<ir::SortPicksOp>(op);
  const Shape picks = lowerer.shape(sort.getExperts());
  lowerer.require(op, {ir::product(picks),
                       ir::whole(INT32_MAX),
                       "kc.dispatch: there are {left} picks, and an i32 slot holds {right}",
                       {},
                       plan::Require::Relation::kAtMost});
  declare(lowerer, sort.getOffsets(), {ir::whole(sort.getNumExperts() + 1)});
  declare(lowerer, sort.getSlots(), picks);
  plan::Launch launch = launch_of(lowerer, op);
  launch.counters = lowerer.counters();
  launch.bad_index = fmt::format("kc.dispatch: the expert at entry {{place}} is neither -1 nor from 0 to {}",
                                 sort.getNumExperts() - 1);
  plan::Attributes attributes = describe_dispatch(op);
  if (sort.getSkips()) attributes["skips"] = int64_t{1};
  lowerer.builder.launch(kSortPicks, std::move(attributes), std::move(launch));
}

void emit_scatter(Lowerer& lowerer, Operation* op) {
  auto scatter = mlir::cast<ir::ScatterOp>(op);
  Shape shape =
      lowerer.as_declared(op, {ir::product(lowerer.shape(scatter.getSlots())), lowerer.shape(scatter.getX())[1]});
  lowerer.declare(op->getResult(0), shape);
  plan::Attributes attributes;
  if (const auto recipe = scatter.getQuantize()) {
    attributes = {{"quantize", recipe->str()}, {"rounding", scatter.getRounding().value().str()}};
    shape[1] = divide_up(shape[1], ir::whole(ir::quantized_block(op).back()));
    declare(lowerer, op->getResult(1), std::move(shape));
  }
  lowerer.builder.launch(kScatter, std::move(attributes), launch_of(lowerer, op));
}

Shape shape_of_combine(Lowerer& lowerer, Operation* op) {
  return lowerer.as_declared(op, {lowerer.shape(op->getOperand(1))[0], lowerer.shape(op->getOperand(0))[1]});
}

void emit_combine(Lowerer& lowerer, Operation* op) {
  launch_fused(lowerer, op, kCombine, {},
               {.inputs = lowerer.ids(ir::FusedValues(op).own_inputs),
                .counters = lowerer.counters(),
                .bad_index = "kc.combine: the slot at entry {place} is neither -1 nor a row's"});
}

// ---- Products ----

plan::Attributes describe_grouped_gemm(Operation* op) {
  auto gemm = mlir::cast<ir::GroupedGemmOp>(op);
  return {{"trans_b", int64_t{gemm.getTransB()}}, {"scaling", gemm.getScaling().value().str()}};
}

void emit_grouped_matmul(Lowerer& lowerer, Operation* op) {
  auto product = mlir::cast<ir::GroupedMatmulOp>(op);
  plan::Launch launch{.counters = lowerer.counters(),
                      .scaling = product.getScaling().str(),
                      .bad_offset =
                          "kc.grouped_gemm: offset {place} is bad: offsets must start at 0, never "
                          "decrease, and not pass the number of rows"};
  const plan::Expression groups = lowerer.shape(op->getOperand(1))[0];
  for (const auto [index, operand] : llvm::enumerate(ir::FusedValues(op).own_inputs)) {
    const bool is_of_rows = index == 0 || (index == 2 && product.getABlock());
    plan::ValueId input = is_of_rows ? with_batch(lowerer, operand) : lowerer.id(operand);
    // The groups may share their scales.
    Shape shape = lowerer.builder.shape(input);
    if (!is_of_rows && shape.size() == 3 && std::exchange(shape[0], groups) != groups)
      input = lowerer.builder.broadcast(input, shape);
    launch.inputs.push_back(input);
  }
  plan::Attributes attributes = blocks_of_operands(op);
  attributes.insert({{"bias", int64_t{product.getBias()}}, {"gated", int64_t{product.getGated()}}});
  launch_fused(lowerer, op, ir::kGroupedMatmul, std::move(attributes), std::move(launch), 3);
}

constexpr auto kExpertLowerings = std::to_array<Lowering>({
    {"kc.route", emit_route, nullptr, nullptr, describe_route},
    {"kc.dispatch", nullptr, nullptr, nullptr, describe_dispatch},
    {"kc.grouped_gemm", nullptr, nullptr, nullptr, describe_grouped_gemm},
    {"kc.combine", nullptr, nullptr, nullptr, no_attributes},
    {"kc.sort_picks", emit_sort},
    {"kc.scatter", emit_scatter},
    {"kc.grouped_matmul", emit_grouped_matmul, shape_of_matmul},
    {"kc.fused_combine", emit_combine, shape_of_combine},
});

}  // namespace

std::span<const Lowering> expert_lowerings() { return kExpertLowerings; }

}  // namespace kernelc::codegen
