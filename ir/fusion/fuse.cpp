// Merges element-wise work into chains, and those into the epilogues and prologues of their neighbours. Every
// instruction keeps its rounding, so no bit of any result changes. It knows ops only by ir/interfaces/fused_op.hpp.
//
//     %p = kcl.fused_reduce %x {..., epilogue = "in f32 0; store f32 0 %0"}
//     %y = kcl.elementwise %p {formula = "load f32 0; tanh f32 %0; store f32 0 %1"}
//
// becomes
//
//     %y = kcl.fused_reduce %x {..., epilogue = "in f32 0; tanh f32 %0; store f32 0 %1"}
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/fusion/inline_loads.hpp"
#include "ir/fusion/merging.hpp"
#include "ir/fusion/move_views.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/complex/parts.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr size_t kShortChain = 32;
// An op tries only so many of the readers of a tensor as siblings, and looks only so far back for them.
constexpr size_t kMostSiblings = 8;
constexpr int kFarthestSibling = 256;

// Tries something at an op with fused expressions, and says whether it succeeded. It may add, move and erase ops,
// but no later op with fused expressions.
using FusionRule = bool (*)(Operation* op);

bool apply_once(mlir::Block& block, FusionRule rule) {
  const auto next_from = [&](mlir::Block::iterator place) {
    return std::find_if(place, block.end(), [](Operation& op) { return is_fused(&op) && !op.use_empty(); });
  };
  bool changed = false;
  for (auto next = next_from(block.begin()); next != block.end();) {
    Operation* op = &*next;
    next = next_from(std::next(next));
    changed = rule(op) || changed;
  }
  return changed;
}

void settle(mlir::Block& block, FusionRule rule) {
  while (apply_once(block, rule)) {
  }
}

bool is_elementwise(Operation* op) { return mlir::isa_and_present<ElementwiseOp>(op); }
// Such work can be moved across views, and into any epilogue.
bool is_pointwise(Operation* op) { return is_elementwise(op) && !is_indexed(op); }
bool has_open_epilogue(Operation* op) {
  return is_fused(op) && op->hasAttr(kEpilogue) && !op->hasAttr(kScaledOutput);
}

// What the op loads from ops of its block, by way of transposes and reshapes if so asked. The latest comes first:
// merging with it delays nothing else.
std::vector<Value> loaded_from(Operation* op, bool (*is_wanted)(Operation*), bool through_views = false) {
  const auto maker = [&](Value value) { return (through_views ? before_views(value) : value).getDefiningOp(); };
  std::vector<Value> found;
  for (const Value loaded : FusedValues(op).loaded) {
    if (is_wanted(maker(loaded)) && maker(loaded)->getBlock() == op->getBlock() &&
        !llvm::is_contained(found, loaded))
      found.push_back(loaded);
  }
  llvm::stable_sort(found, [&](Value one, Value other) { return maker(other)->isBeforeInBlock(maker(one)); });
  return found;
}

// ---- Work that is better repeated than stored ----

unsigned width_of(Value tensor) { return tensor_type(tensor).getElementTypeBitWidth(); }

// An op is recomputed in its users if it is cheap, each of them can fuse it, and it reads fewer bytes than it
// writes.
bool is_better_repeated(Operation* op) {
  if (!is_elementwise(op) || op->getNumResults() != 1) return false;
  unsigned bits_read = 0;
  for (const Value loaded : FusedValues(op).loaded) {
    if (is_tensor(loaded) && !loaded.getDefiningOp<BroadcastToOp>()) bits_read += width_of(loaded);
  }
  for (const Value tensor : FusedValues(op).indexed) bits_read += width_of(tensor);
  return bits_read < width_of(op->getResult(0)) && is_cheap(op->getResult(0)) &&
         llvm::all_of(
             op->getUses(),
             [&](mlir::OpOperand& use) { return is_loaded(use) && use.getOwner()->getBlock() == op->getBlock(); });
}

// Clones each such producer for this op alone, so that the two can be merged.
bool unshare_producers(Operation* op) {
  bool changed = false;
  for (const Value loaded : loaded_from(op, is_better_repeated)) {
    Operation* shared = loaded.getDefiningOp();
    if (loaded.hasOneUse() || would_pass_update(shared, op)) continue;
    op->replaceUsesOfWith(loaded, mlir::OpBuilder(op).clone(*shared)->getResult(0));
    erase_if_unused(shared);
    changed = true;
  }
  return changed;
}

// ---- Merging ----

bool absorb_producers_that(Operation* op, bool (*is_wanted)(Operation*), size_t most_instructions) {
  bool changed = false;
  const auto absorb = [&](Value loaded) {
    Operation* merged = merge_ops(op, loaded.getDefiningOp(), most_instructions);
    if (merged != nullptr) op = merged;
    return merged != nullptr;
  };
  while (llvm::any_of(loaded_from(op, is_wanted), absorb)) changed = true;
  return changed;
}

