// An attention's formula on its scores, written from element-wise ops, and the kcl.fused_attention that runs it.
#pragma once

#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/attention/attention.td.hpp"

namespace kernelc::ir {

// A value as views show another: reshapes, broadcasts, transposes and casts. They commute with element-wise ops.
struct Viewed {
  // `outer` are views that are applied to the value in turn.
  explicit Viewed(mlir::Value value, std::vector<mlir::Operation*> outer = {});

  // The same views of a tensor that has the source's shape.
  mlir::Value of(mlir::OpBuilder& builder, mlir::Value other) const;

  mlir::Value source;
  std::vector<mlir::Operation*> views;  // the last is applied first
};

bool is_broadcast(mlir::Operation* op);
// The float that the value holds throughout, if the program fixes it.
std::optional<double> uniform_float(mlir::Value value);

class ScoresFormula {
 public:
  // Plugins pass a formula's tensors to their kernels in a table of fixed size.
  static constexpr size_t kMostLoads = 12;

  // It runs on the plugin that runs this op.
  explicit ScoresFormula(mlir::Operation* host) : host_(host) {}

  bool can_spell(mlir::Operation* op) const;
  // Adds a value that doesn't depend on the scores. It is loaded, unless it is better computed for each score.
  int add_term(mlir::Value value) { return write(Viewed(value), false); }
  bool would_compute(mlir::Value term) const { return is_computed(Viewed(term), false); }
  void cap(double limit);

  // Replaces each tensor that is loaded by a view of it.
  void place_loads(mlir::OpBuilder& builder, llvm::function_ref<mlir::Value(mlir::Value)> view);
  const std::vector<Viewed>& loads() const { return loads_; }

  FusedExpr expr;
  const int in = expr.in(KC_ELEMENT_F32);
  int score = in;  // what it yields

 private:
  // `is_part` says that it is an operand of a term that is computed.
  bool is_computed(const Viewed& term, bool is_part) const;
  int write(const Viewed& term, bool is_part);

  mlir::Operation* host_;
  std::vector<Viewed> loads_;
  std::map<std::pair<void*, std::vector<mlir::Operation*>>, int> written_;
};

// The op with this formula, on the operands that plugins take, but before its recipe is applied. A bias
// that is computed from vectors, as ALiBi's is, joins the formula and is not stored.
FusedAttentionOp fused_attention_of(mlir::OpBuilder& builder, AttentionOp op, const ScoresFormula& formula);

}  // namespace kernelc::ir
