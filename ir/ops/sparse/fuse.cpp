// Fuses kc.sddmm, element-wise work on its scores, kc.softmax and kc.spmm into one op, or remarks on why it can't:
//
//     %scores = kc.sddmm %graph, %q, %k
//     %weights = kc.softmax %scores
//     %out = kc.spmm %weights, %v
//
// becomes
//
//     %out = kcl.fused_sparse %graph, %q, %k, %v {scores = "in f32 0; yield f32 %0", softmax = true}
#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/sparse/attention/sparse_attention.td.hpp"
#include "ir/ops/sparse/sddmm.td.hpp"
#include "ir/ops/sparse/sparse.hpp"
#include "ir/ops/sparse/sparse_softmax.td.hpp"
#include "ir/ops/sparse/spmm.td.hpp"
#include "ir/ops/sparse/values.td.hpp"
#include "ir/patterns/matcher.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using Ops = llvm::SetVector<Operation*>;

// Bounds the recursion that writes the fused expression.
constexpr size_t kMostWork = 1000;
// Plugins pass a fused expression's tensors to their kernels in a table of fixed size.
constexpr size_t kMostLoads = 12;

bool rearranges(Operation* op) {
  return mlir::isa<ReshapeOp, TransposeOp, mlir::tensor::CastOp>(op) && op->getNumOperands() == 1;
}
bool fits_expr(Operation* op) { return is_element_op(op) && !element_op_fault(op); }

// The value whose numbers a kc.values or a kc.with_values passes on.
Value unwrapped(Value value) {
  while (mlir::isa_and_present<ValuesOp, WithValuesOp>(value.getDefiningOp())) {
    value = value.getDefiningOp()->getOperands().back();
  }
  return value;
}

// Everything that the scores of one kc.sddmm flow into.
struct ScoreChain {
  explicit ScoreChain(SddmmOp source) : sddmm(source) {
    work.insert(sddmm);
    // NOLINTNEXTLINE(modernize-loop-convert): following a use adds to the work.
    for (size_t next = 0; next < work.size(); ++next) {
      for (mlir::OpOperand& use : work[next]->getUses()) follow(use);
    }
  }

  void follow(mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (reads_only_shape(use)) return;
    if (mlir::isa<SpmmOp>(user) && use.getOperandNumber() == 0 && (!spmm || user->isBeforeInBlock(spmm))) {
      if (spmm) other_use = spmm;
      spmm = mlir::cast<SpmmOp>(user);
    } else if (mlir::isa<ValuesOp, WithValuesOp, SparseSoftmaxOp>(user) || rearranges(user) || fits_expr(user)) {
      work.insert(user);
    } else {
      other_use = user;
    }
  }

  SddmmOp sddmm;
  SpmmOp spmm;
  Ops work;
  Operation* other_use = nullptr;
};

// Writes the fused expression from the last op back. Views commute with element-wise ops, so they move onto what is
// loaded.
class ScoresWriter {
 public:
  using Views = std::vector<Operation*>;  // the last is applied first

  ScoresWriter(const ScoreChain& chain, Value scores) : chain_(chain), source_(chain.work[0]->getResult(0)) {
    const kc_element sums = plan_type_of(sum_type_of(chain.work[0]->getOperand(1))).value().element;
    in_ = expr.cast(plan_type_of(dense_type(source_).getElementType()).value().element, expr.in(sums));
    expr.yield(expr.cast(sums, write(scores, {})));
  }

  std::vector<Value> loaded_operands(mlir::OpBuilder& builder) const {
    std::vector<Value> operands;
    for (auto [value, views] : loads_) {
      if (!is_tensor(value)) {
        value = mlir::tensor::SplatOp::create(
            builder, value.getLoc(), mlir::RankedTensorType::get({}, value.getType()), value, mlir::ValueRange());
      }
      for (Operation* view : llvm::reverse(views)) {
        Operation* copy = builder.clone(*view);
        copy->setOperand(0, value);
        copy->getResult(0).setType(tensor_type(view->getResult(0)).clone(tensor_type(value).getElementType()));
        value = copy->getResult(0);
      }
      operands.push_back(value);
    }
    return operands;
  }

  size_t load_count() const { return loads_.size(); }

  FusedExpr expr;
  Operation* misplacing_view = nullptr;  // one that takes a score to another entry's place

