// Lowers narrow products, attention and quantising. The scaling pass has required what their sizes must satisfy.
#include <llvm/ADT/StringExtras.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/attention/cost.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/quantize/cost.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::ValueId;

// Calls that delayed scaling remembers, as in Transformer Engine.
constexpr int64_t kHistoryLength = 1024;

std::string word(Operation* op, llvm::StringRef attribute) { return ir::word_of(op->getAttr(attribute)).str(); }

// ---- Products ----

void emit_matmul(Lowerer& lowerer, Operation* op) {
  plan::Launch launch{.scaling = word(op, "scaling")};
  for (const Value operand : ir::FusedValues(op).own_inputs) launch.inputs.push_back(with_batch(lowerer, operand));
  // The matrices of a batch may share their scales.
  const plan::Expression batch = lowerer.builder.shape(launch.inputs[0])[0];
  for (ValueId& scales : llvm::drop_begin(launch.inputs, 2)) {
    Shape shape = lowerer.builder.shape(scales);
    if (std::exchange(shape[0], batch) != batch) scales = lowerer.builder.broadcast(scales, shape);
  }
  launch_fused(lowerer, op, ir::kMatmul, blocks_of_operands(op), std::move(launch), 3);
}

// ---- Quantisers ----

// Whether the integer comes from nothing but constants and that argument's sizes.
bool is_fixed_by(Value integer, Value argument, int depth = 0) {
  constexpr int kDeepest = 8;
  Operation* op = integer.getDefiningOp();
  if (integer == argument) return true;
  return op != nullptr && !ir::is_tensor(integer) && op->getNumRegions() == 0 && depth < kDeepest &&
         op->getName().getStringRef() != "tensor.extract" &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return is_fixed_by(operand, argument, depth + 1); });
}

// Null unless the value shows an argument in a way that no other argument can change.
Value argument_behind(Value value) {
  Operation* op = value.getDefiningOp();
  if (op == nullptr) return ir::is_tensor(value) ? value : nullptr;
  const Value argument = ir::is_view(op) ? argument_behind(op->getOperand(0)) : nullptr;
  const auto is_fixed = [&](Value size) { return is_fixed_by(size, argument); };
  return argument && llvm::all_of(op->getOperands().drop_front(), is_fixed) ? argument : nullptr;
}

bool serves_only_kernels(Operation* op) {
  return llvm::all_of(op->getUsers(), [](Operation* user) {
    return mlir::isa<ir::MatmulOp, ir::GroupedMatmulOp, ir::FusedAttentionOp>(user) ||
           user->getName().getStringRef() == "tensor.dim" ||
           (mlir::isa<ir::TransposeOp>(user) && serves_only_kernels(user));
  });
}

// The one argument that a quantiser's results depend on, if they can be kept for as long as it is bound.
Value weights_of(ir::QuantizerOp op) {
  const Value argument = argument_behind(op->getOperand(0));
  const auto is_same = [&](Value operand) { return argument_behind(operand) == argument; };
  return !op.getHistory() && llvm::all_of(op->getOperands(), is_same) && serves_only_kernels(op) ? argument
                                                                                                 : nullptr;
}

Shape shape_of_quantizer(Lowerer& lowerer, Operation* op) {
  return lowerer.as_declared(op, shape_of_loaded(lowerer, op));
}

void emit_quantizer(Lowerer& lowerer, Operation* op) {
  auto quantizer = mlir::cast<ir::QuantizerOp>(op);
  plan::Launch launch{.outputs = lowerer.ids(ir::FusedValues(op).own_outputs)};
  if (const auto history = quantizer.getHistory()) {
    launch.outputs.push_back(lowerer.builder.add_state(history->str(), kHistoryLength));
    launch.counters = lowerer.counters();
  }
  const auto write = [&] {
    launch_fused(
        lowerer, op, ir::kQuantize,
        {{"scaling", word(op, "scaling")}, {"block", quantizer.getBlock()}, {"rounding", word(op, "rounding")}},
        launch);
  };
  if (const Value weights = weights_of(quantizer)) return lowerer.builder.once(lowerer.id(weights), write);
  write();
}

plan::Attributes describe_quantize(Operation* op) {
  auto quantize = mlir::cast<ir::QuantizeOp>(op);
  return {{"scaling", word(op, "scaling")},
          {"block", quantize.block_sizes()},
          {"rounding", quantize.getRounding().value_or("up").str()}};
}

plan::Attributes describe_dequantize(Operation* op) {
  return {{"block", mlir::cast<ir::DequantizeOp>(op).block_sizes()}};
}

Shape shape_of_dequantize(Lowerer& lowerer, Operation* op) {
  return lowerer.as_declared(op, lowerer.shape(op->getOperand(0)));
}

