#include "ir/ops/sparse/cost.hpp"

#include <utility>
#include "ir/cost/amounts.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

constexpr double kColumnBytes = 4;

const Expression& entries_of(const LaunchView& launch) { return launch.input(0).at(2); }

// Under the exact contract there is one kernel, which is compared with native FP64 under this name.
constexpr const char* kExact = "exact";

// The counts are for each lane of a row's group of lanes, whether or not the row has an entry for it.
constexpr InstructionTable kSpmvCounts{{{
    {1, 0, 39, 0, 10},
    {0, 55, 95, 10, 10},
    {512, 72, 114, 80, 10},
    {512, 72, 126, 80, 10},
    {2048, 72, 208, 80, 10},
}}};
constexpr InstructionCounts kExactSpmvCounts{0, 52, 113, 218, 60};

// Each row gets a power of two of slots, enough for the mean row. A row that is longer than the most slots fills
// them many times over.
Expression slots_for(Multiplier multiplier, const Expression& rows, const Expression& entries) {
  constexpr int kMostSlots = 64;
  const int least = multiplier == Multiplier::kFp64 || multiplier == Multiplier::kInt64 ? 8 : 16;
  Expression slots = constant(least);
  for (int more = least; more < kMostSlots; more *= 2) {
    const Expression is_longer = min(floor_divide(entries, plus(times(more, rows), constant(1))), constant(1));
    slots = plus(std::move(slots), times(more, is_longer));
  }
  return max(times(rows, std::move(slots)), entries);
}

KernelCost spmv_kernel(const Method& method, const BandwidthBoundSizes& sizes) {
  // An entry has a value and a column. A row has its place in the format, a result, and its share of x if that is
  // read once.
  constexpr double kEntryBytes = kF64Bytes + kColumnBytes;
  constexpr double kRowBytes = 16 + 2 * kF64Bytes;
  const auto& [rows, terms, vectors] = sizes;
  const Multiplier multiplier = multiplier_of(method);
  const bool is_exact = method.name == kExact;
  const InstructionCounts& counts = is_exact ? kExactSpmvCounts : kSpmvCounts.of(method);
  const Expression results = times(rows, vectors);
  KernelCost cost =
      counts.kernel("spmv", times(is_exact ? terms : slots_for(multiplier, rows, terms), vectors), results,
                    plus(times(kEntryBytes, times(terms, vectors)), times(kRowBytes, results)));
  if (multiplier == Multiplier::kFp64) cost.operations = times(2, times(terms, vectors));
  return cost;
}

Fp64Work spmv_work(const LaunchView& launch, std::span<const plan::Op* const> /*helpers*/) {
  Fp64Work work =
      kSpmvModel.work(launch.target, launch.step.fp64, launch.size(0, 0), launch.size(0, 2), launch.elements(2, 1));
  if (launch.text("accuracy") == kExact) {
    work.methods = {work.methods.at(0), {kExact}};
    work.chosen = kExact;
  }
  return work;
}

// It is what prices a narrow SpMV. An f64 one takes only its epilogue from here.
LaunchCost spmv_cost(const LaunchView& launch) {
  LaunchCost cost = memory_and_epilogue(launch);
  cost.bytes = plus(std::move(cost.bytes), per_element(kColumnBytes, {entries_of(launch)}));
  if (launch.step.fp64.empty()) {
    Shape terms = launch.outputs.at(0).shape;
    terms.at(0) = entries_of(launch);
    cost.arithmetic.add({kSpmvCounts.rows[0].multiplying}, per_element(1, terms));
  }
  return cost;
}

}  // namespace

LaunchCost sweep_over_entries(const LaunchView& launch, const Sweep& sweep) {
  // For each feature that an entry multiplies, and for the exponential and the maximum of its score.
  constexpr InstructionsByWidth kForEachTerm{10.5, {20, 1.3}};
  constexpr InstructionsByWidth kForEachScore{40, {90, 25}};
  const bool is_f64 = launch.op.outputs.at(0).element == KC_ELEMENT_F64;
  const Shape scores{entries_of(launch), launch.outputs.at(0).shape.at(1)};
  LaunchCost cost{.bytes = plus(launch.bytes(), per_element(kColumnBytes, {entries_of(launch)}))};
  for (const size_t input : sweep.multiplied)
    cost.arithmetic.add(kForEachTerm.in(is_f64), per_element(1, {scores[0], scores[1], launch.input(input).at(2)}));
  if (sweep.has_softmax) cost.arithmetic.add(kForEachScore.in(is_f64), per_element(1, scores));
  return std::move(cost).with(launch.fused("scores"), scores);
}

const BandwidthBoundModel kSpmvModel{spmv_kernel};
const PlanOp kSpmv("sparse.spmv", spmv_cost, {.fp64_work = spmv_work});

}  // namespace kernelc::ir
