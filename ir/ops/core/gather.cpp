#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/gather.td.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kGather("gather", memory_bound);

}  // namespace

mlir::LogicalResult GatherOp::verify() {
  if (getX().getType().getRank() == 0)
    return error_at(*this) << "x must have an axis or more, not " << getX().getType();
  return verify_same_element(*this, "x", getX());
}

void GatherOp::sizes(SizeRules& rules) {
  Shape shape = rules.of(getIndices());
  const Shape x = rules.of(getX());
  llvm::append_range(shape, llvm::drop_begin(x));
  rules.result(getResult(), shape);
}

void GatherOp::lower(Lowerer& lowerer) {
  lowerer.builder.launch(kGather, {},
                         {.inputs = {lowerer.id(getX()), lowerer.id(getIndices())},
                          .outputs = {lowerer.id(getResult())},
                          .location = short_place_of(*this),
                          .counters = lowerer.counters(),
                          .bad_index = "kc.gather: index {place} is out of range"});
}

}  // namespace kernelc::ir
