#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/experts/combine.td.hpp"
#include "ir/ops/experts/roles.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kCombine("combine", [](const LaunchView& launch) {
  constexpr Instructions kForEachTerm{4};
  return memory_and_epilogue(launch).with(kForEachTerm, launch.input(0));
});

Shape combined_shape(SizeRules& rules, mlir::Value rows, mlir::Value slots) {
  return {rules.of(slots)[0], rules.of(rows)[1]};
}

}  // namespace

// ---- kc.combine ----

mlir::LogicalResult CombineOp::verify() {
  return verify_roles(*this, {{"rows", getRows(), {"rows", "features"}, Role::kFloats},
                              {"slots", getSlots(), {"tokens", "top_k"}, Role::kIndices},
                              {"weights", getWeights(), {"tokens", "top_k"}, Role::kFloats},
                              {"the result", getResult(), {"tokens", "features"}, Role::kFloats}});
}

void CombineOp::sizes(SizeRules& rules) {
  rules.equal(rules.of("slots", getSlots(), 0), rules.of("weights", getWeights(), 0),
              "the numbers of tokens differ");
  rules.equal(rules.of("slots", getSlots(), 1), rules.of("weights", getWeights(), 1),
              "the numbers of picks differ");
  rules.result(getResult(), combined_shape(rules, getRows(), getSlots()));
}

// ---- kcl.fused_combine ----

void FusedCombineOp::sizes(SizeRules& rules) { rules.range(combined_shape(rules, getInputs()[0], getInputs()[1])); }

void FusedCombineOp::lower(Lowerer& lowerer) {
  launch_fused(lowerer, *this, kCombine, {},
               {.inputs = lowerer.ids(FusedValues(*this).own_inputs),
                .counters = lowerer.counters(),
                .bad_index = "kc.combine: the slot at entry {place} is neither -1 nor a row's"});
}

}  // namespace kernelc::ir
