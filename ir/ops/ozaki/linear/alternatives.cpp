#include "ir/ops/ozaki/linear/alternatives.hpp"

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/interfaces/cost_text.hpp"

namespace kernelc::ir {

GemmProblem problem_of(GemmOp op) {
  const Product product(op);
  const auto size = [&](const Matrix& operand, int axis, const Matrix& twin, int twin_axis) {
    for (const int64_t declared : {operand.declared_size(axis), twin.declared_size(twin_axis)}) {
      if (!mlir::ShapedType::isDynamic(declared)) return plan::constant(static_cast<double>(declared));
    }
    return plan::extent(&operand == &product.a ? 0 : 1, operand.axes.at(axis));
  };
  return {size(product.a, 0, product.b, 0),
          size(product.a, 1, product.result, 1),
          size(product.b, 1, product.result, 2),
          size(product.a, 2, product.b, 2),
          op.effective_beta() != 0,
          {op.contract().str(), static_cast<int>(op.getBits().value_or(0))},
          std::nullopt,
          to_string(op.getTriangle()),
          op.is_complex()};
}

std::vector<Method> methods_for(GemmOp op, const plan::Target& usual) {
  const plan::Target& target = target_of(op, usual);
  const std::vector<Method> offered = gemm_methods(target, problem_of(op).contract);
  const Fp64 asked = op.getFp64().value_or(Fp64::kAuto);
  std::vector<Method> methods;
  std::vector<std::string_view> names;
  for (const Method& method : offered) {
    names.emplace_back(method.name);
    if (asked == Fp64::kAuto || spelling(asked) == method.name) methods.push_back(method);
  }
  if (offered.empty()) {
    error_at(op) << target.architecture << " has no unit that can meet the " << op.contract() << " contract";
  } else if (methods.empty()) {
    error_at(op) << target.architecture << " has no unit for fp64 = \"" << to_string(asked) << "\"; it offers "
                 << listed(names);
  }
  return methods;
}

SelectOp select_in_place_of(GemmOp op) {
  mlir::OpBuilder builder(op);
  auto select =
      SelectOp::create(builder, op.getLoc(), op->getResultTypes(), mlir::ValueRange{op.getA(), op.getB()});
  builder.createBlock(&select.getRegion());
  op->replaceAllUsesWith(select);
  return select;
}

void add_alternative(SelectOp select, GemmOp op, const Method& method, const plan::Expression& seconds,
                     std::optional<int> prepared) {
  auto builder = mlir::OpBuilder::atBlockEnd(select.getBody());
  const std::string label = method.name + (!prepared        ? ""
                                           : *prepared == 0 ? " with a prepared"
                                                            : " with b prepared");
  auto alternative = AlternativeOp::create(builder, op.getLoc(), label, print_cost(seconds),
                                           prepared ? builder.getI64IntegerAttr(*prepared) : nullptr, nullptr);
  builder.createBlock(&alternative.getRegion());
  auto copy = mlir::cast<GemmOp>(builder.clone(*op));
  copy.setFp64Attr(builder.getStringAttr(method.name));
  YieldOp::create(builder, op.getLoc(), copy->getResults());
}

}  // namespace kernelc::ir
