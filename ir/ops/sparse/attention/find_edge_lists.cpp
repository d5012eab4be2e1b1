// The pattern of attention over a graph that is written with a list of edges:
//
//     %scores = kc.reduce (kc.gather %q, %target * kc.gather %k, %source) {kind = "sum"}
//     %top = kc.scatter %minus_infinities, %target, %scores {kind = "max"}
//     %powers = math.exp (%scores - kc.gather %top, %target)
//     %sums = kc.scatter %zeros, %target, %powers {kind = "add"}
//     %out = kc.scatter %zeros, %target, (%powers / kc.gather %sums, %target * kc.gather %v, %source) {kind =
//     "add"}
//
// becomes
//
//     %graph = kc.edge_pattern %target, %source, %n, %n
//     %out = kc.spmm (kc.softmax (kc.sddmm %graph, %q, %k)), %v
//
// which kc-fuse-sparse makes one step. Element-wise work on the scores moves to their kc.values. Scores that are
// made in any other way stay as they are, and are stored.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cmath>
#include <numeric>

#include "ir/dialect/axis.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/indexing/gather.td.hpp"
#include "ir/ops/core/indexing/pad.td.hpp"
#include "ir/ops/core/indexing/scatter.td.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/sparse/edge_pattern.td.hpp"
#include "ir/ops/sparse/sddmm.td.hpp"
#include "ir/ops/sparse/spmm.td.hpp"
#include "ir/ops/sparse/values.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/patterns/matcher.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;
using plan::Expression;

enum Label { kEdge = kFreeLabel, kNode, kDepth };

constexpr size_t kMostWork = 64;
// A row's powers sum to 1 at least, so adding this much changes no bit of an f32.
constexpr double kHarmless = 0x1p-25;
// Kernels load this many bits of a node's features at once.
constexpr int64_t kVectorBits = 128;

// A gather or a scatter that leads from nodes to edges, or back.
struct Indexed {
  explicit operator bool() const { return static_cast<bool>(indices); }

  Term nodes;    // with kNode: what is gathered from, or scattered into
  Term edges;    // with kEdge: what is scattered
  Term indices;  // along kEdge
  Expression node_count;
};

// Scores that kc.sddmm can give: the sum of q times k along kDepth, or with `is_sum`, q plus k.
struct Scores {
  Term value;
  Indexed q;
  Indexed k;
  Expression depth = whole(1);
  bool is_sum = false;
};

class EdgeListFinder {
 public:
  EdgeListFinder(Matcher& matcher, Operation* root)
      : matcher_(matcher), root_(root), out_(matcher.term(root->getResult(0))) {}

  bool find(int64_t axis) {
    out_.labels[axis] = kNode;
    const Indexed sums = scattered(out_, ScatterKind::kAdd);
    if (!sums || number_in(sums.nodes.value) != 0.0) return false;
    target_ = sums.indices;
    return in_either_order(matcher_.made_by<arith::MulFOp>(sums.edges), [&](const Term& weights, const Term& rows) {
      row_counts_ = {sums.node_count};
      v_ = gathered(matcher_.source(rows, Casts::kExact));
      const Term quotient = matcher_.made_by<arith::DivFOp>(weights);
      return v_ && holds_narrow_floats(v_.nodes.value) && find_heads(quotient) && find_softmax(quotient);
    });
  }

