// Lowers the ops on sparse matrices. A sparse argument's plan value is its pattern, and that of any other sparse
// value is the tensor of its values.
#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/sparse/cost.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"

namespace kernelc::codegen {
namespace {

using ir::SparseSizes;
using mlir::Operation;
using mlir::Value;
using plan::kNoAxis;
using plan::ValueId;

constexpr int kEntriesAxis = 2;  // of a pattern

const ir::PlanOp kFormat("sparse.format", ir::memory_bound);
const ir::PlanOp kSddmm("sparse.sddmm", ir::memory_bound);
const ir::PlanOp kSoftmax("sparse.softmax", ir::memory_bound);
const ir::PlanOp kSpmm("sparse.spmm", ir::memory_bound);
const ir::PlanOp kSparseAttention("sparse.attention", ir::memory_bound);
const ir::PlanOp kSparseAttentionGrad("sparse.attention_grad", ir::memory_bound);

const plan::Parameter& parameter_of(Lowerer& lowerer, mlir::BlockArgument argument) {
  return lowerer.builder.function().arguments.at(argument.getArgNumber());
}

// Every entry of a bare pattern is a one, of any type.
ValueId values_as(Lowerer& lowerer, Value sparse, mlir::Type element) {
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(sparse);
  if (!argument) return lowerer.id(sparse);
  if (const std::optional<ValueId> given = parameter_of(lowerer, argument).entries) return *given;
  auto real = mlir::dyn_cast<mlir::FloatType>(element);
  const uint64_t bits = real ? llvm::APFloat(real.getFloatSemantics(), 1).bitcastToAPInt().getZExtValue() : 1;
  const ValueId one =
      lowerer.builder.add_constant(ir::plan_type_of(element).value().element, {}, {static_cast<int64_t>(bits)});
  return lowerer.builder.broadcast(one, {lowerer.shape(argument)[kEntriesAxis]});
}

// ---- Sizes ----

plan::Expression extent_of(Lowerer& lowerer, const SparseSizes::Size& size) {
  if (!ir::is_sparse(size.value)) return lowerer.shape(size.value).at(size.axis);
  if (size.axis == SparseSizes::kHeads) return lowerer.builder.shape(sparse_values(lowerer, size.value)).at(1);
  return lowerer.shape(ir::pattern_of(size.value))
      .at(size.axis == SparseSizes::kEntries ? kEntriesAxis : size.axis);
}

plan::Require::Shown shown(Lowerer& lowerer, const SparseSizes::Size& size) {
  if (!ir::is_sparse(size.value)) return {size.role, lowerer.id(size.value)};
  if (size.axis == SparseSizes::kHeads) return {"the tensor of its values", sparse_values(lowerer, size.value)};
  return {size.role, lowerer.id(ir::pattern_of(size.value))};
}

// Requires the op's rules, and gives each result's shape. That of a sparse result is that of its values.
std::vector<Shape> checked_shapes(Lowerer& lowerer, Operation* op) {
  const SparseSizes sizes(op);
  const std::string name = ir::written_name(op);
  for (const auto& [left, right, fault] : sizes.rules) {
    lowerer.require(op, {extent_of(lowerer, left),
                         extent_of(lowerer, right),
                         fmt::format("{}: {}", name, fault),
                         {shown(lowerer, left), shown(lowerer, right)}});
  }
  std::vector<Shape> shapes;
  for (const auto [result, given] : llvm::zip(op->getResults(), sizes.results)) {
    Shape& shape = shapes.emplace_back();
    for (const auto [axis, declared] : llvm::enumerate(ir::dense_type(result).getShape())) {
      shape.push_back(extent_of(lowerer, given[axis]));
      if (mlir::ShapedType::isDynamic(declared)) continue;
      lowerer.require(op, {shape.back(), ir::whole(declared), name + ": " + ir::declared_size_rule(axis)});
      shape.back() = ir::whole(declared);
    }
    if (!ir::is_sparse(result)) continue;
    shape.erase(shape.begin());
    shape.front() = lowerer.shape(ir::pattern_of(result))[kEntriesAxis];
  }
  return shapes;
}

void declare_results(Lowerer& lowerer, Operation* op) {
  for (const auto [result, shape] : llvm::zip(op->getResults(), checked_shapes(lowerer, op))) {
    lowerer.bind(result, lowerer.builder.declare({KC_OPERAND_TENSOR, ir::element_of(result)}, shape));
  }
}

// ---- Launches ----

// Collects a launch's operands, with the axes that plugins expect.
class SparseLaunch {
 public:
  // `with_heads` is the dense operand that says how many heads there are.
  SparseLaunch(Lowerer& lowerer, Operation* op, Value with_heads) : lowerer_(lowerer), op_(op) {
    if (!ir::is_fused(op)) declare_results(lowerer, op);
    launch.inputs = {lowerer.formats.at(ir::pattern_of(op->getOperand(0)))};
    launch.location = short_place_of(op);
    if (with_heads && ir::tensor_type(with_heads).getRank() == 3) heads_ = lowerer.shape(with_heads)[1];
  }

