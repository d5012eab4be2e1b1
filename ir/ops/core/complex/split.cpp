// Rewrites work on complex numbers into real work on their parts, so that no fused expression sees a complex type:
//
//     %f = kc.flip %z : (tensor<?xcomplex<f64>>) -> tensor<?xcomplex<f64>>
//     %y = kc.conj %f : (tensor<?xcomplex<f64>>) -> tensor<?xcomplex<f64>>
//
// becomes
//
//     %re = kc.flip %z_real : (tensor<?xf64>) -> tensor<?xf64>
//     %im = kc.flip %z_imag : (tensor<?xf64>) -> tensor<?xf64>
//     %negated = arith.negf %im : tensor<?xf64>
//     %y = kc.complex %re, %negated : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xcomplex<f64>>
//
// Views, copies, loops and products keep their complex types. A kc.complex stays only where one of those needs it.
#include "ir/ops/core/complex/split.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/IRMapping.h>

#include "ir/dialect/locations.hpp"
#include "ir/ops/core/complex/math.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/transforms/cleanup.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;

// Only the `?` of the two types may differ.
Value as_type(mlir::OpBuilder& builder, Value value, mlir::Type type) {
  return value.getType() == type ? value : tensor::CastOp::create(builder, value.getLoc(), type, value);
}

// Null unless the value is a constant that repeats one number.
mlir::SplatElementsAttr splat_of(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  return constant ? mlir::dyn_cast<mlir::SplatElementsAttr>(constant.getValue()) : nullptr;
}

// No kernel loads a complex number from the host, so whatever makes a tensor of one is given its parts.
bool needs_parts(Operation* op) {
  if (op->getNumResults() != 1 || !is_complex(op->getResult(0))) return false;
  const bool fills = mlir::isa<tensor::SplatOp, tensor::FromElementsOp, BroadcastOp>(op) &&
                     op->getNumOperands() > 0 && !is_tensor(op->getOperand(0));
  return fills || mlir::isa<arith::SelectOp>(op) || op->hasTrait<ActsOnParts>();
}

void split_function(mlir::func::FuncOp function, ComplexSplitter& splitter, bool is_as_written) {
  const auto complex_ops = [&] {
    std::vector<Operation*> ops;
    function.walk([&](Operation* op) {
      if (has_complex(op)) ops.push_back(op);
    });
    return ops;
  };
  const std::vector<Operation*> written = complex_ops();
  if (written.empty()) return;
  for (const SplitRule& rule : Registration<SplitRule>::all()) {
    if (rule.prepare != nullptr) llvm::for_each(written, rule.prepare);
  }
  for (Operation* op : complex_ops()) {
    // Its parts may be used without it, and their shapes must still agree.
    if (mlir::isa<ComplexOp>(op) && is_as_written) require_size_rules(op);
    splitter.visit(op);
  }
  drop_unused_ops(function.front());
}

template <bool IsAsWritten>
mlir::LogicalResult split_complex(mlir::ModuleOp module, const PassOptions& options) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    ComplexSplitter splitter(module.getContext(), options.defaults);
    split_function(function, splitter, IsAsWritten);
    if (splitter.has_failed()) return mlir::failure();
  }
  return mlir::success();
}

// Before kc-decompose, so that the real ops are decomposed and widened as if the program had written them.
const Registration<PassInfo> kSplitPass({"kc-split-complex",
                                         "Rewrite work on complex numbers into work on their parts", Stage::kSource,
                                         140, split_complex<true>});
// After kc-loops and kc-device-slices, which write more such ops.
const Registration<PassInfo> kSplitAgainPass(
    {"kc-split-complex-again", "Split the complex numbers that loops carry, and slices at the device's offsets",
     Stage::kTarget, 160, split_complex<false>});

}  // namespace

bool only_shows_operand(Operation* op) {
  return mlir::isa_and_present<TransposeOp, ReshapeOp, BroadcastOp, tensor::ExtractSliceOp, tensor::CastOp,
                               tensor::ExtractOp>(op);
}