  void rewrite() {
    std::vector<Term> visited;
    product_ = find_product(scores_, visited);
    Shape column_counts{v_.node_count};
    if (product_) {
      row_counts_.push_back(product_->q.node_count);
      column_counts.push_back(product_->k.node_count);
    }
    // An index must be in range for each tensor that the pieces index.
    rows_ = least(row_counts_);
    columns_ = least(column_counts);
    entries_ = product(matcher_.shape(target_.value));
    graph_ = matcher_.make<EdgePatternOp>(
        SparseType::get(root_->getContext(), type_of_shape({rows_, columns_}, matcher_.builder.getI1Type())),
        matcher_.arranged(target_, {kEdge}, {entries_}), matcher_.arranged(v_.indices, {kEdge}, {entries_}),
        matcher_.sizes.value_of(rows_), matcher_.sizes.value_of(columns_));

    Value scores = product_ ? rewritten(scores_) : nullptr;
    if (!scores) scores = for_each_edge(scores_);
    const Value matrix =
        matcher_.make<WithValuesOp>(sparse_of(tensor_type(scores).getElementType()), graph_, scores);
    const Value weights = matcher_.write<SoftmaxOp>(sparse_of(matcher_.builder.getF32Type()), matrix);
    const Value v = for_each_node(v_, columns_, feature_, size_of(feature_));
    const mlir::Type element = tensor_type(out_.value).getElementType();
    Value out = matcher_.write<SpmmOp>(type_of_shape(with_heads(rows_, size_of(feature_)), element), {weights, v});
    const Expression nodes = size_of(kNode);
    if (!matcher_.same_size(rows_, nodes)) {
      const Value rest = matcher_.filled(0, element, with_heads(nodes - rows_, size_of(feature_)));
      out = matcher_.make<mlir::tensor::ConcatOp>(0, mlir::ValueRange{out, rest});
    }
    matcher_.replace(out_.value,
                     matcher_.arranged({out, with_head(kNode, feature_)}, out_.labels, matcher_.shape(out_.value)));
  }

 private:
  // ---- Gathers and scatters ----

  static Labels relabelled(Labels labels, int64_t axis, int label) {
    labels[axis] = label;
    return labels;
  }

  Term along_edges(const Term& indices) {
    const Term found = matcher_.source(indices, Casts::kExact);
    return found.is_along({kEdge}) && tensor_type(found.value).getElementTypeBitWidth() >= 32 ? found : Term();
  }

  Indexed gathered(const Term& term) {
    auto slices = term.as<GatherOp>();
    auto elements = term.as<GatherElementsOp>();
    if (!elements && (!slices || slices.getIndices().getType().getRank() != 1)) return {};
    const Value x = slices ? slices.getX() : elements.getX();
    const int64_t axis = axis_from_start(slices ? slices.getAxis() : elements.getAxis(), x);
    Shape shape = matcher_.shape(term.value);
    shape[axis] = matcher_.shape(x)[axis];
    if (term.labels[axis] != kEdge || matcher_.same_size(shape[axis], whole(1)) ||
        !matcher_.same_shape(shape, matcher_.shape(x))) {
      return {};
    }
    const Term indices = slices ? Term{slices.getIndices(), {kEdge}} : term.operand(1);
    return {{x, relabelled(term.labels, axis, kNode)}, {}, along_edges(indices), shape[axis]};
  }

  template <class Op>
  Indexed scattered_by(Op op, const Term& term, ScatterKind kind) {
    constexpr bool kTakesSlices = std::is_same_v<Op, ScatterOp>;
    const int64_t axis = axis_from_start(op.getAxis(), op.getX());
    if (op.getKind() != kind || term.labels[axis] != kNode ||
        (kTakesSlices && op.getIndices().getType().getRank() != 1))
      return {};
    Shape shape = matcher_.shape(op);
    const Expression nodes = std::exchange(shape[axis], matcher_.shape(op.getIndices())[kTakesSlices ? 0 : axis]);
    if (matcher_.same_size(nodes, whole(1)) || matcher_.same_size(shape[axis], whole(1))) return {};
    const Labels labels = relabelled(term.labels, axis, kEdge);
    const Term indices =
        kTakesSlices ? Term{op.getIndices(), {kEdge}} : matcher_.broadcast_source(op.getIndices(), shape, labels);
    return {{op.getX(), term.labels},
            matcher_.broadcast_source(op.getUpdates(), shape, labels),
            along_edges(indices),
            nodes};
  }

