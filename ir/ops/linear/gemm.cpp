#include "ir/ops/linear/gemm.hpp"

#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/complex/narrow_product.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/linear/triangle.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::success;
using mlir::Value;

Matrix matrix_of(const char* role, mlir::Value value, bool swapped) {
  if (!value) return {role};
  const auto last = static_cast<int32_t>(mlir::cast<mlir::RankedTensorType>(value.getType()).getRank()) - 1;
  return {role, value, {last - 2, swapped ? last : last - 1, swapped ? last - 1 : last}};
}

bool is_set(mlir::Operation* op, llvm::StringRef flag) {
  const mlir::Attribute attribute = op->getAttr(flag);
  return attribute && flag_of(attribute);
}

LogicalResult verify_contract(GemmOp op) {
  for (const llvm::StringRef name : {"accuracy", "bits", "fp64"}) {
    if (!op.is_fp64() && op->getAttr(name)) {
      return error_at(op) << name << " applies only to f64 operands, not " << op.getA().getType().getElementType();
    }
  }
  const Scaling scaling = op.getScaling().value_or(Scaling::kNone);
  if (!op.is_scaled() && (is_recipe(scaling) || is_fp4(scaling))) {
    return error_at(op) << "scaling = " << op.getScalingAttr()
                        << " applies only to f32, f16 and bf16 operands, not "
                        << (op.is_complex() ? "complex ones" : "f64");
  }
  if (is_fp4(scaling) && op.getType().getElementType().isF64())
    return error_at(op) << "scaling = " << op.getScalingAttr() << " sums in f32, so the result can't be f64";
  if (op.getBits() && op.getAccuracy()) return error_at(op) << "bits and accuracy are two contracts; give only one";
  return verify_native(op, false, false);
}

LogicalResult verify_triangle(GemmOp op) {
  for (const Value operand : {op.getA(), op.getB()}) {
    if (op.getTriangle() != Triangle::kFull && tensor_type(operand).getRank() == 1)
      return error_at(op) << "triangle = " << op.getTriangleAttr() << " needs matrices, not " << operand.getType();
  }
  return success();
}

int64_t batch_rank(Value operand) { return std::max<int64_t>(tensor_type(operand).getRank() - 2, 0); }

// An operand's size along an axis, from the end if that is negative.
Size size_of(SizeRules& rules, const char* role, Value operand, int64_t axis) {
  Size size = rules.of(role, operand, axis);
  const int64_t declared = tensor_type(operand).getDimSize(size.axis);
  if (!mlir::ShapedType::isDynamic(declared)) size.value = whole(declared);
  return size;
}

// Only types say which sizes are repeated, so that a call's sizes never change how the product runs.
std::vector<Size> batch_sizes(SizeRules& rules, Value a, Value b) {
  std::vector<Size> sizes;
  for (int64_t axis = -2 - std::max(batch_rank(a), batch_rank(b)); axis < -2; ++axis) {
    const auto has_axis = [&](Value operand) { return tensor_type(operand).getRank() >= -axis; };
    const auto is_repeated = [&](Value operand) {
      return !has_axis(operand) || tensor_type(operand).getShape().end()[axis] == 1;
    };
    sizes.push_back(is_repeated(a) && has_axis(b) ? size_of(rules, "b", b, axis) : size_of(rules, "a", a, axis));
    if (!is_repeated(a) && !is_repeated(b))
      rules.equal(sizes.back(), size_of(rules, "b", b, axis), "batch sizes differ");
  }
  return sizes;
}

}  // namespace

Product::Product(mlir::Operation* op)
    : a(matrix_of("a", op->getOperand(0), is_set(op, "trans_a"))),
      b(matrix_of("b", op->getOperand(1), !is_set(op, "trans_b"))),
      c(matrix_of("c", op->getNumOperands() > 2 ? op->getOperand(2) : nullptr, false)),
      result(matrix_of("the result", op->getResult(0), false)) {}

LogicalResult verify_product_ranks(mlir::Operation* op) {
  const Product product(op);
  int64_t rank = std::max(batch_rank(product.a.value), batch_rank(product.b.value));
  for (const Matrix& operand : {product.a, product.b}) {
    if (operand.type().getRank() == 0)
      return error_at(op) << operand.role << " must have an axis or more, not " << operand.type();
    if (operand.type().getRank() > 1) ++rank;
  }
  for (const Matrix& other : {product.c, product.result}) {
    if (other.value && other.type().getRank() != rank) {
      return error_at(op) << "ranks differ: the product of " << product.a.type() << " and " << product.b.type()
                          << " has rank " << rank << ", and " << other.role << " is " << other.type();
    }
  }
  return success();
}

