#include <fmt/format.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/lowering/scaled_output.hpp"
#include "ir/ops/experts/dispatch.td.hpp"
#include "ir/ops/experts/roles.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

static_assert(numerics::kMostExperts == 2048, "dispatch.td states this limit");

const PlanOp kSortPicks("sort_picks", memory_bound);
const PlanOp kScatterRows("scatter", memory_bound);

Shape dispatched_shape(SizeRules& rules, mlir::Value x, mlir::Value picks) {
  return {product(rules.of(picks)), rules.of(x)[1]};
}

}  // namespace

// ---- kc.dispatch ----

mlir::LogicalResult DispatchOp::verify() {
  if (failed(verify_roles(*this, {{"x", getX(), {"tokens", "features"}, Role::kAnything},
                                  {"experts", getExperts(), {"tokens", "top_k"}, Role::kIndices},
                                  {"rows", getRows(), {"tokens * top_k", "features"}, Role::kAnything},
                                  {"offsets", getOffsets(), {"num_experts + 1"}, Role::kI32},
                                  {"slots", getSlots(), {"tokens", "top_k"}, Role::kI32}}))) {
    return mlir::failure();
  }
  const mlir::Type x = getX().getType().getElementType();
  const mlir::Type rows = getRows().getType().getElementType();
  if (rows == x) return mlir::success();
  return error_at(*this) << "rows must have x's element type, " << x << ", not " << rows;
}

void DispatchOp::sizes(SizeRules& rules) {
  rules.equal(rules.of("x", getX(), 0), rules.of("experts", getExperts(), 0), "the numbers of tokens differ");
  rules.result(getOffsets(), {whole(getNumExperts() + 1)});
  rules.result(getSlots(), rules.of(getExperts()));
  rules.result(getRows(), dispatched_shape(rules, getX(), getExperts()));
}

// ---- kcl.sort_picks ----

void SortPicksOp::sizes(SizeRules& rules) {
  const Shape picks = rules.of(getExperts());
  rules.require(product(picks), Relation::kAtMost, INT32_MAX,
                "there are {left} picks, and an i32 slot holds {right}");
  rules.result(getOffsets(), {whole(getNumExperts() + 1)});
  rules.result(getSlots(), picks);
}

void SortPicksOp::lower(Lowerer& lowerer) {
  plan::Launch launch = launch_of(lowerer, *this);
  launch.counters = lowerer.counters();
  launch.bad_index =
      fmt::format("kc.dispatch: the expert at entry {{place}} is neither -1 nor from 0 to {}", getNumExperts() - 1);
  plan::Attributes attributes = declared_attributes(*this);
  if (getSkips()) attributes["skips"] = int64_t{1};
  lowerer.builder.launch(kSortPicks, std::move(attributes), std::move(launch));
}

// ---- kcl.scatter_rows ----

void ScatterRowsOp::sizes(SizeRules& rules) {
  const Shape rows = rules.result(getResult(0), dispatched_shape(rules, getX(), getSlots()));
  if (getScaledOutput()) rules.result(getResult(1), blocks_in(rows, scaled_block(*this)));
}

void ScatterRowsOp::lower(Lowerer& lowerer) {
  lowerer.builder.launch(kScatterRows, with_scaled_output(*this, declared_attributes(*this)),
                         launch_of(lowerer, *this));
}

}  // namespace kernelc::ir