  // As [n, heads, d].
  ValueId features(Value tensor) {
    const int64_t rank = ir::tensor_type(tensor).getRank();
    if (rank == 3) return lowerer_.id(tensor);
    return for_all_heads(lowerer_.builder.view(lowerer_.id(tensor), {0, kNoAxis, rank == 2 ? 1 : kNoAxis}));
  }

  // As [n, heads].
  ValueId scalars(ValueId tensor) {
    return lowerer_.builder.type(tensor).rank == 2 ? tensor
                                                   : for_all_heads(lowerer_.builder.view(tensor, {0, kNoAxis}));
  }
  ValueId scalars(Value tensor) {
    if (ir::dense_type(tensor).getRank() > 0) return scalars(lowerer_.id(tensor));
    const plan::Expression entries = lowerer_.builder.shape(launch.inputs[0])[kEntriesAxis];
    return lowerer_.builder.broadcast(lowerer_.id(tensor), {entries, heads_});
  }

  void read_features(mlir::ValueRange tensors) {
    for (const Value tensor : tensors) launch.inputs.push_back(features(tensor));
  }

  void add(const ir::PlanOp& launched, plan::Attributes attributes) {
    lowerer_.builder.launch(launched, std::move(attributes), std::move(launch));
  }

  void add_attention(double scale, const ir::FusedExpr& scores, bool softmax) {
    const auto fixed_size = [&](unsigned operand) {
      const plan::Expression& size = lowerer_.builder.shape(launch.inputs[operand]).back();
      return ir::is_constant(size) ? size.integer : 0;
    };
    launch.outputs.insert(launch.outputs.begin(), features(op_->getResult(0)));
    add(kSparseAttention, {{"scale", scale},
                           {"scores", scores.text()},
                           {"softmax", int64_t{softmax}},
                           {"head_size", fixed_size(1)},
                           {"value_size", fixed_size(3)}});
  }

  plan::Launch launch;

 private:
  ValueId for_all_heads(ValueId tensor) {
    Shape shape = lowerer_.builder.shape(tensor);
    shape[1] = heads_;
    return ir::is_one(heads_) ? tensor : lowerer_.builder.broadcast(tensor, shape);
  }

