// What an op's `sizes` method says: the rules that its operands' sizes must meet, and its results' shapes.
//
// The method runs wherever sizes matter, each time with what is known there: in the verifier with the static sizes,
// in passes with sizes traced to their origins, and in lowering with a plan's expressions. So it must not branch on
// a size's value, other than to leave out a rule that holds.
#pragma once

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/OpDefinition.h>

#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

using Relation = plan::Require::Relation;

// Where the sizes come from.
class SizeSource {
 public:
  virtual ~SizeSource() = default;
  // One for each of declared_shape(tensor).
  virtual Shape of(mlir::Value tensor) = 0;
  virtual plan::Expression of_integer(mlir::Value integer) = 0;
};

// One side of a rule. If it belongs to a tensor, messages show that tensor under the name `role`.
struct Size {
  Size(int64_t number) : value(whole(number)) {}
  Size(plan::Expression size, const char* name = "", mlir::Value owner = {}, int64_t along = -1)
      : value(std::move(size)), role(name), tensor(owner), axis(along) {}

  plan::Expression value;
  const char* role = "";
  mlir::Value tensor;
  int64_t axis = -1;  // if it is the size of one of the tensor's axes
};

struct SizeRule {
  Size left;
  Relation relation;
  Size right;
  std::string fault;   // {left} and {right} stand for the two sizes
  mlir::Value result;  // if set, the rule is that this result has a size that its type declares

  bool fault_has_sizes() const;
  // The fault, for a message that can't show the tensors: it always holds the two sizes.
  std::string fault_with_sizes() const;
};

class SizeRules {
 public:
  // Runs the op's `sizes`.
  SizeRules(mlir::Operation* op, SizeSource& source);

  // ---- For `sizes` ----

  Shape of(mlir::Value tensor) { return source_->of(tensor); }
  // A negative axis counts from the end.
  Size of(const char* role, mlir::Value tensor, int64_t axis);
  plan::Expression integer(mlir::OpFoldResult value);
  // The type's shape, with one of the sizes for each `?`.
  Shape from_operands(mlir::ShapedType type, mlir::ValueRange sizes);

  void require(Size left, Relation relation, Size right, std::string fault);
  // For two tensors' sizes, with a fault such as "inner sizes differ".
  void equal(Size left, Size right, std::string fault) {
    require(std::move(left), Relation::kEqual, std::move(right), std::move(fault));
  }
  // With a fault of its own, requires the size that a result's type declares along an axis, if it declares one.
  void equal_to_declared(Size size, const char* role, mlir::Value result, int64_t axis, std::string fault);
  // Has a failed call show this operand's shape, whichever rule it breaks.
  void show(const char* role, mlir::Value tensor) { shown_.emplace_back(whole(0), role, tensor); }
  // Requires that all tensors among the values have one shape, and returns it.
  Shape common_shape(mlir::ValueRange values);

  // Gives a result its shape, and requires the sizes that its type declares. Returns the shape with those in it.
  Shape result(mlir::Value result, Shape shape);
  // For an op with fused expressions, in place of `result`: the shape that they range over.
  void range(Shape shape);
  // The same for a reduction, whose prologue ranges over its terms.
  void ranges(Shape epilogue, Shape prologue);

  // ---- For those who apply the rules ----

  const std::vector<SizeRule>& all() const { return rules_; }
  const std::vector<Size>& shown() const { return shown_; }
  // Null if the op has given none.
  const Shape* shape_of(mlir::Value result) const;
  const Shape& epilogue_range() const { return epilogue_range_; }
  const Shape& prologue_range() const { return prologue_range_; }
  // What the operands make of a result, whatever its type declares.
  const Shape& computed_shape_of(mlir::Value result) const;

 private:
  struct Result {
    std::optional<Shape> shape;
    Shape computed;
  };

  mlir::Operation* op_;
  SizeSource* source_;  // only while `sizes` runs
  std::vector<SizeRule> rules_;
  std::vector<Size> shown_;
  std::vector<Result> results_;
  Shape epilogue_range_;
  Shape prologue_range_;
};

// The op's rules, with only the sizes that types and constants give.
SizeRules static_size_rules(mlir::Operation* op);

// Checks the rules whose sizes are static.
mlir::LogicalResult verify_size_rules(mlir::Operation* op);

// Inserts a kcl.require before the op for each of the others. A pass that replaces an op must call this first.
void require_size_rules(mlir::Operation* op);

// Inserts one kcl.require before the op, whose message names the op even when that has been rewritten.
void require_for(mlir::Operation* op, mlir::Value left, Relation relation, mlir::Value right,
                 std::string_view fault);

}  // namespace kernelc::ir
