#include "ir/interfaces/size_rules.hpp"

#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/interfaces/sizes.hpp"
#include "ir/ops/core/control/checks.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::Expression;

// Knows only what types and constants say. Any other size is a leaf that names the value which has it.
class DeclaredSizes : public SizeSource {
 public:
  Shape of(Value tensor) override {
    Shape shape;
    for (const int64_t size : declared_shape(tensor)) {
      const auto axis = static_cast<int32_t>(shape.size());
      shape.push_back(mlir::ShapedType::isDynamic(size) ? plan::extent(number_of(tensor), axis) : whole(size));
    }
    return shape;
  }

  Expression of_integer(Value integer) override {
    const std::optional<int64_t> number = mlir::getConstantIntValue(integer);
    return number ? whole(*number) : plan::scalar(number_of(integer));
  }

  Value spell(mlir::OpBuilder& builder, mlir::Location place, const Expression& size) const {
    if (is_constant(size))
      return mlir::arith::ConstantOp::create(builder, place, builder.getIndexAttr(size.integer));
    if (size.kind == Expression::Kind::kScalar) return leaves_[size.value];
    if (size.is_leaf()) return mlir::tensor::DimOp::create(builder, place, leaves_[size.value], size.axis);
    const Value left = spell(builder, place, size.left());
    return create_arithmetic(builder, place, size.kind, left, spell(builder, place, size.right()));
  }

 private:
  plan::ValueId number_of(Value leaf) {
    if (!llvm::is_contained(leaves_, leaf)) leaves_.push_back(leaf);
    return static_cast<plan::ValueId>(llvm::find(leaves_, leaf) - leaves_.begin());
  }

  llvm::SmallVector<Value> leaves_;
};

mlir::LogicalResult report_result(Operation* op, Value result, const Shape& computed) {
  const auto sizes = llvm::map_to_vector(computed, [](const Expression& size) {
    return is_constant(size) ? size.integer : mlir::ShapedType::kDynamic;
  });
  mlir::InFlightDiagnostic error = error_at(op);
  error << "the result";
  // An op with several results has a name for each.
  if (auto named = mlir::dyn_cast<mlir::OpAsmOpInterface>(op)) {
    named.getAsmResultNames([&](Value each, llvm::StringRef name) {
      if (each == result) error << ' ' << name;
    });
  }
  return error << " is declared as " << result.getType() << ", but the operands give "
               << dense_type(result).clone(llvm::ArrayRef(sizes).drop_back(is_sparse(result) ? 1 : 0));
}

}  // namespace

bool SizeRule::fault_has_sizes() const {
  return fault.find("{left}") != std::string::npos || fault.find("{right}") != std::string::npos;
}

std::string SizeRule::fault_with_sizes() const {
  if (fault_has_sizes() || !left.tensor || !right.tensor) return fault;
  return fmt::format("{}: {} has {{left}} and {} has {{right}}", fault, left.role, right.role);
}

SizeRules::SizeRules(Operation* op, SizeSource& source) : op_(op), source_(&source), results_(op->getNumResults()) {
  mlir::cast<SizedOp>(op).sizes(*this);
  source_ = nullptr;
}

Size SizeRules::of(const char* role, Value tensor, int64_t axis) {
  const Shape shape = of(tensor);
  if (axis < 0) axis += std::ssize(shape);
  return {shape.at(axis), role, tensor, axis};
}

Expression SizeRules::integer(mlir::OpFoldResult value) {
  const auto written = mlir::dyn_cast<mlir::Attribute>(value);
  return written ? whole(count_of(written)) : source_->of_integer(mlir::cast<Value>(value));
}

Shape SizeRules::from_operands(mlir::ShapedType type, mlir::ValueRange sizes) {
  Shape shape;
  auto next = sizes.begin();
  for (const int64_t size : type.getShape())
    shape.push_back(mlir::ShapedType::isDynamic(size) ? source_->of_integer(*next++) : whole(size));
  return shape;
}

void SizeRules::require(Size left, Relation relation, Size right, std::string fault) {
  if (left.value == right.value || (relation == Relation::kEqualOrOne && is_one(left.value))) return;
  rules_.push_back({std::move(left), relation, std::move(right), std::move(fault)});
}

void SizeRules::equal_to_declared(Size size, const char* role, Value result, int64_t axis, std::string fault) {
  const int64_t declared = declared_shape(result)[axis];
  if (!mlir::ShapedType::isDynamic(declared))
    equal(std::move(size), {whole(declared), role, result, axis}, std::move(fault));
}