  Indexed scattered(const Term& term, ScatterKind kind) {
    if (auto slices = term.as<ScatterOp>()) return scattered_by(slices, term, kind);
    auto elements = term.as<ScatterElementsOp>();
    return elements ? scattered_by(elements, term, kind) : Indexed();
  }

  // A negative target fails the call, so it doesn't matter whether a gather would count it from the end.
  bool is_by_target(const Indexed& indexed) {
    return indexed && (matcher_.same(indexed.indices, target_) ||
                       matcher_.same({without_wrapping(indexed.indices.value), indexed.indices.labels}, target_));
  }

  // ---- The softmax ----

  // The weights have the heads, and the result has the features too. Either may be missing.
  bool find_heads(const Term& weights) {
    head_ = feature_ = kUnit;
    for (const int label : out_.labels) {
      if (label == kUnit || label == kNode) continue;
      if (std::exchange(weights.has(label) ? head_ : feature_, label) != kUnit) return false;
    }
    return static_cast<bool>(weights);
  }

  // What lies behind a guard against dividing by 0.
  Term unguarded(const Term& term) {
    Term guard = matcher_.source(term);
    if (!guard.as<arith::AddFOp>() && !guard.as<arith::MaximumFOp>()) return guard;
    return in_either_order(guard, [&](const Term& sums, const Term& added) {
      const double eps = number_in(added.value).value_or(-1);
      return eps >= 0 && eps <= kHarmless ? matcher_.source(sums) : Term();
    });
  }

  // The scatter by target, from `start`, that the gather by target reads.
  Indexed of_targets(const Indexed& gather, const Term& nodes, ScatterKind kind, double start) {
    Indexed scatter = scattered(nodes, kind);
    if (!is_by_target(gather) || !is_by_target(scatter)) return {};
    row_counts_.push_back(scatter.node_count);
    if (number_in(scatter.nodes.value) == start) return scatter;
    // A scatter that leaves out what was there first sets the nodes that it will reach, to `start` or to an update.
    const Indexed reset = scattered(matcher_.source(scatter.nodes, Casts::kNone), ScatterKind::kSet);
    const bool is_neutral = number_in(reset.edges.value) == start ||
                            (kind == ScatterKind::kMax && matcher_.same(reset.edges, scatter.edges));
    return is_neutral && is_by_target(reset) ? scatter : Indexed();
  }

  bool find_softmax(const Term& quotient) {
    const Indexed totals = gathered(unguarded(quotient.operand(1)));
    const Indexed sums = of_targets(totals, unguarded(totals.nodes), ScatterKind::kAdd, 0);
    if (!matcher_.same(sums.edges, quotient.operand(0))) return false;
    const Term power = matcher_.made_by<mlir::math::ExpOp>(quotient.operand(0));
    const Term difference = matcher_.made_by<arith::SubFOp>(power.operand(0));
    const Indexed shifts = gathered(matcher_.source(difference.operand(1), Casts::kExact));
    const Term top = matcher_.source(shifts.nodes, Casts::kExact);
    scores_ = matcher_.source(difference.operand(0), Casts::kExact);
    return matcher_.same(of_targets(shifts, top, ScatterKind::kMax, -INFINITY).edges, scores_) &&
           holds_narrow_floats(scores_.value) && only_feeds(top.value.getDefiningOp(), root_);
  }

  // ---- The scores ----

