#include "ir/transforms/alternatives.hpp"

#include "ir/interfaces/cost_text.hpp"

namespace kernelc::ir {

GemmSizes sizes_of(GemmOp op) {
  const Product product(op);
  const auto size = [&](const Matrix& operand, int axis, const Matrix& twin, int twin_axis) {
    for (const int64_t declared : {operand.declared_size(axis), twin.declared_size(twin_axis)}) {
      if (!mlir::ShapedType::isDynamic(declared)) return plan::constant(static_cast<double>(declared));
    }
    return plan::extent(&operand == &product.a ? 0 : 1, operand.axes.at(axis));
  };
  return {size(product.a, 0, product.b, 0), size(product.a, 1, product.result, 1),
          size(product.b, 1, product.result, 2), size(product.a, 2, product.b, 2), op.effective_beta() != 0};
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
