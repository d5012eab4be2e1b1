// Decides how each f64 product runs. What can't be decided yet becomes a kc.select, for the runtime to decide.
#include "ir/ops/stencil/bandwidth_bound.hpp"
#include "ir/transforms/alternatives.hpp"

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
  const auto methods = methods_for(op, options);
  if (methods.empty()) return mlir::failure();
  const Thinness thinness = thinness_of(op, options);
  if (thinness == Thinness::kAlways) {
    replace_by_thin_product(op, options);
    return mlir::success();
  }
  const GemmSizes sizes = sizes_of(op);
  std::vector<Candidate> candidates;
  candidates.reserve(methods.size());
  for (const Method& method : methods) candidates.push_back({method, options.seconds.gemm(method, sizes)});
  const Candidate* best = cheapest(candidates, target_of(op, options.target));
  if (best != nullptr && thinness == Thinness::kNever) {
    op.setFp64Attr(mlir::StringAttr::get(op.getContext(), best->method.name));
  } else {
    const SelectOp select = select_in_place_of(op);
    if (thinness == Thinness::kSometimes) add_thin_alternatives(select, op, options);
    for (const auto& [method, seconds] : candidates) add_alternative(select, op, method, seconds);
    op.erase();
  }
  return mlir::success();
}

}  // namespace

std::vector<Method> methods_for(GemmOp op, const PassOptions& options) {
  const plan::Target& target = target_of(op, options.target);
  const std::vector<Method> offered = methods_of(target, op.contract(), static_cast<int>(op.getBits().value_or(0)));
  const llvm::StringRef asked = op.getFp64().value_or("auto");
  std::vector<Method> methods;
  std::vector<std::string_view> names;
  for (const Method& method : offered) {
    names.emplace_back(method.name);
    if (asked == "auto" || asked == method.name) methods.push_back(method);
  }
  if (offered.empty()) {
    error_at(op) << target.architecture << " has no unit that can meet the " << op.contract() << " contract";
  } else if (methods.empty()) {
    error_at(op) << target.architecture << " has no unit for fp64 = \"" << asked << "\"; it offers "
                 << listed(names);
  }
  return methods;
}

mlir::LogicalResult choose_fp64(mlir::ModuleOp module, const PassOptions& options) {
  return for_each_gemm(module, [&](GemmOp op) { return choose(op, options); });
}

}  // namespace kernelc::ir
