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
}  // namespace kernelc::ir
