// tensor.concat copies each piece into its place. Copy elision then has most pieces computed there.
#include <fmt/format.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {
namespace {

struct Concat : mlir::tensor::ConcatOp {
  using ConcatOp::ConcatOp;

  void sizes(SizeRules& rules) {
    Shape shape = rules.of(getInputs().front());
    for (unsigned operand = 1; operand < getInputs().size(); ++operand) {
      const Shape piece = rules.of(getInputs()[operand]);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (axis == getDim()) {
          shape[axis] = sum(shape[axis], piece[axis]);
          rules.require(shape[axis], Relation::kAtMost, kMostElements,
                        "its size reaches {left}, and no tensor can have so many elements");
        } else {
          rules.require(shape[axis], Relation::kEqual, piece[axis],
                        fmt::format("along axis {}, operand 0 has size {{left}}, but operand {} has {{right}}",
                                    axis, operand));
        }
      }
    }
    rules.result(getResult(), shape);
  }

  plan::Attributes describe() { return {{"dim", static_cast<int64_t>(getDim())}}; }

  void lower(Lowerer& lowerer) {
    const auto axis = static_cast<int32_t>(getDim());
    Shape lengths;
    for (const mlir::Value input : getInputs()) lengths.push_back(lowerer.shape(input)[axis]);
    const std::vector<plan::ValueId> pieces = lowerer.builder.pieces(lowerer.id(getResult()), axis, lengths);
    for (const auto [input, piece] : llvm::zip(getInputs(), pieces))
      lowerer.builder.copy(lowerer.id(input), piece, short_place_of(*this));
  }
};

const Registration<ModelLoader> kConcatModels(attach_models<Concat>);

}  // namespace

bool keeps_a_piece(const Lowerer& lowerer, const BuilderState& state, mlir::Value value, plan::ValueId argument) {
  auto concat = value.getDefiningOp<mlir::tensor::ConcatOp>();
  if (!concat) return false;
  const size_t axis = concat.getDim();
  plan::Expression start = whole(0);
  for (const plan::ValueId piece : lowerer.ids(concat.getInputs())) {
    const auto* part = state.view_of<plan::Part>(piece);
    if (part != nullptr && part->source == argument && is_one(part->steps[axis]) &&
        constant_difference(part->offsets[axis], start) == 0) {
      return true;
    }
    start = sum(start, state.values[piece].shape[axis]);
  }
  return false;
}

}  // namespace kernelc::ir
