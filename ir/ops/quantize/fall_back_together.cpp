#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/registration.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/quantize/quantize.td.hpp"

namespace kernelc::ir {
namespace {

// A product reads the operands of a kc.dequantize in place of its result, which only a plugin with both can do.
void fall_back_with_products_of(mlir::Operation* op, const CpuFallback* cpu_fallback) {
  for (mlir::Operation* user : op->getUsers()) {
    if (mlir::isa<MatrixProductOp>(user) && cpu_fallback_of(user) == nullptr) set_cpu_fallback(user, cpu_fallback);
    if (mlir::isa<TransposeOp, mlir::tensor::CastOp>(user)) fall_back_with_products_of(user, cpu_fallback);
  }
}

void fall_back_with_dequantize(mlir::Operation* function) {
  function->walk([](DequantizeOp op) {
    if (const CpuFallback* cpu_fallback = cpu_fallback_of(op)) fall_back_with_products_of(op, cpu_fallback);
  });
}

const Registration<FallbackRule> kProductsFollowDequantize({fall_back_with_dequantize});

}  // namespace

}  // namespace kernelc::ir
