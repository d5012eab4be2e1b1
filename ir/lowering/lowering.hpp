// From IR to a plan. To add an op, give it a Lowering.
//
// A lowering gives each result memory of its own. Copies into results, parts and other layouts are removed later,
// by codegen/memory/copy_elision.hpp and codegen/memory/layouts.hpp.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <span>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/dialect.hpp"
#include "ir/lowering/errors.hpp"
#include "ir/lowering/function_builder.hpp"

namespace kernelc::codegen {

class Lowerer;

struct Lowering {
  llvm::StringLiteral op;
  // Adds the op's steps. A result that has a plan value already is written there. Null if a pass replaces the op.
  void (*emit)(Lowerer& lowerer, mlir::Operation* op);

  // Requires what must hold of the operands' sizes, and gives the one result's shape, or the shape that the op's
  // fused expressions range over. The results are then declared. If it is null, `emit` declares or binds whatever
  // it makes.
  Shape (*shape)(Lowerer& lowerer, mlir::Operation* op) = nullptr;
  // Whether the op may write its result over this operand. An op with fused expressions needs it only for its own
  // operands.
  bool (*may_overwrite)(mlir::Operation* op, mlir::Value operand) = nullptr;

  // For an op that programs may write: its attributes, as plugins and checks see them.
  plan::Attributes (*describe)(mlir::Operation* op) = nullptr;
};

// The name under which the ops of ir/fusion/element_ops.hpp share a Lowering.
inline constexpr llvm::StringLiteral kAnyElementOp = "arith or math";

inline constexpr std::string_view kSizeRule =
    "sizes and offsets must come from constants, tensor.dim and integer arguments, by integer arithmetic; a "
    "tensor's element won't do, nor will a number that a loop or a branch carries";

inline plan::Attributes no_attributes(mlir::Operation* /*op*/) { return {}; }

// One for each lower_*.cpp. find_lowering lists them.
std::span<const Lowering> expert_lowerings();
std::span<const Lowering> expr_lowerings();
std::span<const Lowering> gemm_lowerings();
std::span<const Lowering> loop_lowerings();
std::span<const Lowering> scalar_lowerings();
std::span<const Lowering> scaled_lowerings();
std::span<const Lowering> select_lowerings();
std::span<const Lowering> solver_lowerings();
std::span<const Lowering> sparse_lowerings();
std::span<const Lowering> view_lowerings();

// Null if there is none.
const Lowering* find_lowering(mlir::Operation* op);
// Whether an op may write this result over this operand.
bool may_overwrite(mlir::OpResult result, mlir::Value operand);

// "model.ir:3:8", with the file's name as it was given.
std::string place_of(mlir::Location location);
// The same without the file's folder, since a plan must not depend on where it was compiled.
std::string short_place_of(mlir::Operation* op);
// "model.ir:3:8: kc.gemm: " and the message.
std::string located(mlir::Operation* op, std::string_view message);

// What lowerings share while one function is lowered. A fault in the program is thrown: see errors.hpp.
class Lowerer {
 public:
  plan::ValueId id(mlir::Value value) const { return ids_.at(value); }
  std::vector<plan::ValueId> ids(mlir::ValueRange values) const;
  bool has_id(mlir::Value value) const { return ids_.contains(value); }
  const Shape& shape(mlir::Value value) const { return builder.shape(id(value)); }
  void bind(mlir::Value value, plan::ValueId id) { ids_[value] = id; }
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
  // Requires the sizes that the op's one result declares, and gives the shape with those in it.
  Shape as_declared(mlir::Operation* op, Shape shape);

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
  llvm::DenseSet<plan::ValueId> shapeless_;
  ir::EqualSizes equal_sizes_;
  std::optional<int32_t> counters_;
};

// ---- Ops with fused expressions (ir/interfaces/fused_op.hpp) ----

// The shape of the first tensor that the op loads.
Shape shape_of_loaded(Lowerer& lowerer, mlir::Operation* op);
// Declares the results, quantised data and scales included, and requires the range of every loaded tensor. A
// reduction's prologue has the range `terms`.
void declare_fused_results(Lowerer& lowerer, mlir::Operation* op, const Shape& range, const Shape& terms = {});
// Whether the op's fused expressions may store the result over the operand.
bool may_store_over(mlir::OpResult result, mlir::Value operand);
// `launch` holds the op's own inputs, and a quantiser's own outputs. This adds the place, the fused expressions,
// all that they load and store, and a tail's attributes and outputs. Those get leading axes of size 1 if they have
// less than `rank`.
void launch_fused(Lowerer& lowerer, mlir::Operation* op, const ir::PlanOp& launched, plan::Attributes attributes,
                  plan::Launch launch, int32_t rank = 0);

// The same once for each of the op's `methods`, within a Select if there are several. The op must be f64 for the
// report to name the method.
void launch_by_method(Lowerer& lowerer, mlir::Operation* op, const ir::PlanOp& launched,
                      plan::Attributes attributes, plan::Launch launch, int32_t rank = 0);

// ---- Products ----

// Of an op whose first two operands are [m, k] and [n, k], or batches of them.
Shape shape_of_matmul(Lowerer& lowerer, mlir::Operation* op);
// The attributes a_block and b_block, as far as the op has them.
plan::Attributes blocks_of_operands(mlir::Operation* op);
// The matrix, with a batch axis if it has none.
plan::ValueId with_batch(Lowerer& lowerer, mlir::Value matrix);

// ---- Sparse matrices ----

// Adds the argument, and the step that builds its format if an op needs one.
void add_sparse_argument(Lowerer& lowerer, mlir::BlockArgument argument, std::string name,
                         const std::vector<int64_t>& sizes);
// The tensor of its values.
plan::ValueId sparse_values(Lowerer& lowerer, mlir::Value sparse);

// The function must have been through every pass. Its ops are added to `ops`.
plan::Function lower_function(mlir::func::FuncOp function, std::vector<plan::Op>& ops);

}  // namespace kernelc::codegen