  std::optional<Scores> product_at(const Term& term) {
    const bool is_sum = term.as<arith::AddFOp>() != nullptr;
    const Term terms = is_sum ? term : matcher_.reduced(term, ReduceKind::kSum, kDepth, Casts::kNone);
    if (!terms || !term.has(head_) || !holds_narrow_floats(term.value)) return std::nullopt;
    const Term both = is_sum ? term : matcher_.made_by<arith::MulFOp>(terms);
    return in_either_order(both, [&](const Term& one, const Term& other) -> std::optional<Scores> {
      Scores found{term, gathered(matcher_.source(one, Casts::kExact)),
                   gathered(matcher_.source(other, Casts::kExact))};
      const auto has_type_of_v = [&](const Indexed& each) {
        return tensor_type(each.nodes.value).getElementType() == tensor_type(v_.nodes.value).getElementType();
      };
      if (!is_by_target(found.q) || !matcher_.same(found.k.indices, v_.indices) || !has_type_of_v(found.q) ||
          !has_type_of_v(found.k) || !only_feeds(term.value.getDefiningOp(), root_)) {
        return std::nullopt;
      }
      found.is_sum = is_sum;
      if (terms.has(kDepth))
        found.depth = matcher_.shape(terms.value)[llvm::find(terms.labels, kDepth) - terms.labels.begin()];
      return found;
    });
  }

  static bool is_work(const Term& term) {
    Operation* op = term.value.getDefiningOp();
    return is_tensor(term.value) && is_element_op(op) && op->getNumResults() == 1;
  }

  static auto is_same_as(const Term& term) {
    return [&term](const Term& other) { return other.value == term.value && other.labels == term.labels; };
  }

  std::optional<Scores> find_product(const Term& given, std::vector<Term>& visited) {
    const Term term = matcher_.source(given, Casts::kNone);
    if (visited.size() == kMostWork || llvm::any_of(visited, is_same_as(term))) return std::nullopt;
    visited.push_back(term);
    std::optional<Scores> found = product_at(term);
    for (unsigned i = 0; !found && is_work(term) && i < term.value.getDefiningOp()->getNumOperands(); ++i)
      found = find_product(term.operand(i), visited);
    return found;
  }

  // The term as work on the values of a kc.sddmm. Null if it doesn't depend on them.
  Value rewritten(const Term& given) {
    const Term term = matcher_.source(given, Casts::kNone);
    const auto known = llvm::find_if(done_, is_same_as(term));
    if (known != done_.end()) return results_[known - done_.begin()];
    if (done_.size() == kMostWork) return nullptr;
    const size_t number = done_.size();
    done_.push_back(term);
    results_.emplace_back();
    const Value result = is_same_as(term)(product_->value) ? write_product()
                         : is_work(term)                   ? write_work(term)
                                                           : nullptr;
    return results_[number] = result;
  }

  Value write_work(const Term& term) {
    Operation* op = term.value.getDefiningOp();
    llvm::SmallVector<Value> operands;
    for (const unsigned i : llvm::seq(op->getNumOperands())) operands.push_back(rewritten(term.operand(i)));
    if (llvm::none_of(operands, [](Value operand) { return operand != nullptr; })) return nullptr;
    for (auto [i, operand] : llvm::enumerate(operands)) {
      if (!operand) operand = is_tensor(op->getOperand(i)) ? for_each_edge(term.operand(i)) : op->getOperand(i);
    }
    Operation* copy = matcher_.builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(values_of(tensor_type(term.value).getElementType()));
    return copy->getResult(0);
  }

  Value padded(Value x, int64_t before, int64_t after, double number) {
    mlir::RankedTensorType type = tensor_type(x);
    llvm::SmallVector<int64_t> shape(type.getShape());
    shape.back() += before + after;
    const auto along_last = [&](int64_t count) {
      llvm::SmallVector<int64_t> counts(shape.size());
      counts.back() = count;
      return matcher_.builder.getI64ArrayAttr(counts);
    };
    return matcher_.write<PadOp>(type.clone(shape), {x, matcher_.filled(number, type.getElementType(), {})},
                                 {{"low", along_last(before)}, {"high", along_last(after)}});
  }

  Value write_product() {
    Value q = for_each_node(product_->q, rows_, kDepth, product_->depth);
    Value k = for_each_node(product_->k, columns_, kDepth, product_->depth);
    if (product_->is_sum) {
      // q + k is the product of [q, 1, 1, ...] and [1, k, 0, ...].
      const int64_t depth = kVectorBits / tensor_type(q).getElementTypeBitWidth();
      q = padded(q, 0, depth - 1, 1);
      k = padded(padded(k, 1, 0, 1), 0, depth - 2, 0);
    }
    const mlir::Type element = tensor_type(product_->value.value).getElementType();
    return matcher_.make<ValuesOp>(values_of(element), matcher_.write<SddmmOp>(sparse_of(element), {graph_, q, k}));
  }

