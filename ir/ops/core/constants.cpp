// arith.constant.
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;

// One for each element, or one in all for a number or a splat.
std::vector<int64_t> bits_of(Operation* op) {
  const mlir::Attribute value = mlir::cast<mlir::arith::ConstantOp>(op).getValue();
  const auto bits_of_number = [](mlir::Attribute number) {
    const auto real = mlir::dyn_cast<mlir::FloatAttr>(number);
    const llvm::APInt bits =
        real ? real.getValue().bitcastToAPInt() : mlir::cast<mlir::IntegerAttr>(number).getValue();
    return static_cast<int64_t>(bits.getLimitedValue());
  };
  if (mlir::isa<mlir::FloatAttr, mlir::IntegerAttr>(value)) return {bits_of_number(value)};
  const auto dense = mlir::dyn_cast<mlir::DenseIntOrFPElementsAttr>(value);
  if (!dense || !dense.getElementType().isIntOrFloat())
    throw Unsupported(located(op, "its value must be a number, or dense<...> of integers or floats"));
  if (dense.isSplat()) return {bits_of_number(dense.getSplatValue<mlir::Attribute>())};
  std::vector<int64_t> bits;
  for (const mlir::Attribute number : dense.getValues<mlir::Attribute>()) bits.push_back(bits_of_number(number));
  return bits;
}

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
  std::vector<int64_t> bits = bits_of(op);
  const bool is_splat = bits.size() == 1 && type.getRank() > 0;
  const plan::ValueId constant = lowerer.builder.add_constant(
      element_of(result), is_splat ? std::vector<int64_t>{} : type.getShape().vec(), std::move(bits));
  lowerer.bind(result, is_splat ? lowerer.builder.broadcast(constant, lowerer.shape_from(op, type, {})) : constant);
}

struct ArithConstant : mlir::arith::ConstantOp {
  using ConstantOp::ConstantOp;

  plan::Attributes describe() { return {{"bits", bits_of(getOperation())}}; }
  void lower(Lowerer& lowerer) { lower_constant(lowerer, *this); }
};

const Registration<ModelLoader> kConstantModels(attach_models<ArithConstant>);

}  // namespace
}  // namespace kernelc::ir