template <size_t MostInstructions = kMostInstructions>
bool extend_chain(Operation* op) {
  return is_pointwise(op) && absorb_producers_that(op, is_pointwise, MostInstructions);
}

bool absorb_producers(Operation* op) { return absorb_producers_that(op, is_elementwise, kMostInstructions); }

bool join_epilogue(Operation* op) {
  if (!is_pointwise(op) || is_better_repeated(op)) return false;
  for (const Value loaded : loaded_from(op, has_open_epilogue, /*through_views=*/true)) {
    Operation* host = before_views(loaded).getDefiningOp();
    if (tensor_type(before_views(loaded)).getRank() != range_rank(host, kEpilogue)) continue;
    if (host == loaded.getDefiningOp()) {
      if (merge_ops(host, op) != nullptr) return true;
    } else if (Operation* moved = move_before_views(mlir::cast<ElementwiseOp>(op), loaded)) {
      return merge_ops(host, moved) != nullptr;
    }
  }
  return false;
}

// An epilogue sees only a part of a row at a time, so it can scale only blocks that lie within one row.
bool can_join_epilogue(Operation* op) {
  if (!has_only_scaled_output(op)) return false;
  const auto scaling = enum_of<Scaling>(op->getAttr("scaling"));
  const std::vector<int64_t> block = scaled_block(op);
  return (scaling == Scaling::kBlock || scaling == Scaling::kMxfp8) &&
         llvm::all_of(llvm::drop_end(block), [](int64_t size) { return size == 1; });
}

bool join_scaled_output(Operation* op) {
  return can_join_epilogue(op) && llvm::any_of(loaded_from(op, has_open_epilogue), [&](Value loaded) {
           return takes_scaled_output(loaded.getDefiningOp()) && merge_ops(loaded.getDefiningOp(), op) != nullptr;
         });
}

// Two chains that load one tensor read it once. The earlier one's results must not be wanted in between.
bool join_sibling(Operation* op) {
  if (!is_elementwise(op)) return false;
  const auto is_wanted_later = [&](Operation* user) {
    return is_view(user) || op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user));
  };
  for (const Value loaded : llvm::filter_to_vector(FusedValues(op).loaded, is_tensor)) {
    size_t tried = 0;
    Operation* other = loaded.hasOneUse() ? nullptr : op->getPrevNode();
    for (int distance = 0; other != nullptr && distance < kFarthestSibling && tried < kMostSiblings;
         ++distance, other = other->getPrevNode()) {
      if (!is_elementwise(other) || !llvm::is_contained(other->getOperands(), loaded)) continue;
      if (!llvm::is_contained(FusedValues(other).loaded, loaded)) continue;
      ++tried;
      if (llvm::all_of(other->getUsers(), is_wanted_later) && merge_ops(other, op) != nullptr) return true;
    }
  }
  return false;
}

// The two parts of complex numbers share each line of memory, so one kernel should write both.
bool join_other_part(Operation* op) {
  if (!is_elementwise(op)) return false;
  for (Operation* user : op->getUsers()) {
    if (!mlir::isa<ComplexOp>(user)) continue;
    for (const Value part : user->getOperands()) {
      Operation* other = part.getDefiningOp();
      if (is_elementwise(other) && other->getBlock() == op->getBlock() && other->isBeforeInBlock(op) &&
          merge_ops(other, op) != nullptr)
        return true;
    }
  }
  return false;
}

// ---- Views ----

bool cross_concat(Operation* op) { return is_pointwise(op) && move_before_concat(mlir::cast<ElementwiseOp>(op)); }

bool cross_views(Operation* op) { return is_pointwise(op) && move_after_views(mlir::cast<ElementwiseOp>(op)); }

// Chains are formed first, so that each joins a neighbour whole and stores the least. Indexed work comes
// late, since a chain that has taken it in can no longer join a product.
void fuse_block(mlir::Block& block) {
  apply_once(block, unshare_producers);
  // Each merge copies both ops, so a long chain is put together from short ones, and not an op at a time.
  apply_once(block, extend_chain<kShortChain>);
  do {
    settle(block, extend_chain<>);
  } while (apply_once(block, cross_concat));
  settle(block, join_epilogue);
  while (apply_once(block, cross_views)) merge_repeated_ops(block);
  apply_once(block, unshare_producers);
  settle(block, extend_chain<>);
  settle(block, join_epilogue);
  settle(block, inline_loads);
  settle(block, absorb_producers);
  settle(block, join_scaled_output);
  settle(block, join_other_part);
  settle(block, join_sibling);
}

mlir::LogicalResult fuse_exprs(mlir::ModuleOp module, const PassOptions& options) {
  if (options.defaults.fusion == "off") return mlir::success();
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    function.walk([](mlir::Block* block) { fuse_block(*block); });
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kFusePass({"kc-fuse", "Merge fused expressions into chains, prologues and epilogues",
                                        Stage::kTarget, 1100, fuse_exprs});

}  // namespace
}  // namespace kernelc::ir