  // ---- Shapes ----

  Expression size_of(int label) {
    if (label == kUnit) return whole(1);
    return matcher_.shape(out_.value)[llvm::find(out_.labels, label) - out_.labels.begin()];
  }

  Expression least(const Shape& counts) {
    Shape distinct;
    for (const Expression& count : counts) {
      if (llvm::none_of(distinct, [&](const Expression& other) { return matcher_.same_size(count, other); }))
        distinct.push_back(count);
    }
    return std::accumulate(distinct.begin() + 1, distinct.end(), distinct.front(), plan::min);
  }

  Labels with_head(int first, int last) const {
    return head_ == kUnit ? Labels{first, last} : Labels{first, head_, last};
  }
  Shape with_heads(const Expression& first, const Expression& last) {
    return head_ == kUnit ? Shape{first, last} : Shape{first, size_of(head_), last};
  }
  Shape edge_shape() { return head_ == kUnit ? Shape{entries_} : Shape{entries_, size_of(head_)}; }

  mlir::Type sparse_of(mlir::Type element) {
    Shape shape = edge_shape();
    shape.front() = columns_;
    shape.insert(shape.begin(), rows_);
    return SparseType::get(root_->getContext(), type_of_shape(shape, element));
  }

  mlir::RankedTensorType values_of(mlir::Type element) { return type_of_shape(edge_shape(), element); }

  Value for_each_edge(const Term& term) {
    const Labels labels = head_ == kUnit ? Labels{kEdge} : Labels{kEdge, head_};
    return matcher_.arranged(matcher_.source(term, Casts::kNone), labels, edge_shape());
  }

  // The first `count` nodes of what is gathered from.
  Value for_each_node(const Indexed& gather, const Expression& count, int last, const Expression& length) {
    const Value all =
        matcher_.arranged(gather.nodes, with_head(kNode, last), with_heads(gather.node_count, length));
    if (matcher_.same_size(count, gather.node_count)) return all;
    mlir::OpBuilder& builder = matcher_.builder;
    llvm::SmallVector<mlir::OpFoldResult> sizes = mlir::tensor::getMixedSizes(builder, matcher_.place, all);
    sizes[0] = mlir::getAsOpFoldResult(matcher_.sizes.value_of(count));
    return matcher_.make<mlir::tensor::ExtractSliceOp>(
        all, llvm::SmallVector<mlir::OpFoldResult>(sizes.size(), builder.getIndexAttr(0)), sizes,
        llvm::SmallVector<mlir::OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
  }

  Matcher& matcher_;
  Operation* root_;
  Term out_;
  Term target_;
  Term scores_;
  Indexed v_;
  int head_ = kUnit;
  int feature_ = kUnit;
  Shape row_counts_;

  std::optional<Scores> product_;
  Expression rows_;
  Expression columns_;
  Expression entries_;
  Value graph_;
  std::vector<Term> done_;
  std::vector<Value> results_;  // of `rewritten`, for each of done_
};

template <class Op>
void find_edge_list(Matcher& matcher, Operation* op) {
  auto scatter = mlir::dyn_cast<Op>(op);
  if (!scatter || !holds_narrow_floats(scatter)) return;
  EdgeListFinder finder(matcher, op);
  if (finder.find(axis_from_start(scatter.getAxis(), scatter.getX()))) finder.rewrite();
}

const Registration<PatternRule> kBySlices({find_edge_list<ScatterOp>});
const Registration<PatternRule> kByElements({find_edge_list<ScatterElementsOp>});

}  // namespace
}  // namespace kernelc::ir
