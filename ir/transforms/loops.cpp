// Rewrites scf.for, scf.while and scf.if into kcl.loop and kcl.branch. Numbers that they carry become tensors of
// rank 0, which stay on the device. Only a condition that the host can't work out beforehand is read back.
//
//     %u = scf.for %i = %c0 to %n step %c1 iter_args(%v = %start) -> tensor<?xf32> {
//       ...
//       scf.yield %w : tensor<?xf32>
//     }
//
// becomes
//
//     %u = kcl.loop %count, %start : (index, tensor<?xf32>) -> tensor<?xf32> {
//     ^bb0(%number: index, %v: tensor<?xf32>):
//       ...
//       kcl.next %w : tensor<?xf32>
//     }
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/IR/IRMapping.h>

#include "ir/fusion/element_ops.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "ir/ops/core/control/checks.td.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using Values = llvm::SmallVector<Value>;

// Which numbers the host can work out before it launches anything. Ask before the loops around them are rewritten.
class HostNumbers {
 public:
  bool has(Value number) {
    if (const auto found = known_.find(number); found != known_.end()) return found->second;
    const bool known = number.getType().isIntOrIndex() && follows_from_known(number);
    return known_[number] = known;
  }

  bool counts(scf::ForOp loop) {
    return has(loop.getLowerBound()) && has(loop.getUpperBound()) && has(loop.getStep());
  }

  // Whether a size, an offset, a loop's bound or a condition follows from the number.
  bool steers(Value number) {
    llvm::SetVector<Value> reached;
    reached.insert(number);
    for (size_t next = 0; next < reached.size(); ++next) {
      for (mlir::OpOperand& use : Value(reached[next]).getUses()) {
        Operation* user = use.getOwner();
        if (is_steering(use)) return true;
        if (is_element_op(user) && has(user->getResult(0))) reached.insert(user->getResult(0));
      }
    }
    return false;
  }

 private:
  bool follows_from_known(Value number) {
    if (auto loop = scf::getForInductionVarOwner(number)) return counts(loop);
    Operation* op = number.getDefiningOp();
    if (op == nullptr) return mlir::isa<mlir::func::FuncOp>(number.getParentBlock()->getParentOp());
    if (mlir::isa<arith::ConstantOp, tensor::DimOp>(op)) return true;
    return is_host_arithmetic(op) && llvm::all_of(op->getOperands(), [&](Value operand) { return has(operand); });
  }

  static bool is_steering(mlir::OpOperand& use) {
    Operation* user = use.getOwner();
    if (auto loop = mlir::dyn_cast<scf::ForOp>(user)) return use.getOperandNumber() < loop.getNumControlOperands();
    if (mlir::isa<tensor::SplatOp>(user)) return use.getOperandNumber() > 0;
    // Our own ops take an index only as a size.
    if (mlir::isa<DeclaredOp>(user)) return use.get().getType().isIndex();
    return mlir::isa<scf::IfOp, tensor::ExtractOp, tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::EmptyOp>(
        user);
  }

  llvm::DenseMap<Value, bool> known_;
};

// Where a loop's index, or a branch's condition, is kept.
enum class Control {
  kOnDevice,
  kOnHost,
  kCountedOnBoth,  // the host counts, and the body reads a counter on the device: its iterations then look alike
};

Control control_of(Operation* op, HostNumbers& host) {
  if (auto branch = mlir::dyn_cast<scf::IfOp>(op))
    return host.has(branch.getCondition()) ? Control::kOnHost : Control::kOnDevice;
  auto loop = mlir::dyn_cast<scf::ForOp>(op);
  if (!loop || !host.counts(loop)) return Control::kOnDevice;
  const Value index = loop.getInductionVar();
  return index.use_empty() || host.steers(index) ? Control::kOnHost : Control::kCountedOnBoth;
}

class LoopRewriter {
 public:
  explicit LoopRewriter(Operation* op) : op_(op), builder_(op) {}

