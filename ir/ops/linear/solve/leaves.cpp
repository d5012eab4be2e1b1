// The costs of the dense solves' leaves. Each is a chain of dependent steps, so besides its arithmetic it pays a
// latency for each, and on a GPU some instructions in every thread. The latencies are estimates, as shares of a
// launch. The instructions are read from the kernels' SASS. On the CPU, the arithmetic hides both.
#include "ir/ops/linear/solve/leaves.hpp"

#include <kernelc/elements.hpp>

#include "ir/cost/amounts.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

constexpr double kBlockThreads = 256;

struct LeafWork {
  Expression steps;
  double launches_each_step;
  Expression instructions_each_step;  // over the threads of one matrix
  Expression multiply_adds;           // of one matrix
  Expression divisions;
  Expression entries;  // that it reads or writes, counting both
};

LaunchCost leaf_cost(const LaunchView& launch, const LeafWork& work) {
  // With the loads and the indexing that go with them.
  constexpr InstructionsByWidth kMultiplyAdd{3, {3, 1}};
  constexpr InstructionsByWidth kDivision{12, {20, 9}};
  const kc_element element = launch.op.outputs.at(0).element;
  const bool is_f64 = part_element(element) == KC_ELEMENT_F64;
  const double parts = is_complex_element(element) ? 2 : 1;
  const Expression batch = as_real(launch.outputs.at(0).shape.at(0));
  LaunchCost cost{.bytes = times(element_bytes(element), times(batch, work.entries))};
  if (launch.target.architecture != plan::kCpu) {
    cost.compute_seconds = times(times(work.launches_each_step, work.steps), plan::spec("launch"));
    cost.arithmetic.add({1}, times(batch, work.steps * work.instructions_each_step));
  }
  cost.arithmetic.add(kMultiplyAdd.in(is_f64), times(parts * parts, times(batch, work.multiply_adds)));
  cost.arithmetic.add(kDivision.in(is_f64), times(parts, times(batch, work.divisions)));
  return cost;
}

Expression size_of(const LaunchView& launch, size_t axis) { return as_real(launch.outputs.at(0).shape.at(axis)); }

// For each column, blocks exchange two messages through the L2 cache.
LaunchCost lu_panel_cost(const LaunchView& launch) {
  const Expression m = size_of(launch, 1);
  const Expression n = size_of(launch, 2);
  const Expression pivots = min(m, n);
  return leaf_cost(launch, {.steps = pivots,
                            .launches_each_step = 0.5,
                            .instructions_each_step = times(250, max(m, constant(kBlockThreads))),
                            .multiply_adds = pivots * pivots * (max(m, n) / constant(2) - pivots / constant(6)),
                            .divisions = pivots * (m - pivots / constant(2)),
                            .entries = times(2, m * n)});
}

// Each column takes a square root, a division and two barriers.
LaunchCost cholesky_block_cost(const LaunchView& launch) {
  const Expression n = size_of(launch, 1);
  return leaf_cost(launch, {.steps = n,
                            .launches_each_step = 0.1,
                            .instructions_each_step = constant(40 * kBlockThreads),
                            .multiply_adds = n * n * n / constant(6),
                            .divisions = n * n / constant(2),
                            .entries = n * n});
}

LaunchCost triangular_block_cost(const LaunchView& launch) {
  const Expression n = size_of(launch, 1);
  const Expression entries = n * size_of(launch, 2);
  const bool divides = launch.integer("solve") != 0 && launch.integer("unit_diagonal") == 0;
  return leaf_cost(launch, {.steps = n,
                            .launches_each_step = divides ? 0.03 : 0.015,
                            .instructions_each_step = times(100, max(size_of(launch, 2), constant(32))),
                            .multiply_adds = entries * n / constant(2),
                            .divisions = divides ? entries : constant(0),
                            .entries = times(2, entries) + n * n / constant(2)});
}

// Every 32 swaps take a round trip to memory. A swap reads and writes two rows.
LaunchCost swap_rows_cost(const LaunchView& launch) {
  const Expression swaps = as_real(launch.input(0).at(1));
  return leaf_cost(launch, {.steps = swaps,
                            .launches_each_step = 0.012,
                            .instructions_each_step = times(80, max(size_of(launch, 2), constant(8))),
                            .multiply_adds = constant(0),
                            .divisions = constant(0),
                            .entries = times(4, swaps * size_of(launch, 2))});
}

}  // namespace

const PlanOp kLuPanel("lu_panel", lu_panel_cost);
const PlanOp kCholeskyBlock("cholesky_block", cholesky_block_cost);
const PlanOp kTriangularBlock("triangular_block", triangular_block_cost);
const PlanOp kSwapRows("swap_rows", swap_rows_cost);

}  // namespace kernelc::ir