 private:
  int write(Value wrapped, const Views& views) {
    const Value value = chain_.work.contains(wrapped.getDefiningOp()) ? unwrapped(wrapped) : wrapped;
    const std::pair key(value.getAsOpaquePointer(), views);
    if (const auto found = written_.find(key); found != written_.end()) return found->second;
    return written_[key] = write_new(value, views);
  }

  int write_new(Value value, Views views) {
    if (value == source_) {
      if (!cancel(views)) misplacing_view = views.front();
      return in_;
    }
    if (const auto constant = add_constant(expr, value)) return *constant;
    Operation* op = value.getDefiningOp();
    if (chain_.work.contains(op) && rearranges(op)) {
      views.push_back(op);
      return write(op->getOperand(0), views);
    }
    if (chain_.work.contains(op) || is_worth_taking_in(value)) {
      std::vector<int> operands;
      for (const Value operand : op->getOperands())
        operands.push_back(write(operand, is_tensor(operand) ? views : Views()));
      return add_element_op(expr, op, operands)[mlir::cast<mlir::OpResult>(value).getResultNumber()];
    }
    loads_.emplace_back(value, views);
    return expr.load(element_of(value), static_cast<int>(loads_.size()) - 1);
  }

  // Work on a bias that nothing else needs, such as widening it.
  bool is_worth_taking_in(Value value) {
    Operation* op = value.getDefiningOp();
    return fits_expr(op) && is_tensor(value) && op->hasOneUse() && ++taken_in_ < kMostWork;
  }

  // Whether the views leave each value where it was. Reshapes keep the order, so transposes must undo each other.
  static bool cancel(const Views& views) {
    llvm::SmallVector<int64_t> order;
    for (Operation* view : llvm::reverse(views)) {
      if (mlir::isa<mlir::tensor::CastOp>(view)) continue;
      auto transpose = mlir::dyn_cast<TransposeOp>(view);
      if (!transpose && !llvm::is_sorted(order)) return false;
      if (!transpose) {
        order.clear();
      } else if (order.empty()) {
        llvm::append_range(order, transpose.axes());
      } else {
        order = mlir::applyPermutation(order, transpose.axes());
      }
    }
    if (llvm::none_of(views, llvm::IsaPred<ReshapeOp>)) return llvm::is_sorted(order);
    const auto before = tensor_type(views.back()->getOperand(0)).getShape();
    const auto after = tensor_type(views.front()->getResult(0)).getShape();
    return llvm::is_sorted(order) && before.drop_front() == after.drop_front();
  }

  const ScoreChain& chain_;
  Value source_;
  int in_ = 0;
  size_t taken_in_ = 0;
  std::vector<std::pair<Value, Views>> loads_;
  std::map<std::pair<void*, Views>, int> written_;
};

void decline(SddmmOp sddmm, Operation* obstacle, const llvm::Twine& reason, const char* what) {
  mlir::InFlightDiagnostic remark = mlir::emitRemark(sddmm.getLoc());
  remark << "kc.sddmm is not fused with its kc.spmm, so the scores are stored: " << reason;
  remark.attachNote(obstacle->getLoc()) << what;
}

// Remarks on the first obstacle, if there is one. `softmax` is the one that the kc.spmm reads, or null.
bool can_fuse(ScoreChain& chain, Operation* softmax) {
  const auto refuse = [&](Operation* obstacle, const char* reason, const char* what) {
    decline(chain.sddmm, obstacle, reason, what);
    return false;
  };
  if (chain.other_use != nullptr) {
    return refuse(
        chain.other_use, "they have another use",
        mlir::isa<mlir::func::ReturnOp>(chain.other_use) ? "they are returned here" : "they are read here");
  }
  for (Operation* op : chain.work) {
    if (mlir::isa<SparseSoftmaxOp>(op) && op != softmax) {
      return refuse(op, "other work stands between the kc.softmax and the kc.spmm", "the kc.softmax");
    }
    if (cpu_fallback_of(op) != nullptr && cpu_fallback_of(chain.sddmm) == nullptr)
      return refuse(op, "the plugin lacks some of the work on them", "this op");
  }
  for (Operation* reader : {softmax, chain.spmm.getOperation()}) {
    if (reader != nullptr && pattern_of(reader->getOperand(0)) != pattern_of(chain.sddmm)) {
      return refuse(reader, "they move to another pattern", "which is read here");
    }
  }
  if (element_of(chain.spmm.getX()) != element_of(chain.sddmm.getQ())) {
    return refuse(chain.spmm, "x has another element type than q and k", "the kc.spmm");
  }
  if (chain.spmm.is_emulated()) return refuse(chain.spmm, "the product is exact or emulated", "the kc.spmm");
  return chain.work.size() <= kMostWork || refuse(chain.spmm, "too many ops work on them", "the kc.spmm");
}