  void rewrite(Control control) {
    const Values results = mlir::isa<scf::ForOp>(op_)     ? rewrite_for(mlir::cast<scf::ForOp>(op_), control)
                           : mlir::isa<scf::WhileOp>(op_) ? rewrite_while(mlir::cast<scf::WhileOp>(op_))
                                                          : rewrite_if(mlir::cast<scf::IfOp>(op_), control);
    op_->replaceAllUsesWith(unwrapped(ValueRange(results).take_back(op_->getNumResults()), op_->getResultTypes()));
    op_->erase();
  }

 private:
  template <class Op, class... Arguments>
  Op make(Arguments&&... arguments) {
    return Op::create(builder_, op_->getLoc(), std::forward<Arguments>(arguments)...);
  }

  Value cast(mlir::Type type, Value integer) {
    return type == integer.getType() ? integer : Value(make<arith::IndexCastOp>(type, integer));
  }

  mlir::Type wrapped_type(mlir::Type type) {
    if (mlir::isa<mlir::RankedTensorType>(type)) return type;
    return mlir::RankedTensorType::get({}, type.isIndex() ? builder_.getI64Type() : type);
  }

  Values wrapped(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) -> Value {
      if (is_tensor(value)) return value;
      const auto type = mlir::cast<mlir::RankedTensorType>(wrapped_type(value.getType()));
      return make<tensor::FromElementsOp>(type, cast(type.getElementType(), value));
    });
  }

  Values unwrapped(ValueRange tensors, mlir::TypeRange types) {
    Values values;
    for (const auto [value, type] : llvm::zip(tensors, types))
      values.push_back(value.getType() == type ? value : cast(type, make<tensor::ExtractOp>(value, ValueRange{})));
    return values;
  }

  // Copies the block's ops to the insertion point, and gives its terminator's operands.
  Values splice(mlir::Block& block, ValueRange arguments) {
    mlir::IRMapping values;
    values.map(block.getArguments(), arguments);
    for (Operation& op : block.without_terminator()) builder_.clone(op, values);
    return llvm::map_to_vector(block.back().getOperands(),
                               [&](Value value) { return values.lookupOrDefault(value); });
  }

  // `iterate` takes the iteration's number if there is a count, and the carried values, as they were given.
  Values make_loop(Value count, const Values& initial, llvm::function_ref<Values(Value, Values)> iterate) {
    Values starts = wrapped(initial);
    const llvm::SmallVector<mlir::Type> types(ValueRange(starts).getTypes());
    if (count) starts.insert(starts.begin(), count);
    auto loop = make<LoopOp>(types, starts);
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    const llvm::SmallVector<mlir::Location> places(starts.size(), op_->getLoc());
    mlir::Block* body = builder_.createBlock(&loop.getRegion(), {}, loop.getOperandTypes(), places);
    const Value number = count ? body->getArgument(0) : Value();
    make<NextOp>(wrapped(iterate(number, unwrapped(loop.carried(), ValueRange(initial).getTypes()))));
    return loop.getResults();
  }

  Values rewrite_for(scf::ForOp loop, Control control) {
    const Value first = loop.getLowerBound();
    const Value step = loop.getStep();
    const bool may_be_bad = mlir::getConstantIntValue(step).value_or(0) < 1;
    const auto is_less = [&](Value left, Value right) -> Value {
      return make<arith::CmpIOp>(arith::CmpIPredicate::slt, left, right);
    };
    const auto with_next_index = [&](const Values& index_and_carried) {
      Values next = splice(*loop.getBody(), index_and_carried);
      next.insert(next.begin(), make<arith::AddIOp>(index_and_carried[0], step));
      return next;
    };
    Values initial = loop.getInitArgs();
    if (control != Control::kOnHost) initial.insert(initial.begin(), first);
    if (control == Control::kOnDevice) {
      if (may_be_bad) {
        const Value zero = make<arith::ConstantOp>(builder_.getZeroAttr(step.getType()));
        make<AssertOp>(wrapped(is_less(zero, step))[0], "scf.for: its step must be positive");
      }
      initial.insert(initial.begin(), is_less(first, loop.getUpperBound()));
      return make_loop({}, initial, [&](Value /*number*/, Values carried) {
        carried.erase(carried.begin());
        Values next = with_next_index(carried);
        // An index that has wrapped around has passed the bound.
        const Value has_grown = is_less(carried[0], next[0]);
        next.insert(next.begin(), make<arith::AndIOp>(is_less(next[0], loop.getUpperBound()), has_grown));
        return next;
      });
    }
    const auto as_index = [&](Value integer) { return cast(builder_.getIndexType(), integer); };
    if (may_be_bad) {
      const Value one = make<arith::ConstantOp>(builder_.getIndexAttr(1));
      require_for(loop, one, plan::Require::Relation::kAtMost, as_index(step),
                  "its step must be positive, not {right}");
    }
    // The bounds may be 2^63 or more apart, which only an unsigned number can say. No call lives to see the end of
    // so many iterations, so their count may be capped.
    const Value end = make<arith::MaxSIOp>(as_index(loop.getUpperBound()), as_index(first));
    const Value span = make<arith::SubIOp>(end, as_index(first));
    const Value count = make<arith::CeilDivUIOp>(span, as_index(step));
    const Value most = make<arith::ConstantOp>(builder_.getIndexAttr(INT64_MAX));
    return make_loop(make<arith::MinUIOp>(count, most), initial, [&](Value number, Values carried) {
      if (control == Control::kCountedOnBoth) return with_next_index(carried);
      const Value index = make<arith::AddIOp>(as_index(first), make<arith::MulIOp>(number, as_index(step)));
      carried.insert(carried.begin(), cast(step.getType(), index));
      return splice(*loop.getBody(), carried);
    });
  }

  // The test runs once ahead of the loop, and then at the end of each iteration.
  Values rewrite_while(scf::WhileOp loop) {
    return make_loop(
        {}, splice(*loop.getBeforeBody(), loop.getInits()), [&](Value /*number*/, const Values& carried) {
          return splice(*loop.getBeforeBody(), splice(*loop.getAfterBody(), ValueRange(carried).drop_front()));
        });
  }

  Values rewrite_if(scf::IfOp choice, Control control) {
    const Value condition = choice.getCondition();
    const auto types =
        llvm::map_to_vector(choice.getResultTypes(), [&](mlir::Type type) { return wrapped_type(type); });
    auto branch = make<BranchOp>(types, control == Control::kOnHost ? condition : wrapped(condition)[0]);
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    for (auto [from, to] : llvm::zip(choice->getRegions(), branch->getRegions())) {
      builder_.createBlock(&to);
      make<NextOp>(from.empty() ? Values{} : wrapped(splice(from.front(), {})));
    }
    return branch.getResults();
  }

  Operation* op_;
  mlir::OpBuilder builder_;
};

