#include "ir/ops/sparse/launch.hpp"

#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/ops/sparse/attention/sparse_attention.td.hpp"
#include "ir/ops/sparse/sparse.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using plan::kNoAxis;
using plan::ValueId;

constexpr int kEntriesAxis = 2;  // of a pattern

const PlanOp kFormat("sparse.format", memory_bound);

const plan::Parameter& parameter_of(Lowerer& lowerer, mlir::BlockArgument argument) {
  return lowerer.builder.function().arguments.at(argument.getArgNumber());
}

// One format serves every op on the argument's pattern.
void add_format(Lowerer& lowerer, mlir::BlockArgument argument) {
  std::vector<Operation*> readers = readers_of_format(argument);
  if (readers.empty()) return;
  const ValueId pattern = lowerer.id(argument);
  const std::string subject =
      fmt::format("{}: the sparse matrix '{}'", source_name(readers[0]), parameter_of(lowerer, argument).name);
  const ValueId format = lowerer.builder.declare({KC_OPERAND_OPAQUE}, lowerer.shape(argument));
  const auto launch = [&] {
    lowerer.builder.launch(
        kFormat, format_for(readers),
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

std::vector<Operation*> readers_of_format(Value pattern) {
  std::vector<Operation*> readers;
  for (std::vector pending{pattern}; !pending.empty();) {
    const Value matrix = pending.back();
    pending.pop_back();
    for (Operation* user : matrix.getUsers()) {
      if (user->getOperand(0) != matrix) continue;
      if (reads_format(user)) readers.push_back(user);
      llvm::append_range(pending, llvm::make_filter_range(user->getResults(), is_sparse));
    }
  }
  // Messages name the first.
  const auto place = [&](Operation* op) { return pattern.getParentBlock()->findAncestorOpInBlock(*op); };
  std::ranges::stable_sort(readers,
                           [&](Operation* a, Operation* b) { return place(a)->isBeforeInBlock(place(b)); });
  return readers;
}

plan::Attributes format_for(llvm::ArrayRef<Operation*> readers) {
  const bool blocks = llvm::any_of(readers, [](Operation* op) {
    return mlir::isa<SparseAttentionOp, FusedSparseOp>(op) &&
           tensor_type(op->getOperand(1)).getElementTypeBitWidth() == 16;
  });
  const bool transposed = llvm::any_of(readers, llvm::IsaPred<SparseAttentionGradOp>);
  return {{"blocks", int64_t{blocks}}, {"transposed", int64_t{transposed}}};
}

ValueId values_as(Lowerer& lowerer, Value sparse, mlir::Type element) {
  if (pattern_of(sparse) != sparse) return lowerer.id(sparse);
  const auto argument = mlir::dyn_cast<mlir::BlockArgument>(sparse);
  if (const std::optional<ValueId> given = argument ? parameter_of(lowerer, argument).entries : std::nullopt)
    return *given;
  auto real = mlir::dyn_cast<mlir::FloatType>(element);
  const uint64_t bits = real ? llvm::APFloat(real.getFloatSemantics(), 1).bitcastToAPInt().getZExtValue() : 1;
  const ValueId one = lowerer.builder.add_constant(plan_type_of(element).value().element, {},
                                                   std::vector{static_cast<int64_t>(bits)});
  return lowerer.builder.broadcast(one, {lowerer.shape(sparse)[kEntriesAxis]});
}

void add_sparse_argument(Lowerer& lowerer, mlir::BlockArgument argument, std::string name,
                         const std::vector<int64_t>& sizes) {
  FunctionBuilder& builder = lowerer.builder;
  const ValueId pattern =
      builder.add_argument(std::move(name), {KC_OPERAND_SPARSE}, {sizes[0], sizes[1], plan::kDynamic});
  lowerer.bind(argument, pattern);
  plan::Parameter& parameter = builder.function().arguments.back();
  parameter.shape = sizes;
  if (element_of(argument) != KC_ELEMENT_I1) {
    Shape shape{builder.shape(pattern)[kEntriesAxis]};
    parameter.entries = builder.add_given({KC_OPERAND_TENSOR, element_of(argument)}, Shape(sizes.size() - 1));
    if (sizes.size() == 3)
      shape.push_back(sizes[2] == plan::kDynamic ? plan::extent(*parameter.entries, 1) : whole(sizes[2]));
    builder.set_shape(*parameter.entries, std::move(shape));
  }
  add_format(lowerer, argument);
}

ValueId sparse_values(Lowerer& lowerer, Value sparse) {
  return values_as(lowerer, sparse, dense_type(sparse).getElementType());
}

SparseLaunch::SparseLaunch(Lowerer& lowerer, Operation* op, Value with_heads)
    : launch{.inputs = {lowerer.formats.at(pattern_of(op->getOperand(0)))}, .location = short_place_of(op)},
      lowerer_(lowerer) {
  if (with_heads && tensor_type(with_heads).getRank() == 3) heads_ = lowerer.shape(with_heads)[1];
}

ValueId SparseLaunch::features(Value tensor) {
  const int64_t rank = tensor_type(tensor).getRank();
  if (rank == 3) return lowerer_.id(tensor);
  return for_all_heads(lowerer_.builder.view(lowerer_.id(tensor), {0, kNoAxis, rank == 2 ? 1 : kNoAxis}));
}

ValueId SparseLaunch::scalars(ValueId tensor) {
  return lowerer_.builder.type(tensor).rank == 2 ? tensor
                                                 : for_all_heads(lowerer_.builder.view(tensor, {0, kNoAxis}));
}

ValueId SparseLaunch::scalars(Value tensor) {
  if (dense_type(tensor).getRank() > 0) return scalars(lowerer_.id(tensor));
  const plan::Expression entries = lowerer_.builder.shape(launch.inputs[0])[kEntriesAxis];
  return lowerer_.builder.broadcast(lowerer_.id(tensor), {entries, heads_});
}

ValueId SparseLaunch::for_all_heads(ValueId tensor) {
  Shape shape = lowerer_.builder.shape(tensor);
  shape[1] = heads_;
  return is_one(heads_) ? tensor : lowerer_.builder.broadcast(tensor, shape);
}

}  // namespace kernelc::ir