void product_sizes(SizeRules& rules, mlir::Operation* op) {
  struct Axis {
    Size size;
    const char* fault;  // follows "c's" or "the result's declared"
  };
  const Product product(op);
  const auto size = [&](const Matrix& operand, int axis) {
    return size_of(rules, operand.role, operand.value, operand.type().getRank() == 1 ? 0 : operand.axes.at(axis));
  };
  rules.show(product.a.role, product.a.value);
  rules.show(product.b.role, product.b.value);
  std::vector<Axis> axes;
  for (const Size& batch : batch_sizes(rules, product.a.value, product.b.value))
    axes.push_back({batch, " batch size is not the product's"});
  rules.equal(size(product.a, 2), size(product.b, 2), "inner sizes differ");
  if (product.a.type().getRank() > 1)
    axes.push_back({size(product.a, 1), " rows are not as many as the product's"});
  if (product.b.type().getRank() > 1)
    axes.push_back({size(product.b, 1), " columns are not as many as the product's"});
  for (int64_t axis = 0; product.c.value && axis < std::ssize(axes); ++axis)
    rules.equal(axes[axis].size, size_of(rules, "c", product.c.value, axis), std::string("c's") + axes[axis].fault);
  Shape shape;
  for (const Axis& axis : axes) {
    rules.equal_to_declared(axis.size, "the result", op->getResult(0), std::ssize(shape),
                            std::string("the result's declared") + axis.fault);
    shape.push_back(axis.size.value);
  }
  rules.result(op->getResult(0), shape);
}

plan::ValueId oriented(Lowerer& lowerer, const Matrix& matrix) {
  const plan::ValueId value = lowerer.id(matrix.value);
  if (matrix.axes == std::array{0, 1, 2}) return value;
  return lowerer.builder.view(value, {matrix.axes.begin(), matrix.axes.end()});
}

bool GemmOp::is_fp64() { return part_type(getA().getType().getElementType()).isF64(); }

LogicalResult GemmOp::verify() {
  return success(succeeded(verify_product_ranks(*this)) && succeeded(verify_elements()) &&
                 succeeded(verify_contract(*this)) && succeeded(verify_triangle(*this)));
}

void GemmOp::sizes(SizeRules& rules) { product_sizes(rules, *this); }

plan::Attributes GemmOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["beta"] = effective_beta();
  attributes["accuracy"] = contract().str();
  attributes["bits"] = getBits().value_or(0);
  return attributes;
}

std::vector<int64_t> GemmOp::operand_axes(int side) {
  const Product product(*this);
  std::vector<int64_t> axes;
  llvm::copy_if((side == 0 ? product.a : product.b).axes, std::back_inserter(axes),
                [](int axis) { return axis >= 0; });
  return axes;
}

Value GemmOp::group_offsets() { return nullptr; }

// Passes have replaced every product but one that runs on FP64 units, or is of complex<f32>.
void GemmOp::lower(Lowerer& lowerer) {
  if (!is_fp64()) return lower_complex_f32(lowerer, *this);
  start_outside_triangle(lowerer, *this, getTriangle());
  const Product product(*this);
  plan::Launch launch{.inputs = {oriented(lowerer, product.a), oriented(lowerer, product.b)},
                      .outputs = {oriented(lowerer, product.result)},
                      .location = short_place_of(*this),
                      .fp64 = "native"};
  if (effective_beta() != 0) launch.inputs.push_back(oriented(lowerer, product.c));
  plan::Attributes attributes{{"alpha", getAlpha()}, {"beta", effective_beta()}};
  if (is_complex()) attributes.insert({{"conj_a", int64_t{getConjA()}}, {"conj_b", int64_t{getConjB()}}});
  add_triangle(getTriangle(), whole(0), attributes, launch);
  lowerer.builder.launch(kGemm, std::move(attributes), std::move(launch));
}

bool GemmOp::may_overwrite(Value operand) { return is_neither_a_nor_b(*this, operand); }

}  // namespace kernelc::ir