mlir::LogicalResult check(Operation* op) {
  if (op->hasAttr("unsignedCmp")) return error_at(op) << "its bounds must be compared as signed numbers";
  for (const mlir::Type type : op->getResultTypes()) {
    if (mlir::isa<SparseType>(type))
      return error_at(op) << "it can't carry a sparse matrix; carry its kc.values, and use kc.with_values";
  }
  return mlir::success();
}

mlir::LogicalResult rewrite_loops(mlir::ModuleOp module, const PassOptions& /*options*/) {
  HostNumbers host;
  std::vector<std::pair<Operation*, Control>> inner_first;
  module.walk([&](Operation* op) {
    // In the program's order, a long chain of arithmetic makes no deep recursion.
    for (const Value result : op->getResults()) host.has(result);
    if (mlir::isa<scf::ForOp, scf::WhileOp, scf::IfOp>(op)) inner_first.emplace_back(op, control_of(op, host));
  });
  for (const auto& [op, control] : inner_first) {
    if (failed(check(op))) return mlir::failure();
    LoopRewriter(op).rewrite(control);
  }
  for (auto function : module.getOps<mlir::func::FuncOp>()) drop_unused_ops(function.front());
  return mlir::success();
}

const Registration<PassInfo> kLoopsPass({"kc-loops",
                                         "Rewrite scf's loops and branches, so that they carry only tensors",
                                         Stage::kTarget, 100, rewrite_loops});

}  // namespace
}  // namespace kernelc::ir