void emit_dequantize(Lowerer& lowerer, Operation* op) {
  lowerer.builder.launch(ir::kDequantize, describe_dequantize(op),
                         {.inputs = lowerer.ids(op->getOperands()),
                          .outputs = lowerer.ids(op->getResults()),
                          .location = short_place_of(op)});
}

// ---- Attention ----

template <class Attention>
plan::Attributes describe_attention(Operation* op) {
  auto attention = mlir::cast<Attention>(op);
  plan::Attributes attributes{{"scaling", word(op, "scaling")},
                              {"causal", int64_t{attention.getCausal()}},
                              {"window", attention.getWindow().value_or(0)}};
  if (const std::optional<double> scale = attention.getScale()) attributes["scale"] = *scale;
  for (const std::string_view name : ir::kAttentionExtras)
    attributes[std::string(name)] = int64_t{ir::operand_with(op, name) != nullptr};
  return attributes;
}

// A program gives the optional operands in any order, so `with` repeats their names.
plan::Attributes describe_source_attention(Operation* op) {
  plan::Attributes attributes = describe_attention<ir::AttentionOp>(op);
  if (const auto names = op->getAttrOfType<mlir::ArrayAttr>("with"))
    attributes["with"] = llvm::join(names.getAsValueRange<mlir::StringAttr>(), " ");
  return attributes;
}

Shape shape_of_attention(Lowerer& lowerer, Operation* op) {
  Shape shape = lowerer.shape(op->getOperand(0));
  shape.back() = lowerer.shape(op->getOperand(2)).back();
  return lowerer.as_declared(op, std::move(shape));
}

// The size of the last axis, if the program fixes it for either value, and else 0.
int64_t fixed_row(const Lowerer& lowerer, Value one, Value other) {
  for (const Value value : {one, other}) {
    const plan::Expression& size = lowerer.shape(value).back();
    if (ir::is_constant(size)) return size.integer;
  }
  return 0;
}

void emit_attention(Lowerer& lowerer, Operation* op) {
  const std::string recipe = word(op, "scaling");
  plan::Attributes attributes = describe_attention<ir::FusedAttentionOp>(op);
  attributes["scaling"] = recipe == "delayed" ? "tensor" : recipe;
  attributes["head_size"] = fixed_row(lowerer, op->getOperand(0), op->getOperand(1));
  attributes["value_size"] = fixed_row(lowerer, op->getOperand(2), op->getResult(0));
  plan::Launch launch{.inputs = lowerer.ids(op->getOperands()),
                      .outputs = lowerer.ids(op->getResults()),
                      .location = short_place_of(op),
                      .scaling = recipe};
  if (ir::operand_with(op, "lengths"))
    launch.bad_index = "kc.attention: length {place} is negative, or more than the keys that k holds";
  if (ir::operand_with(op, "query_lengths"))
    launch.bad_offset = "kc.attention: query length {place} is negative, or more than the queries that q holds";
  if (!launch.bad_index.empty() || !launch.bad_offset.empty()) launch.counters = lowerer.counters();
  lowerer.builder.launch(ir::kAttention, std::move(attributes), std::move(launch));
}

constexpr auto kScaledLowerings = std::to_array<Lowering>({
    {"kc.attention", nullptr, nullptr, nullptr, describe_source_attention},
    {"kc.quantize", nullptr, nullptr, nullptr, describe_quantize},
    {"kc.dequantize", emit_dequantize, shape_of_dequantize, nullptr, describe_dequantize},
    {"kc.matmul", emit_matmul, shape_of_matmul},
    {"kc.quantizer", emit_quantizer, shape_of_quantizer},
    {"kc.fused_attention", emit_attention, shape_of_attention},
});

}  // namespace

std::span<const Lowering> scaled_lowerings() { return kScaledLowerings; }

Shape shape_of_matmul(Lowerer& lowerer, Operation* op) {
  Shape shape = lowerer.shape(op->getOperand(0));
  shape.back() = lowerer.shape(op->getOperand(1)).end()[-2];
  return lowerer.as_declared(op, std::move(shape));
}

plan::Attributes blocks_of_operands(Operation* op) {
  plan::Attributes attributes;
  for (const char* name : {"a_block", "b_block"}) {
    if (const mlir::Attribute block = op->getAttr(name)) attributes[name] = ir::counts_of(block);
  }
  return attributes;
}

ValueId with_batch(Lowerer& lowerer, Value matrix) {
  const ValueId value = lowerer.id(matrix);
  return ir::tensor_type(matrix).getRank() == 3 ? value : lowerer.builder.view(value, {plan::kNoAxis, 0, 1});
}

}  // namespace kernelc::codegen
