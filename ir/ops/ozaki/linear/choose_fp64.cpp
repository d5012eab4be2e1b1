// Decides how each f64 product runs. What can't be decided yet becomes a kcl.select, for the runtime to decide:
//
//     %y = kc.gemm %a, %b {fp64 = "auto"}
//
// becomes
//
//     %y = kcl.select %a, %b {
//       kcl.alternative "native" seconds "..." { %p = kc.gemm %a, %b {fp64 = "native"}  kcl.yield %p }
//       kcl.alternative "int8" seconds "..." { %p = kc.gemm %a, %b {fp64 = "int8", kcl.sampled}  kcl.yield %p }
//     }
#include "ir/ops/linear/thin_product.hpp"
#include "ir/ops/ozaki/linear/alternatives.hpp"

namespace kernelc::ir {
namespace {

struct Candidate {
  Method method;
  plan::Expression seconds;
};

// Null unless every cost is known now.
const Candidate* cheapest(const std::vector<Candidate>& candidates, const plan::Target& target) {
  if (candidates.size() == 1) return &candidates.front();
  const Candidate* best = nullptr;
  double least = 0;
  for (const Candidate& candidate : candidates) {
    const std::optional<double> seconds = known_seconds(candidate.seconds, target);
    if (!seconds) return nullptr;
    if (best == nullptr || *seconds < least) {
      best = &candidate;
      least = *seconds;
    }
  }
  return best;
}

mlir::LogicalResult choose(GemmOp op, const PassOptions& options) {
  if (!op.is_fp64()) return mlir::success();
  // Plugins of opset 0 don't know the normwise contract, and the standard one implies it.
  if (op.getAccuracy() == Accuracy::kNormwise && target_of(op, options.target).opset < 1)
    op.setAccuracyAttr(enum_attribute(op.getContext(), Accuracy::kStandard));
  const Thinness thinness = thinness_of(op, options);
  if (thinness == Thinness::kAlways) {
    replace_by_thin_product(op, options);
    return mlir::success();
  }
  const auto methods = methods_for(op, options.target);
  if (methods.empty()) return mlir::failure();
  const GemmProblem sizes = problem_of(op);
  std::vector<Candidate> candidates;
  candidates.reserve(methods.size());
  for (const Method& method : methods) candidates.push_back({method, gemm_seconds(method, sizes)});
  const Candidate* best = cheapest(candidates, target_of(op, options.target));
  // Under the other contracts next to nothing is rejected, or the fallback is so slow that residues always pay.
  const bool is_sampled = op.getFp64().value_or(Fp64::kAuto) == Fp64::kAuto && op.contract() == "standard" &&
                          target_of(op, options.target).opset >= 1;
  const auto mark = [&](GemmOp each) {
    if (is_sampled && is_on_residues(each)) each->setAttr(kSampledMark, mlir::UnitAttr::get(each.getContext()));
  };
  if (best != nullptr && thinness == Thinness::kNever) {
    op.setFp64Attr(mlir::StringAttr::get(op.getContext(), best->method.name));
    mark(op);
  } else {
    const SelectOp select = select_in_place_of(op);
    if (thinness == Thinness::kSometimes) add_thin_alternatives(select, op, options);
    for (const auto& [method, seconds] : candidates) add_alternative(select, op, method, seconds);
    select->walk(mark);
    op.erase();
  }
  return mlir::success();
}

mlir::LogicalResult choose_fp64(mlir::ModuleOp module, const PassOptions& options) {
  return for_each_gemm(module, [&](GemmOp op) { return choose(op, options); });
}

const Registration<PassInfo> kChooseFp64Pass({"kc-choose-fp64",
                                              "Turn fp64 = \"auto\" into a choice among the target's units",
                                              Stage::kTarget, 200, choose_fp64});

}  // namespace
}  // namespace kernelc::ir
