// From IR to a plan: what an op's `lower` works with.
//
// A lowering gives each result memory of its own. Copies into results, parts and other layouts are removed later,
// by codegen/memory/copy_elision.hpp and codegen/memory/layouts.hpp.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/locations.hpp"
#include "ir/interfaces/op_interfaces.hpp"
#include "ir/lowering/errors.hpp"
#include "ir/lowering/function_builder.hpp"

namespace kernelc::ir {

inline constexpr std::string_view kSizeRule =
    "sizes and strides must come from constants, tensor.dim and integer arguments, by integer arithmetic; a "
    "tensor's element won't do, nor will a number that a loop or a branch carries";

// Whether an op may write this result over this operand.
bool may_overwrite(mlir::OpResult result, mlir::Value operand);

// "model.ir:3:8: kc.reduce: " and the message.
std::string located(mlir::Operation* op, std::string_view message);

// What lowerings share while one function is lowered. A fault in the program is thrown: see errors.hpp.
class Lowerer {
 public:
  plan::ValueId id(mlir::Value value) const { return ids_.at(value); }
  std::vector<plan::ValueId> ids(mlir::ValueRange values) const;
  bool has_id(mlir::Value value) const { return ids_.contains(value); }
  const Shape& shape(mlir::Value value) const { return builder.shape(id(value)); }
  void bind(mlir::Value value, plan::ValueId id) { ids_[value] = id; }
  // One for each of declared_shape(value). The value may be sparse.
  Shape sizes_of(mlir::Value value);
  // Gives a value memory of its own, unless it has been bound.
  plan::ValueId declare(mlir::Value value, Shape shape);
  // The same for a tensor whose shape is not known yet. The first to declare a value bound to it gives the shape.
  plan::ValueId reserve(mlir::Value value);

  // An integer that is known before anything is launched. It is an error at `user` if this one is not.
  plan::Expression integer(mlir::Operation* user, mlir::OpFoldResult value) const;
  void bind_integer(mlir::Value value, plan::Expression expression) { integers_[value] = std::move(expression); }
  // The type's shape, with one of the sizes for each `?`.
  Shape shape_from(mlir::Operation* user, mlir::ShapedType type, mlir::ValueRange sizes) const;

  // Adds the step to the function's top level, with the op's place before its message, unless it is known to hold.
  // If it shows no value, it shows the arguments that its sizes come from.
  void require(mlir::Operation* op, plan::Require require);
  // Requires the op's size rules, and gives its results their memory. Only an op with regions must ask for this.
  void apply_sizes(mlir::Operation* op);
  // What `sizes` gave a result of a view, or of another op that binds its results.
  const Shape& result_shape(mlir::Value result) const { return result_shapes_.at(result); }

  // What `write` launches goes to the plugin that runs the op.
  void on_behalf_of(mlir::Operation* op, const std::function<void()>& write);
  // Lowers each op but the terminator.
  void lower_block(mlir::Block& block);
  // The steps of a tile's region, whose yielded value is written to `destination`.
  plan::Steps lower_region(mlir::Operation* op, plan::ValueId destination);
  // The steps that `write` adds, for a Loop or a Branch to hold.
  plan::Steps scope(const std::function<void()>& write);

  // The counter set of the source op that is being lowered.
  int32_t counters();

  FunctionBuilder builder;
  bool forbids_wrapping = false;  // of i32 arithmetic on the host, which is then checked in each call
  llvm::DenseMap<mlir::Value, plan::ValueId> formats;  // the plugin's, of each sparse argument's pattern

 private:
  void lower_op(mlir::Operation* op);

  llvm::DenseMap<mlir::Value, plan::ValueId> ids_;
  llvm::DenseMap<mlir::Value, plan::Expression> integers_;
  llvm::DenseMap<mlir::Value, Shape> result_shapes_;
  llvm::DenseSet<plan::ValueId> shapeless_;
  EqualSizes equal_sizes_;
  std::optional<int32_t> counters_;
};

// A launch with the op's place, whose inputs are all its operands and whose outputs are all its results.
inline plan::Launch launch_of(const Lowerer& lowerer, mlir::Operation* op) {
  return {.inputs = lowerer.ids(op->getOperands()),
          .outputs = lowerer.ids(op->getResults()),
          .location = short_place_of(op)};
}

// Whether the value is a concat that puts a slice of the argument back where it was.
bool keeps_a_piece(const Lowerer& lowerer, const BuilderState& state, mlir::Value value, plan::ValueId argument);

// ---- Ops with fused expressions (ir/interfaces/fused_op.hpp) ----

// Declares the results, a scaled output included, and requires the range of every loaded tensor. A
// reduction's prologue has the range `terms`.
void declare_fused_results(Lowerer& lowerer, mlir::Operation* op, const Shape& range, const Shape& terms = {});
// Whether the op's fused expressions may store the result over the operand.
bool may_store_over(mlir::OpResult result, mlir::Value operand);
// `launch` holds the op's own inputs, and its own outputs if it has no epilogue. This adds the place, the fused
// expressions, all that they load and store, and the scaled output of an epilogue. Those get leading axes of size 1
// if they have less than `rank`.
void launch_fused(Lowerer& lowerer, mlir::Operation* op, const PlanOp& launched, plan::Attributes attributes,
                  plan::Launch launch, int32_t rank = 0);

// The same once for each of the op's `methods`, within a Select if there are several. The op must be f64 for the
// report to name the method.
void launch_by_method(Lowerer& lowerer, mlir::Operation* op, const PlanOp& launched, plan::Attributes attributes,
                      plan::Launch launch, int32_t rank = 0);

// A cost as the IR spells it, with the sizes of the op's operands in it.
plan::Expression read_cost(llvm::StringRef text, Lowerer& lowerer, mlir::Operation* op);

// ---- Sparse matrices ----

// Adds the argument, and the step that builds its format if an op needs one.
void add_sparse_argument(Lowerer& lowerer, mlir::BlockArgument argument, std::string name,
                         const std::vector<int64_t>& sizes);
// The tensor of its values.
plan::ValueId sparse_values(Lowerer& lowerer, mlir::Value sparse);

}  // namespace kernelc::ir
