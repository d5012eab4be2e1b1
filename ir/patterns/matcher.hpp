// What a pattern is written with. A pattern recognises an op that a program has spelled in pieces, and puts that op
// in their place. Each registers itself, beside its code:
//
//     const Registration<PatternRule> kNorms({find_norm});
//
// Front ends put views between the pieces, and no two put the same ones. So a pattern labels the axes of the value
// that it starts from, as an einsum does, and follows the labels back through those views.
#pragma once

#include <mlir/IR/Builders.h>

#include "ir/interfaces/sizes.hpp"
#include "ir/ops/core/reductions/reduce.td.hpp"

namespace kernelc::ir {

using Labels = llvm::SmallVector<int, 4>;

// The label of an axis of size 1.
inline constexpr int kUnit = -1;
// Matcher::term never gives this label or a higher one, so a pattern may use those for axes of its own.
inline constexpr int kFreeLabel = 16;

// A value with a label on each axis. It is the same all along any label that it lacks. A null term is the result of
// a match that has failed, and every function below passes it on.
struct Term {
  explicit operator bool() const { return value != nullptr; }

  template <class Op>
  Op as() const {
    return value ? value.getDefiningOp<Op>() : Op();
  }
  // Of an element-wise op.
  Term operand(unsigned number) const;
  bool has(int label) const { return label == kUnit || llvm::is_contained(labels, label); }
  // Whether it has just these labels, in this order, kUnit aside.
  bool is_along(const Labels& wanted) const;

  mlir::Value value;
  Labels labels;
};

// What Matcher::source looks through, besides views.
enum class Casts {
  kNone,
  kExact,     // those that widen an integer, or f16 or bf16 to f32
  kRounding,  // also those from f32 to f16 or bf16, so the pattern drops these roundings
};

struct PassOptions;

class Matcher : private mlir::OpBuilder::Listener {
 public:
  Matcher(mlir::func::FuncOp function, const PassOptions& options);
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;

  const PassOptions& options() const { return options_; }
  // New ops will go before this one, and have its place.
  void start_at(mlir::Operation* op);

  // ---- Sizes ----

  Shape shape(mlir::Value tensor);
  // Whether they are equal in every call that the program's size rules allow.
  bool same_size(const plan::Expression& one, const plan::Expression& other);
  bool same_shape(const Shape& one, const Shape& other);
  // Whether a number, or every element of a tensor, is this size.
  bool holds_size(mlir::Value value, const plan::Expression& size);

  // ---- Matching ----

  // Each axis is labelled with its own number.
  Term term(mlir::Value tensor);
  // What lies behind transposes, broadcasts, casts of the shape, and reshapes that only add or drop axes of size 1.
  Term source(Term term, Casts casts = Casts::kRounding);
  // The source, if this op gives it.
  template <class Op>
  Term made_by(const Term& term, Casts casts = Casts::kRounding) {
    const Term found = source(term, casts);
    return found.as<Op>() ? found : Term();
  }
  // x, as it is broadcast to a tensor of this shape and these labels. It fails if a `?` of x may be repeated.
  Term broadcast_source(mlir::Value x, const Shape& to, const Labels& labels);
  // The operand of a kc.reduce of this kind along one axis, which gets the label.
  Term reduced(const Term& result, ReduceKind kind, int label, Casts casts = Casts::kRounding);
  // Whether they are sure to hold the same numbers at the same labels.
  bool same(const Term& one, const Term& other);

  // ---- Rewriting ----

  template <class Op, class... Arguments>
  Op make(Arguments&&... arguments) {
    return Op::create(builder, place, std::forward<Arguments>(arguments)...);
  }
  // As a program writes it: with only the attributes that it names.
  template <class Op>
  Op write(mlir::TypeRange types, mlir::ValueRange operands, llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return make<Op>(types, operands, attributes);
  }
  mlir::Value filled(double number, mlir::Type element, const Shape& shape);
  // The term as a tensor of this shape, with its axes in this order. The labels must include the term's.
  mlir::Value arranged(const Term& term, const Labels& labels, const Shape& wanted);
  // It does nothing, and returns false, if the plugin lacks an op that has been made since start_at. The ops that
  // fall out of use stay until the pass ends, and their size rules are kept.
  bool replace(mlir::Value old, mlir::Value replacement);
  bool has_written() const { return has_written_; }

  mlir::OpBuilder builder;
  mlir::Location place;
  Sizes sizes;

 private:
  void notifyOperationInserted(mlir::Operation* op, mlir::OpBuilder::InsertPoint previous) override;
  plan::Expression leader(const plan::Expression& size);
  void read_size_rules();
  Term behind_reshape(const Term& reshaped, mlir::Value x);

  mlir::func::FuncOp function_;
  const PassOptions& options_;
  std::optional<EqualSizes> equal_;
  std::vector<mlir::Operation*> written_;  // since start_at
  bool has_written_ = false;
};

// Is given each op in turn, and looks at a bounded number of others, so that the pass takes linear time.
struct PatternRule {
  void (*apply)(Matcher& matcher, mlir::Operation* op);
};

// What the pass kc-patterns does with all registered rules, for a pattern that needs a pass of its own.
void rewrite_patterns(mlir::ModuleOp module, const PassOptions& options, llvm::ArrayRef<PatternRule> rules);

mlir::RankedTensorType type_of_shape(const Shape& shape, mlir::Type element);

// f32, f16 or bf16. No pattern touches f64, whose ops have contracts.
bool holds_narrow_floats(mlir::Value tensor);

// Whether the use needs only a tensor's sizes.
bool reads_only_shape(mlir::OpOperand& use);

// Whether the op would be of no use without `root`.
bool only_feeds(mlir::Operation* op, mlir::Operation* root);

// The tensor whose elements the value holds in the same order: what lies behind all reshapes and exact casts.
mlir::Value without_reshapes(mlir::Value value);

// For `i < 0 ? i + n : i`, as front ends write an index that may count from the end, it is i. Else it is the value.
mlir::Value without_wrapping(mlir::Value indices);

// Tries both orders of a commutative op's operands, until `match` gives something that is true.
template <class Match>
auto in_either_order(const Term& term, const Match& match) -> decltype(match(term, term)) {
  if (!term) return {};
  if (auto found = match(term.operand(0), term.operand(1))) return found;
  return match(term.operand(1), term.operand(0));
}

}  // namespace kernelc::ir
