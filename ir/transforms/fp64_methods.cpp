#include "ir/transforms/fp64_methods.hpp"

#include <algorithm>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/cost_text.hpp"

namespace kernelc::ir {

using mlir::Operation;
using plan::constant;
using plan::Expression;

std::vector<Method> worth_compiling(const BandwidthBoundModel& model, Fp64 asked,
                                    const BandwidthBoundSizes& typical, const plan::Target& target) {
  std::vector<Method> methods = model.methods_on(target);
  std::erase_if(methods,
                [&](const Method& method) { return asked != Fp64::kAuto && spelling(asked) != method.name; });
  if (methods.size() <= 1) return methods;
  const Method best = std::ranges::min(methods, {}, [&](const Method& method) {
    return seconds_on(target, model.kernel(method, typical).compute_seconds(method));
  });
  std::erase_if(methods, [&](const Method& method) { return method.name != "native" && method.name != best.name; });
  return methods;
}

mlir::ArrayAttr listed_with_costs(mlir::Builder& builder, const std::vector<Method>& methods,
                                  const BandwidthBoundModel& model, const BandwidthBoundSizes& sizes) {
  llvm::SmallVector<mlir::Attribute> pairs;
  for (const Method& method : methods) {
    // One method needs no cost.
    const std::string seconds = methods.size() == 1 ? "0" : print_cost(model.seconds(method, sizes));
    pairs.push_back(builder.getStrArrayAttr({method.name, seconds}));
  }
  return builder.getArrayAttr(pairs);
}

mlir::ArrayAttr methods_attribute(Operation* op, const BandwidthBoundModel& model, std::optional<Fp64> asked,
                                  const BandwidthBoundSizes& sizes, const BandwidthBoundSizes& typical,
                                  const plan::Target& target) {
  mlir::Builder builder(op);
  const std::vector<Method> methods =
      !asked ? std::vector<Method>{{"native"}} : worth_compiling(model, *asked, typical, target_of(op, target));
  if (!methods.empty()) return listed_with_costs(builder, methods, model, sizes);
  error_at(op) << target.architecture << " has no unit for fp64 = \"" << to_string(*asked) << '"';
  return nullptr;
}

Expression count_of_elements(Operation* op, int operand, int first_axis) {
  Expression count = constant(1);
  for (int axis = first_axis; axis < tensor_type(op->getOperand(operand)).getRank(); ++axis)
    count = axis == first_axis ? plan::extent(operand, axis) : std::move(count) * plan::extent(operand, axis);
  return count;
}

mlir::StringAttr storing_epilogue(Operation* op, kc_element sums) {
  return mlir::StringAttr::get(op->getContext(), storing(sums, element_of(op->getResult(0))).text());
}

}  // namespace kernelc::ir