  Lowerer& lowerer_;
  Operation* op_;
  plan::Expression heads_ = ir::whole(1);
};

void emit_sddmm(Lowerer& lowerer, Operation* op) {
  auto sddmm = mlir::cast<ir::SddmmOp>(op);
  SparseLaunch step(lowerer, op, sddmm.getQ());
  step.read_features({sddmm.getQ(), sddmm.getK()});
  step.launch.outputs = {step.scalars(sddmm.getResult())};
  step.add(kSddmm, {{"scale", sddmm.getScale()}});
}

void emit_softmax(Lowerer& lowerer, Operation* op) {
  SparseLaunch step(lowerer, op, nullptr);
  const Value result = op->getResult(0);
  step.launch.inputs.push_back(step.scalars(values_as(lowerer, op->getOperand(0), ir::sum_type_of(result))));
  step.launch.outputs = {step.scalars(result)};
  step.add(kSoftmax, {});
}

void emit_spmm(Lowerer& lowerer, Operation* op) {
  auto spmm = mlir::cast<ir::SpmmOp>(op);
  SparseLaunch step(lowerer, op, spmm.getX());
  step.launch.inputs.push_back(step.scalars(values_as(lowerer, spmm.getMatrix(), ir::sum_type_of(spmm.getX()))));
  step.read_features(spmm.getX());
  step.launch.outputs = {step.features(spmm.getResult())};
  if (spmm.is_fp64()) step.launch.fp64 = "native";
  step.add(kSpmm, {});
}

Shape shape_of_spmv(Lowerer& lowerer, Operation* op) { return checked_shapes(lowerer, op).front(); }

void emit_spmv(Lowerer& lowerer, Operation* op) {
  const Value x = op->getOperand(1);
  SparseLaunch step(lowerer, op, x);
  step.launch.inputs.push_back(step.scalars(values_as(lowerer, op->getOperand(0), ir::sum_type_of(x))));
  step.launch.inputs.push_back(lowerer.id(x));
  launch_by_method(lowerer, op, ir::kSpmv, {{"accuracy", mlir::cast<ir::SpmvOp>(op).getAccuracy().str()}},
                   std::move(step.launch));
}

void emit_rows(Lowerer& lowerer, Operation* op) {
  lowerer.bind_integer(op->getResult(0), lowerer.shape(op->getOperand(0))[0]);
}

void emit_sparse_attention(Lowerer& lowerer, Operation* op) {
  auto attention = mlir::cast<ir::SparseAttentionOp>(op);
  SparseLaunch step(lowerer, op, attention.getV());
  step.read_features({attention.getQ(), attention.getK(), attention.getV()});
  const kc_element sums = ir::plan_type_of(ir::sum_type_of(attention.getQ())).value().element;
  ir::FusedExpr scores;
  int score = scores.in(sums);
  if (attention.getBias()) {
    score = scores.apply("addf", sums, {score, scores.load(sums, static_cast<int>(step.launch.inputs.size()))});
    step.launch.inputs.push_back(step.scalars(attention.getBias()));
  }
  scores.yield(score);
  if (attention.getLse()) step.launch.outputs = {step.scalars(attention.getLse())};
  step.add_attention(attention.getScale(), scores, true);
}

void emit_fused(Lowerer& lowerer, Operation* op) {
  auto fused = mlir::cast<ir::FusedSparseOp>(op);
  SparseLaunch step(lowerer, op, fused.getV());
  step.read_features({fused.getQ(), fused.getK(), fused.getV()});
  const auto own_inputs = static_cast<int>(step.launch.inputs.size());
  for (const Value loaded : fused.getLoaded()) step.launch.inputs.push_back(step.scalars(loaded));
  const ir::FusedExpr written = ir::FusedExpr::parse(fused.getScores()).value();
  ir::FusedExpr scores;
  const std::vector<int> numbers = scores.append(written, [&](const ir::FusedExpr::Instruction& given) {
    return given.opcode == "load" ? scores.load(given.type, own_inputs + given.slot()) : scores.add(given);
  });
  scores.yield(numbers[written.yielded.value()]);
  if (ir::element_of(fused.getV()) == KC_ELEMENT_F64) step.launch.fp64 = "native";
  step.add_attention(fused.getScale(), scores, fused.getSoftmax());
}

void emit_gradients(Lowerer& lowerer, Operation* op) {
  auto grad = mlir::cast<ir::SparseAttentionGradOp>(op);
  SparseLaunch step(lowerer, op, grad.getV());
  step.read_features({grad.getQ(), grad.getK(), grad.getV(), grad.getOut()});
  step.launch.inputs.push_back(step.scalars(grad.getLse()));
  step.read_features(grad.getOutGrad());
  step.launch.outputs = {step.features(grad.getQGrad()), step.features(grad.getKGrad()),
                         step.features(grad.getVGrad())};
  if (grad.getBias()) {
    step.launch.inputs.push_back(step.scalars(grad.getBias()));
    step.launch.outputs.push_back(step.scalars(grad.getBiasGrad()));
  }
  step.add(kSparseAttentionGrad, {{"scale", grad.getScale()}});
}

void emit_values(Lowerer& lowerer, Operation* op) {
  checked_shapes(lowerer, op);
  lowerer.bind(op->getResult(0), sparse_values(lowerer, op->getOperand(0)));
}

void emit_with_values(Lowerer& lowerer, Operation* op) {
  checked_shapes(lowerer, op);
  lowerer.bind(op->getResult(0), lowerer.id(op->getOperand(1)));
}

template <class Op>
plan::Attributes describe_scale(Operation* op) {
  return {{"scale", mlir::cast<Op>(op).getScale()}};
}

plan::Attributes describe_spmm(Operation* op) {
  auto spmm = mlir::cast<ir::SpmmOp>(op);
  return {{"accuracy", spmm.getAccuracy().value_or("standard").str()},
          {"fp64", spmm.getFp64().value_or("auto").str()}};
}

constexpr auto kSparseLowerings = std::to_array<Lowering>({
    {"kc.sddmm", emit_sddmm, nullptr, nullptr, describe_scale<ir::SddmmOp>},
    {"kc.sparse_softmax", emit_softmax},
    {"kc.spmm", emit_spmm, nullptr, nullptr, describe_spmm},
    {"kc.spmv", emit_spmv, shape_of_spmv},
    {"kc.rows", emit_rows},
    {"kc.values", emit_values, nullptr, nullptr, no_attributes},
    {"kc.with_values", emit_with_values, nullptr, nullptr, no_attributes},
    {"kc.sparse_attention", emit_sparse_attention, nullptr, nullptr, describe_scale<ir::SparseAttentionOp>},
    {"kc.sparse_attention_grad", emit_gradients, nullptr, nullptr, describe_scale<ir::SparseAttentionGradOp>},
    {"kc.fused_sparse", emit_fused},
    {"kc.scores_shape", declare_results},
});

// One format serves every op on the argument's pattern.
void add_format(Lowerer& lowerer, mlir::BlockArgument argument) {
  std::vector<Operation*> readers;
  argument.getOwner()->walk([&](Operation* op) {
    if (ir::reads_format(op) && ir::pattern_of(op->getOperand(0)) == argument) readers.push_back(op);
  });
  if (readers.empty()) return;
  const bool blocks = llvm::any_of(readers, [](Operation* op) {
    return mlir::isa<ir::SparseAttentionOp, ir::FusedSparseOp>(op) &&
           ir::tensor_type(op->getOperand(1)).getElementTypeBitWidth() == 16;
  });
  const bool transposed = llvm::any_of(readers, llvm::IsaPred<ir::SparseAttentionGradOp>);
  const ValueId pattern = lowerer.id(argument);
  const std::string subject =
      fmt::format("{}: the sparse matrix '{}'", ir::written_name(readers[0]), parameter_of(lowerer, argument).name);
  const ValueId format = lowerer.builder.declare({KC_OPERAND_OPAQUE}, lowerer.shape(argument));
  const auto launch = [&] {
    lowerer.builder.launch(
        kFormat, {{"blocks", int64_t{blocks}}, {"transposed", int64_t{transposed}}},
        {.inputs = {pattern},
         .outputs = {format},
         .location = short_place_of(readers[0]),
         .counters = lowerer.builder.add_counter_set(),
         .bad_index = subject + " has an index out of range, at entry {place}",
         .bad_offset = subject + " has a bad offset for row {place}: offsets must start at 0, never decrease, and "
                                 "end at the number of entries"});
  };
  lowerer.on_behalf_of(readers[0], [&] { lowerer.builder.once(pattern, launch); });
  lowerer.formats[argument] = format;
}

}  // namespace

std::span<const Lowering> sparse_lowerings() { return kSparseLowerings; }

void add_sparse_argument(Lowerer& lowerer, mlir::BlockArgument argument, std::string name,
                         const std::vector<int64_t>& sizes) {
  FunctionBuilder& builder = lowerer.builder;
  const ValueId pattern =
      builder.add_argument(std::move(name), {KC_OPERAND_SPARSE}, {sizes[0], sizes[1], plan::kDynamic});
  lowerer.bind(argument, pattern);
  plan::Parameter& parameter = builder.function().arguments.back();
  parameter.shape = sizes;
  if (ir::element_of(argument) != KC_ELEMENT_I1) {
    Shape shape{builder.shape(pattern)[kEntriesAxis]};
    parameter.entries = builder.add_given({KC_OPERAND_TENSOR, ir::element_of(argument)}, Shape(sizes.size() - 1));
    if (sizes.size() == 3)
      shape.push_back(sizes[2] == plan::kDynamic ? plan::extent(*parameter.entries, 1) : ir::whole(sizes[2]));
    builder.set_shape(*parameter.entries, std::move(shape));
  }
  add_format(lowerer, argument);
}

ValueId sparse_values(Lowerer& lowerer, Value sparse) {
  return values_as(lowerer, sparse, ir::dense_type(sparse).getElementType());
}

}  // namespace kernelc::codegen
