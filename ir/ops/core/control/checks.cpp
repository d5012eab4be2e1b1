#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/control/checks.td.hpp"

namespace kernelc::ir {
namespace {

// How kcl.require spells each Relation.
constexpr std::array<std::string_view, 4> kRelations{"is", "is at most", "is 1 or", "is a multiple of"};

}  // namespace

void RequireOp::build(mlir::OpBuilder& builder, mlir::OperationState& state, mlir::Value left, mlir::Value right,
                      Relation relation, llvm::StringRef message) {
  build(builder, state, left, right, llvm::StringRef(kRelations.at(static_cast<size_t>(relation))), message);
}

mlir::LogicalResult RequireOp::verify() {
  if (llvm::is_contained(kRelations, std::string_view(getRelation()))) return mlir::success();
  return error_at(*this) << "the relation must be " << listed(kRelations) << ", not " << getRelationAttr();
}

void RequireOp::lower(Lowerer& lowerer) {
  const auto relation = llvm::find(kRelations, std::string_view(getRelation())) - kRelations.begin();
  lowerer.require(*this, {lowerer.integer(*this, getLeft()),
                          lowerer.integer(*this, getRight()),
                          getMessage().str(),
                          {},
                          static_cast<Relation>(relation)});
}

void AssertOp::lower(Lowerer& lowerer) {
  lowerer.builder.add({plan::Assert{lowerer.id(getCondition()), getMessage().str(), short_place_of(*this)}});
}

}  // namespace kernelc::ir
