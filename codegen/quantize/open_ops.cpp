#include "codegen/quantize/open_ops.hpp"

#include <fmt/format.h>

#include "ir/interfaces/views.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/quantize/gemm_operands.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;

bool says_auto(Operation* op) {
  const auto scaling = op->getAttrOfType<mlir::StringAttr>("scaling");
  return scaling && scaling == "auto";
}

std::vector<Operation*> open_in(mlir::func::FuncOp function) {
  std::vector<Operation*> ops;
  function.walk([&](Operation* op) {
    if (says_auto(op) && !ir::recipes_open_to(op).empty()) ops.push_back(op);
  });
  return ops;
}

std::string kind_of(Operation* op) {
  std::string kind;
  llvm::raw_string_ostream stream(kind);
  stream << op->getName() << op->getAttrDictionary() << op->getResult(0).getType();
  for (const mlir::Value operand : op->getOperands()) {
    stream << operand.getType();
    if (Operation* maker = operand.getDefiningOp()) stream << maker->getName();
  }
  for (Operation* user : op->getUsers()) stream << user->getName();
  return kind;
}

// Inlined calls of one function share a source location, so the title names the weights too.
std::string title_of(Operation* op, mlir::func::FuncOp function) {
  std::string title = fmt::format("{}: {}", ir::short_place_of(op), op->getName().getStringRef().str());
  if (!mlir::isa<ir::MatrixProductOp>(op)) return title;
  mlir::Value data = ir::GemmOperand(op, 1).data;
  while (ir::is_view(data.getDefiningOp())) data = data.getDefiningOp()->getOperand(0);
  const auto weights = mlir::dyn_cast<mlir::BlockArgument>(data);
  if (weights && weights.getOwner() == &function.front())
    title += " with " + ir::string_of(function.getArgAttr(weights.getArgNumber(), ir::kNameAttribute)).str();
  return title;
}

}  // namespace

std::vector<OpenOp> open_ops(mlir::func::FuncOp function) {
  std::vector<OpenOp> ops;
  for (Operation* op : open_in(function))
    ops.push_back(
        {title_of(op, function), kind_of(op), ir::recipes_open_to(op), !mlir::isa<ir::MatrixProductOp>(op)});
  return ops;
}

Recipes without_widened(mlir::func::FuncOp function, const Recipes& stored) {
  Recipes kept;
  size_t seen = 0;
  function.walk([&](Operation* op) {
    if (!says_auto(op)) return;
    const bool is_open = !ir::recipes_open_to(op).empty();
    if (is_open && seen < stored.size()) kept.push_back(stored[seen]);
    if (is_open || (mlir::isa<ir::WidenedOp>(op) && ir::is_widened(op))) ++seen;
  });
  return seen == stored.size() ? kept : stored;
}

mlir::func::FuncOp with_recipes(mlir::func::FuncOp function, const Recipes& recipes) {
  const mlir::func::FuncOp copy = function.clone();
  for (const auto [op, recipe] : llvm::zip_equal(open_in(copy), recipes))
    op->setAttr("scaling", mlir::StringAttr::get(op->getContext(), recipe));
  return copy;
}

}  // namespace kernelc::codegen