// What still reads the scores, at any stage, reads only their shape.
void remove_scores(ScoreChain& chain) {
  const int64_t rank = dense_type(chain.sddmm).getRank();
  for (Operation* op : chain.work) {
    if (!is_sparse(op->getResult(0)) || dense_type(op->getResult(0)).getRank() != rank) continue;
    mlir::OpBuilder builder(op);
    op->replaceAllUsesWith(
        ScoresShapeOp::create(builder, op->getLoc(), op->getResultTypes(), chain.sddmm->getOperands()));
  }
}

// Whether what the op gives becomes the values of a kc.spmm's matrix, before it is used as any op's features.
bool leads_to_product(Operation* first) {
  Ops reached;
  reached.insert(first);
  for (size_t next = 0; next < reached.size() && next < kMostWork; ++next) {
    if (reads_format(reached[next]) && !mlir::isa<SparseSoftmaxOp>(reached[next])) continue;
    for (mlir::OpOperand& use : reached[next]->getUses()) {
      if (mlir::isa<SpmmOp>(use.getOwner()) && use.getOperandNumber() == 0) return true;
      reached.insert(use.getOwner());
    }
  }
  return false;
}

void fuse_scores(SddmmOp sddmm) {
  ScoreChain chain(sddmm);
  if (!chain.spmm && chain.other_use != nullptr && leads_to_product(chain.other_use))
    decline(sddmm, chain.other_use, "the work on them is not element-wise", "they are read here");
  if (!chain.spmm) return;
  Operation* softmax = unwrapped(chain.spmm.getMatrix()).getDefiningOp<SparseSoftmaxOp>();
  if (!can_fuse(chain, softmax)) return;
  const ScoresWriter scores(chain, softmax != nullptr ? softmax->getOperand(0) : Value(chain.spmm.getMatrix()));
  if (scores.misplacing_view != nullptr) {
    return decline(sddmm, scores.misplacing_view, "a view moves them to other entries", "the view");
  }
  if (scores.load_count() > kMostLoads)
    return decline(sddmm, chain.spmm, "the work on them reads too many tensors", "the kc.spmm");
  mlir::OpBuilder builder(chain.spmm);
  const std::vector<Value> loaded = scores.loaded_operands(builder);
  chain.spmm->replaceAllUsesWith(
      FusedSparseOp::create(builder, sddmm.getLoc(), chain.spmm.getType(), sddmm.getPattern(), sddmm.getQ(),
                            sddmm.getK(), chain.spmm.getX(), loaded, builder.getF64FloatAttr(sddmm.getScale()),
                            builder.getStringAttr(scores.expr.text()), builder.getBoolAttr(softmax != nullptr)));
  chain.spmm.erase();
  remove_scores(chain);
}

// Afterwards, an op that reads only a pattern names its origin, so every use of a sparse result reads its values.
void separate_patterns(Operation* op) {
  if (mlir::isa<SddmmOp, WithValuesOp, SparseAttentionOp, SparseAttentionGradOp>(op)) {
    op->setOperand(0, pattern_of(op->getOperand(0)));
  } else if (mlir::isa<SoftmaxOp>(op) && is_sparse(op->getOperand(0))) {
    mlir::OpBuilder builder(op);
    op->replaceAllUsesWith(SparseSoftmaxOp::create(builder, op->getLoc(), op->getResultTypes(), op->getOperands()));
    op->erase();
  }
}

mlir::LogicalResult fuse_sparse(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    function.walk(separate_patterns);
    drop_unused_ops(function.front());
    std::vector<SddmmOp> scores;
    function.walk([&](SddmmOp sddmm) { scores.push_back(sddmm); });
    for (const SddmmOp sddmm : scores) fuse_scores(sddmm);
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kFuseSparsePass({"kc-fuse-sparse",
                                              "Fuse kc.sddmm, work on its scores, kc.softmax and kc.spmm",
                                              Stage::kTarget, 500, fuse_sparse});

}  // namespace
}  // namespace kernelc::ir
