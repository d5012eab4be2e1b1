#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/registration.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/sparse/edge_pattern.td.hpp"
#include "ir/ops/sparse/sparse.hpp"

namespace kernelc::ir {
namespace {

// Null unless the op will make or read a plugin's format of a pattern.
mlir::Value pattern_read_by(mlir::Operation* op) {
  if (mlir::isa<EdgePatternOp>(op)) return op->getResult(0);
  const bool reads = reads_format(op) || (mlir::isa<SoftmaxOp>(op) && is_sparse(op->getOperand(0)));
  return reads ? pattern_of(op->getOperand(0)) : nullptr;
}

// A pattern has one format, so its ops stay together.
void fall_back_by_pattern(mlir::Operation* function) {
  llvm::DenseMap<mlir::Value, const CpuFallback*> of_pattern;
  function->walk([&](mlir::Operation* op) {
    if (cpu_fallback_of(op) != nullptr && pattern_read_by(op))
      of_pattern.try_emplace(pattern_read_by(op), cpu_fallback_of(op));
  });
  function->walk([&](mlir::Operation* op) {
    if (cpu_fallback_of(op) == nullptr && pattern_read_by(op))
      set_cpu_fallback(op, of_pattern.lookup(pattern_read_by(op)));
  });
}

const Registration<FallbackRule> kPatternsStayTogether({fall_back_by_pattern});

}  // namespace

}  // namespace kernelc::ir