Shape SizeRules::common_shape(mlir::ValueRange values) {
  std::optional<Shape> common;
  for (const Value operand : llvm::make_filter_range(values, is_tensor)) {
    const Shape shape = of(operand);
    if (!common) common = shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == (*common)[axis]) continue;
      require((*common)[axis], Relation::kEqual, shape[axis],
              fmt::format("along axis {}, its operands have the sizes {{left}} and {{right}}", axis));
    }
  }
  return common.value_or(Shape{});
}

Shape SizeRules::result(Value result, Shape shape) {
  Result& entry = results_[mlir::cast<mlir::OpResult>(result).getResultNumber()];
  entry.computed = shape;
  const llvm::SmallVector<int64_t> declared = declared_shape(result);
  if (shape.size() != declared.size()) {
    rules_.push_back({std::ssize(shape), Relation::kEqual, std::ssize(declared),
                      "the result has {left} axes, but is declared with {right}", result});
    return shape;
  }
  for (const auto [axis, size] : llvm::enumerate(declared)) {
    if (mlir::ShapedType::isDynamic(size) || shape[axis] == whole(size)) continue;
    const auto is_same_rule = [result, along = static_cast<int64_t>(axis)](const SizeRule& rule) {
      return rule.right.tensor == result && rule.right.axis == along;
    };
    if (llvm::none_of(rules_, is_same_rule))
      rules_.push_back({shape[axis], Relation::kEqual, size, declared_size_rule(axis), result});
    shape[axis] = whole(size);
  }
  entry.shape = shape;
  return shape;
}

void SizeRules::range(Shape shape) { ranges(result(op_->getResult(0), std::move(shape)), {}); }

void SizeRules::ranges(Shape epilogue, Shape prologue) {
  epilogue_range_ = std::move(epilogue);
  prologue_range_ = std::move(prologue);
  for (const mlir::OpResult stored : op_->getResults().take_back(FusedValues(op_).stored.size())) {
    const bool is_of_epilogue = tensor_type(stored).getRank() == std::ssize(epilogue_range_);
    results_[stored.getResultNumber()].shape = is_of_epilogue ? epilogue_range_ : prologue_range_;
  }
}

const Shape* SizeRules::shape_of(Value result) const {
  const std::optional<Shape>& shape = results_[mlir::cast<mlir::OpResult>(result).getResultNumber()].shape;
  return shape ? &*shape : nullptr;
}

const Shape& SizeRules::computed_shape_of(Value result) const {
  return results_[mlir::cast<mlir::OpResult>(result).getResultNumber()].computed;
}

SizeRules static_size_rules(Operation* op) {
  DeclaredSizes sizes;
  return {op, sizes};
}

mlir::LogicalResult verify_size_rules(Operation* op) {
  const SizeRules rules = static_size_rules(op);
  for (const SizeRule& rule : rules.all()) {
    if (!is_constant(rule.left.value) || !is_constant(rule.right.value)) continue;
    const auto broken = fault_in_constants({rule.left.value, rule.right.value, rule.fault, {}, rule.relation});
    if (!broken) continue;
    if (rule.result) return report_result(op, rule.result, rules.computed_shape_of(rule.result));
    const bool has_tensors = rule.left.tensor || rule.right.tensor;
    mlir::InFlightDiagnostic error = error_at(op);
    error << llvm::Twine(has_tensors && !rule.fault_has_sizes() ? rule.fault : *broken);
    for (const char* joint = ": "; const Size& size : {rule.left, rule.right}) {
      if (size.tensor) error << std::exchange(joint, " and ") << size.role << " is " << size.tensor.getType();
    }
    return error;
  }
  return mlir::success();
}

void require_size_rules(Operation* op) {
  DeclaredSizes sizes;
  const SizeRules rules(op, sizes);
  mlir::OpBuilder builder(op);
  for (const SizeRule& rule : rules.all()) {
    const bool is_static = is_constant(rule.left.value) && is_constant(rule.right.value);
    if (is_static && !fault_in_constants({rule.left.value, rule.right.value, "", {}, rule.relation})) continue;
    const Value left = sizes.spell(builder, op->getLoc(), rule.left.value);
    const Value right = sizes.spell(builder, op->getLoc(), rule.right.value);
    require_for(op, left, rule.relation, right, rule.fault_with_sizes());
  }
}

void require_for(Operation* op, Value left, Relation relation, Value right, std::string_view fault) {
  mlir::OpBuilder builder(op);
  RequireOp::create(builder, op->getLoc(), left, right, relation, fmt::format("{}: {}", source_name(op), fault));
}

}  // namespace kernelc::ir
