// Merges a gate into the product that it gates. Like kc-fuse, it changes no bit.
//
//     %gate = kcl.grouped_matmul %rows, %w1, ...
//     %y = kcl.grouped_matmul %rows, %w2, ..., %gate {epilogue = "in f32 0; load f32 0; ..."}
//
// becomes
//
//     %y = kcl.grouped_matmul %rows, %w2, ..., %w1, ... {gated, epilogue = "in f32 0; in f32 1; ..."}
#include "ir/fusion/merging.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// The own operands of a kcl.grouped_matmul that is not gated.
struct GroupedOperands {
  explicit GroupedOperands(GroupedMatmulOp op) : rows{op->getOperand(0)}, weights{op->getOperand(1)} {
    unsigned next = 2;
    if (op.getABlock()) rows.push_back(op->getOperand(next++));
    if (op.getBBlock()) weights.push_back(op->getOperand(next++));
    if (op.getTensorScaled()) weights.push_back(op->getOperand(next++));
    rows.push_back(op->getOperand(next++));
    if (op.getBias()) weights.push_back(op->getOperand(next));
  }

  llvm::SmallVector<Value> rows;     // a, its scales if any, and the offsets
  llvm::SmallVector<Value> weights;  // b, and its scales and the bias if any
};

bool can_gate(GroupedMatmulOp gate, GroupedMatmulOp op) {
  const auto has_same = [&](llvm::StringRef name) { return gate->getAttr(name) == op->getAttr(name); };
  const auto have_one_type = [](Value one, Value other) {
    return tensor_type(one).getElementType() == tensor_type(other).getElementType();
  };
  if (gate.getGated() || gate.getScaledOutput() || gate->getBlock() != op->getBlock() ||
      !run_on_one_plugin(gate, op) ||
      !llvm::all_of(std::array{"a_block", "b_block", "tensor_scaled", "bias"}, has_same)) {
    return false;
  }
  const GroupedOperands theirs(gate);
  const GroupedOperands ours(op);
  const size_t moved = FusedValues(gate).loaded.size() + FusedValues(op).loaded.size() + op->getNumResults();
  return theirs.rows == ours.rows && llvm::equal(theirs.weights, ours.weights, have_one_type) &&
         llvm::all_of(gate->getUses(),
                      [&](mlir::OpOperand& use) { return use.getOwner() == op && is_loaded(use); }) &&
         moved <= kMostExprTensors && !would_pass_update(gate, op);
}

// The op's epilogue, with the gate's in place of the loads of what that stores.
FusedExpr joint_epilogue(const FusedParts& gate, const FusedParts& op, llvm::SmallVector<Value>& loaded) {
  FusedExpr joint;
  const auto load = [&](Value value, kc_element type) {
    if (!llvm::is_contained(loaded, value)) loaded.push_back(value);
    return joint.load(type, static_cast<int>(llvm::find(loaded, value) - loaded.begin()));
  };
  const FusedExpr& first = gate.exprs.at(kEpilogue);
  const std::vector<int> of_gate = joint.append(first, [&](const FusedExpr::Instruction& given) {
    return given.opcode == "in" ? joint.in(given.type, 1) : load(gate.loaded[given.slot()], given.type);
  });
  const FusedExpr& second = op.exprs.at(kEpilogue);
  const std::vector<int> numbers = joint.append(second, [&](const FusedExpr::Instruction& given) {
    if (given.opcode == "in") return joint.add(given);
    const Value value = op.loaded[given.slot()];
    const auto output = static_cast<int>(llvm::find(gate.stored, value) - gate.stored.begin());
    return first.stores.contains(output) ? of_gate[first.stores.at(output)] : load(value, given.type);
  });
  for (const auto& [output, value] : second.stores) joint.store(output, numbers[value]);
  if (second.yielded) joint.yield(numbers[*second.yielded]);
  return joint;
}

// A product of the same rows, which only this one's epilogue reads, need never be stored.
void join_gate(GroupedMatmulOp op) {
  const FusedParts parts(op);
  for (const Value value : parts.loaded) {
    auto gate = value.getDefiningOp<GroupedMatmulOp>();
    if (!gate || !can_gate(gate, op)) continue;
    llvm::SmallVector<Value> loaded;
    const FusedExpr epilogue = joint_epilogue(FusedParts(gate), parts, loaded);
    llvm::SmallVector<Value> operands = parts.own_inputs;
    llvm::append_range(operands, GroupedOperands(gate).weights);
    llvm::append_range(operands, loaded);
    op->setOperands(operands);
    op.setEpilogue(epilogue.text());
    op.setGated(true);
    erase_if_unused(gate);
    return;
  }
}

mlir::LogicalResult fuse_experts(mlir::ModuleOp module, const PassOptions& options) {
  if (options.defaults.fusion == "off") return mlir::success();
  module.walk(join_gate);
  return mlir::success();
}

const Registration<PassInfo> kFuseExpertsPass({"kc-fuse-experts", "Merge a gate into the product that it gates",
                                               Stage::kTarget, 1200, fuse_experts});

}  // namespace
}  // namespace kernelc::ir