void ComplexSplitter::visit(Operation* op) {
  if (op->getNumResults() != 1) return;
  Value result = op->getResult(0);
  // Taking the parts before such a view, and not after it, lets the work that made them fuse with what reads them.
  if (mlir::isa<ComplexOp>(op) || splat_of(result) ||
      (only_shows_operand(op) && made_of_parts_.contains(op->getOperand(0)))) {
    made_of_parts_.insert(result);
    return;
  }
  Operation* before = op->getPrevNode();
  builder.setInsertionPoint(op);
  const Value replacement = split(op);
  if (!replacement || replacement == result) return;
  builder.setInsertionPoint(op);
  result.replaceAllUsesWith(as_type(builder, replacement, result.getType()));

  // What has just been built may take or join parts too.
  std::vector<Operation*> built;
  for (Operation* each = op->getPrevNode(); each != before; each = each->getPrevNode()) built.push_back(each);
  for (Operation* each : llvm::reverse(built)) {
    if (has_complex(each)) visit(each);
  }
}

Value ComplexSplitter::split(Operation* op) {
  if (mlir::isa<RealOp, ImagOp>(op))
    return made_of_parts_.contains(op->getOperand(0)) ? part(op->getOperand(0), mlir::isa<ImagOp>(op)) : nullptr;
  if (mlir::isa<ConjOp, ComplexMathOp>(op)) {
    op->setLoc(location_of_pieces(op));
    require_size_rules(op);
    return mlir::cast<DecomposableOp>(op).decompose(builder).front();
  }
  for (const SplitRule& rule : Registration<SplitRule>::all()) {
    if (const Value replacement = rule.split(*this, op)) return replacement;
  }
  if (!needs_parts(op)) return nullptr;
  const Value real = on_part(op, false)->getResult(0);
  return joined(builder, op->getLoc(), real, on_part(op, true)->getResult(0));
}

Value ComplexSplitter::part(Value z, bool imaginary) {
  if (const Value known = parts_.lookup({z, imaginary})) return known;
  const mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(z);
  const Value found = find_part(z, imaginary);
  return parts_[{z, imaginary}] = found;
}

Value ComplexSplitter::find_part(Value z, bool imaginary) {
  if (!made_of_parts_.contains(z)) return part_of(builder, z.getLoc(), z, imaginary);
  Operation* maker = z.getDefiningOp();
  const mlir::Type type = part_type(z.getType());
  if (mlir::isa<ComplexOp>(maker)) return as_type(builder, maker->getOperand(imaginary ? 1 : 0), type);
  if (const mlir::SplatElementsAttr splat = splat_of(z)) {
    const mlir::Attribute number =
        mlir::cast<mlir::ArrayAttr>(splat.getSplatValue<mlir::Attribute>())[imaginary ? 1 : 0];
    return arith::ConstantOp::create(builder, z.getLoc(),
                                     mlir::DenseElementsAttr::get(mlir::cast<mlir::ShapedType>(type), number));
  }
  return on_part(maker, imaginary)->getResult(0);
}

Operation* ComplexSplitter::on_part(Operation* op, bool imaginary) {
  mlir::IRMapping operands;
  for (const Value operand : op->getOperands()) {
    if (is_complex(operand) && !is_sparse(operand)) operands.map(operand, part(operand, imaginary));
  }
  Operation* copy = mlir::OpBuilder(op).clone(*op, operands);
  copy->getResult(0).setType(part_type(op->getResult(0).getType()));
  return copy;
}

bool ComplexSplitter::is_exact(Operation* op) const {
  const auto holds_f64 = [](mlir::Type type) { return part_type(element_type(type)).isF64(); };
  if (llvm::none_of(op->getOperandTypes(), holds_f64) && llvm::none_of(op->getResultTypes(), holds_f64))
    return false;
  const mlir::Attribute written = op->getAttr("accuracy");
  return (written ? string_of(written) : llvm::StringRef(defaults.accuracy)) == "exact";
}

Value ComplexSplitter::fail(Operation* op, const llvm::Twine& message) {
  error_at(op) << message;
  failed_ = true;
  return op->getResult(0);
}

}  // namespace kernelc::ir
