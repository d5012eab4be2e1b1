#include "ir/transforms/cleanup.hpp"

#include <llvm/ADT/SetVector.h>

#include <unordered_map>

#include "ir/ops/core/control/loops.hpp"

namespace kernelc::ir {

using mlir::Operation;

void drop_unused_ops(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
    } else {
      for (mlir::Region& region : op.getRegions()) llvm::for_each(region, drop_unused_ops);
    }
  }
}

bool erase_if_unused(Operation* op) {
  if (!mlir::isOpTriviallyDead(op)) return false;
  llvm::SetVector<Operation*> doubtful;
  doubtful.insert(op);
  while (!doubtful.empty()) {
    Operation* next = doubtful.pop_back_val();
    if (!mlir::isOpTriviallyDead(next)) continue;
    for (const mlir::Value operand : next->getOperands()) {
      if (Operation* maker = operand.getDefiningOp()) doubtful.insert(maker);
    }
    next->erase();
  }
  return true;
}

void merge_repeated_ops(mlir::Block& block) {
  using Equivalence = mlir::OperationEquivalence;
  std::unordered_multimap<size_t, Operation*> seen;
  for (Operation& op : llvm::make_early_inc_range(block)) {
    if (is_control(&op)) {
      for (mlir::Region& region : op.getRegions()) merge_repeated_ops(region.front());
    }
    if (op.getNumResults() == 0 || !mlir::isMemoryEffectFree(&op)) continue;
    const size_t hash = Equivalence::computeHash(&op, Equivalence::directHashValue, Equivalence::ignoreHashValue,
                                                 Equivalence::IgnoreLocations);
    const auto [first, last] = seen.equal_range(hash);
    const auto twin = std::find_if(first, last, [&](const auto& entry) {
      return Equivalence::isEquivalentTo(entry.second, &op, Equivalence::IgnoreLocations);
    });
    if (twin == last) {
      seen.emplace(hash, &op);
    } else {
      op.replaceAllUsesWith(twin->second);
      op.erase();
    }
  }
}

}  // namespace kernelc::ir
