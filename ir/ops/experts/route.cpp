#include "ir/lowering/lowering.hpp"
#include "ir/ops/experts/roles.hpp"
#include "ir/ops/experts/route.td.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

static_assert(numerics::kMostPicks == 256 && numerics::kMostRouterGroups == 256, "route.td states these limits");

const PlanOp kRoute("route", [](const LaunchView& launch) {
  const Instructions for_each_logit{50 + 40 * static_cast<double>(launch.integer("top_k"))};
  return memory_bound(launch).with(for_each_logit, launch.input(0));
});

}  // namespace

mlir::LogicalResult RouteOp::verify() {
  if (getTopGroups() > getGroups())
    return error_at(*this) << "top_groups must be a whole number from 1 to " << getGroups() << ", not "
                           << getTopGroups();
  if (failed(verify_roles(*this, {{"logits", getLogits(), {"tokens", "experts"}, Role::kFloats},
                                  {"bias", getBias(), {"experts"}, Role::kFloats},
                                  {"weights", getWeights(), {"tokens", "top_k"}, Role::kF32},
                                  {"experts", getExperts(), {"tokens", "top_k"}, Role::kI32}}))) {
    return mlir::failure();
  }
  if (getEps() != 0 && (getScore() != Score::kSigmoid || !getNormalize()))
    return error_at(*this) << "eps applies only to score = \"sigmoid\" with normalize = true";
  if (getScore() == Score::kSigmoid || (!getBias() && getGroups() == 1)) return mlir::success();
  return error_at(*this) << "a bias and groups apply only to score = \"sigmoid\"; a bias that should count in a "
                            "softmax must be added to the logits";
}

void RouteOp::sizes(SizeRules& rules) {
  const Size experts = rules.of("logits", getLogits(), 1);
  rules.require(experts, Relation::kAtMost, numerics::kMostExperts,
                "it has {left} experts, and {right} is the most");
  rules.require(getTopK(), Relation::kAtMost, experts, "top_k is {left}, but there are {right} experts");
  if (getGroups() > 1) {
    rules.require(experts, Relation::kMultipleOf, getGroups(), "{left} experts don't make {right} equal groups");
    rules.require(llvm::divideCeilSigned(getTopK(), getTopGroups()), Relation::kAtMost,
                  {divide_up(experts.value, whole(getGroups())), "logits", getLogits()},
                  "top_k and top_groups need groups of {left} experts, but each has {right}");
  }
  if (getBias()) rules.equal(experts, rules.of("bias", getBias(), 0), "each expert needs one bias");
  for (const mlir::Value result : getResults()) rules.result(result, {rules.of(getLogits())[0], whole(getTopK())});
}

void RouteOp::lower(Lowerer& lowerer) {
  const plan::Expression experts = lowerer.shape(getLogits())[1];
  plan::Attributes attributes = declared_attributes(*this);
  attributes["experts"] = is_constant(experts) ? experts.integer : 0;
  lowerer.builder.launch(kRoute, std::move(attributes), launch_of(lowerer, *this));
}

}  // namespace kernelc::ir
