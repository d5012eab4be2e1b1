// arith.constant.
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/constants.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;

void lower_constant(Lowerer& lowerer, Operation* op) {
  const mlir::Value result = op->getResult(0);
  if (!is_tensor(result)) {
    const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(op->getAttr("value"));
    if (!integer) return;
    const bool is_predicate = result.getType().isInteger(1);
    lowerer.bind_integer(result, whole(is_predicate ? int64_t{flag_of(integer)} : count_of(integer)));
    return;
  }
  const mlir::RankedTensorType type = tensor_type(result);
  const auto value = op->getAttrOfType<mlir::DenseElementsAttr>("value");
  const bool is_splat = value.isSplat() && type.getRank() > 0;
  const plan::ValueId constant = lowerer.builder.add_constant(
      element_of(result), is_splat ? std::vector<int64_t>{} : type.getShape().vec(), bits_of(value));
  lowerer.bind(result, is_splat ? lowerer.builder.broadcast(constant, lowerer.shape_from(op, type, {})) : constant);
}

struct ArithConstant : mlir::arith::ConstantOp {
  using ConstantOp::ConstantOp;

  plan::Attributes describe() {
    return std::visit([](auto bits) { return plan::Attributes{{"bits", std::move(bits)}}; }, bits_of(getValue()));
  }
  void lower(Lowerer& lowerer) { lower_constant(lowerer, *this); }
};

const Registration<ModelLoader> kConstantModels(attach_models<ArithConstant>);

}  // namespace
}  // namespace kernelc::ir
