#include "ir/interfaces/fused_op.hpp"

#include "ir/dialect/signature.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/ops/core/reductions/reduce.td.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

constexpr std::array kExprNames{kExpr, kPrologue, kEpilogue};

// One more than the highest input or output that the op's fused expressions name with this opcode.
unsigned slot_count(mlir::Operation* op, llvm::StringRef opcode) {
  unsigned count = 0;
  for (const llvm::StringRef name : kExprNames) {
    const auto text = op->getAttrOfType<mlir::StringAttr>(name);
    if (!text) continue;
    for (llvm::StringRef rest = text.getValue().split(opcode).second; !rest.empty();
         rest = rest.split(opcode).second) {
      unsigned slot = 0;
      if (!rest.split(' ').second.consumeInteger(10, slot)) count = std::max(count, slot + 1);
    }
  }
  return count;
}

// Whether a fused expression of that rank can load or store the value as this type.
bool is_in_range(int64_t rank, mlir::Value value, kc_element element) {
  const std::optional<plan::Type> type = plan_type_of(value.getType());
  return type && type->element == element && (!is_tensor(value) || type->rank == rank);
}

mlir::LogicalResult verify_operands(mlir::Operation* op) {
  const FusedParts parts(op);
  for (const auto& [name, expr] : parts.exprs) {
    for (const FusedExpr::Instruction& load : expr.instructions()) {
      if (load.opcode == "load_at" &&
          (!is_tensor(parts.indexed[load.slot()]) ||
           !is_in_range(std::ssize(load.operands), parts.indexed[load.slot()], load.type)))
        return error_at(op) << "its " << name << " can't index " << parts.indexed[load.slot()].getType();
      if (load.opcode == "index" && load.slot() >= range_rank(op, name))
        return error_at(op) << "its " << name << " has no axis " << load.slot();
      if (load.opcode == "load" && !is_in_range(range_rank(op, name), parts.loaded[load.slot()], load.type))
        return error_at(op) << "its " << name << " can't load " << parts.loaded[load.slot()].getType();
    }
    for (const auto& [output, value] : expr.stores) {
      if (!is_in_range(range_rank(op, name), parts.stored[output], expr.type(value)))
        return error_at(op) << "its " << name << " can't store " << parts.stored[output].getType();
    }
  }
  return mlir::success();
}

}  // namespace

mlir::LogicalResult verify_fused_exprs(mlir::Operation* op) {
  if (op->getNumResults() == 0) return error_at(op) << "it must have a result";
  for (const llvm::StringRef name : kExprNames) {
    const auto text = op->getAttrOfType<mlir::StringAttr>(name);
    if (!text) continue;
    if (!FusedExpr::parse(text.getValue())) return error_at(op) << text << " is not a fused expression";
  }
  if (slot_count(op, "load ") + slot_count(op, "load_at ") > op->getNumOperands() ||
      slot_count(op, "store ") > op->getNumResults())
    return error_at(op) << "its fused expressions name more operands or results than it has";
  return verify_operands(op);
}

bool is_indexed(mlir::Operation* op) {
  return llvm::any_of(kExprNames, [&](llvm::StringRef name) {
    const auto text = op->getAttrOfType<mlir::StringAttr>(name);
    return text && (text.getValue().contains("index i64 ") || text.getValue().contains("load_at "));
  });
}

bool takes_indexed(mlir::Operation* op) {
  return mlir::isa<ElementwiseOp>(op) || (is_fused(op) && op->hasAttr(kPrologue) && op->hasAttr(kEpilogue));
}

int64_t range_rank(mlir::Operation* op, llvm::StringRef expr) {
  auto reduction = mlir::dyn_cast<FusedReduceOp>(op);
  if (!reduction) return tensor_type(op->getResult(0)).getRank();
  return std::ssize(reduction.term_sizes()) - (expr == kPrologue ? 0 : std::ssize(reduction.getAxes()));
}

FusedValues::FusedValues(mlir::Operation* op) {
  const unsigned inputs = slot_count(op, "load ");
  const unsigned outputs = slot_count(op, "store ");
  const unsigned tables = slot_count(op, "load_at ");
  own_inputs = op->getOperands().drop_back(inputs + tables);
  indexed = op->getOperands().drop_back(inputs).take_back(tables);
  loaded = op->getOperands().take_back(inputs);
  own_outputs = op->getResults().drop_back(outputs);
  stored = op->getResults().take_back(outputs);
}

FusedParts::FusedParts(mlir::Operation* op) : FusedValues(op) {
  for (const llvm::StringRef name : kExprNames) {
    if (const auto text = op->getAttrOfType<mlir::StringAttr>(name))
      exprs[name] = FusedExpr::parse(text.getValue()).value();
  }
}

std::vector<int64_t> scaled_block(mlir::Operation* op) {
  if (has_only_scaled_output(op)) return counts_of(op->getAttr("block"));
  std::vector<int64_t> block(tensor_type(op->getResult(0)).getRank(), 1);
  block.back() =
      enum_of<Scaling>(op->getAttr(kScaledOutput)) == Scaling::kBlock ? numerics::kScaleBlock : numerics::kMxBlock;
  return block;
}

Shape blocks_in(const Shape& shape, llvm::ArrayRef<int64_t> block) {
  Shape counts;
  for (const auto [size, length] : llvm::zip(shape, block)) {
    if (length == 0) {
      counts.push_back(whole(1));
    } else {
      counts.push_back(length == 1 ? size : divide_up(size, whole(length)));
    }
  }
  return counts;
}

}  // namespace kernelc::ir
