#include "ir/ops/convolution/window.hpp"

#include <fmt/format.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/ops/core/indexing/flip.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"

namespace kernelc::ir {

using mlir::Value;

Window::Window(mlir::Operation* op) {
  const auto list = [&](llvm::StringRef name, const std::vector<int64_t>& otherwise) {
    return op->getAttr(name) ? counts_of(op->getAttr(name)) : otherwise;
  };
  const auto flag = [&](llvm::StringRef name) { return op->getAttr(name) && flag_of(op->getAttr(name)); };
  const std::vector<int64_t> taps =
      op->hasAttr("window") ? counts_of(op->getAttr("window"))
                            : tensor_type(op->getOperand(1)).getShape().drop_front(kFirstSpatialAxis).vec();
  const std::vector<int64_t> ones(taps.size(), 1);
  const std::vector<int64_t> strides = list("strides", ones);
  const std::vector<int64_t> dilations = list("dilations", ones);
  const std::vector<int64_t> before = list("padding", std::vector<int64_t>(taps.size()));
  const std::vector<int64_t> after = list("padding_after", before);
  for (size_t i = 0; i < taps.size(); ++i) axes.push_back({taps[i], strides[i], dilations[i], before[i], after[i]});
  is_transposed = flag("transposed");
  rounds_up = flag("ceil_mode");
}

int64_t Window::added_to_size(const WindowAxis& axis) const {
  const int64_t added = axis.before + axis.after - axis.extent() + axis.stride;
  // Every window must start before x ends.
  return rounds_up ? std::min(added, axis.before) + axis.stride - 1 : added;
}

Shape Window::result_shape(const Shape& x, plan::Expression channels) const {
  Shape shape{x[0], std::move(channels)};
  for (const auto [axis, size] : llvm::zip(axes, llvm::drop_begin(x, kFirstSpatialAxis))) {
    if (is_transposed) {
      shape.push_back(sum(product(std::array{whole(axis.stride), size}),
                          whole(axis.extent() - axis.stride - axis.before - axis.after)));
    } else {
      const plan::Expression padded = sum(size, whole(added_to_size(axis)));
      shape.push_back(axis.stride == 1 ? padded : floor_divide(padded, whole(axis.stride)));
    }
  }
  return shape;
}

void Window::require_fit(SizeRules& rules, Value x) const {
  for (int64_t place = kFirstSpatialAxis; const WindowAxis& axis : axes) {
    const int64_t cropped = axis.before + axis.after - axis.extent() + 1;
    const int64_t least = is_transposed ? 1 + llvm::divideCeilSigned(std::max<int64_t>(cropped, 0), axis.stride)
                                        : axis.stride - added_to_size(axis);
    if (least > 0) {
      rules.require(least, Relation::kAtMost, rules.of("x", x, place),
                    fmt::format("along axis {}, x has size {{right}}, but the window needs {{left}}", place));
    }
    ++place;
  }
}

std::vector<int64_t> channels_last(int64_t rank) {
  std::vector<int64_t> axes(llvm::seq(rank).begin(), llvm::seq(rank).end());
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

std::vector<int64_t> channels_first(int64_t rank) {
  const auto axes = mlir::invertPermutationVector(channels_last(rank));
  return {axes.begin(), axes.end()};
}

Value permuted(mlir::OpBuilder& builder, mlir::Location place, Value x, llvm::ArrayRef<int64_t> axes) {
  mlir::RankedTensorType type = tensor_type(x);
  return TransposeOp::create(builder, place, type.clone(mlir::applyPermutation(type.getShape(), axes)), x,
                             builder.getI64ArrayAttr(axes));
}

Value reversed_filters(mlir::OpBuilder& builder, mlir::Location place, Value w, int64_t groups) {
  mlir::RankedTensorType type = tensor_type(w);
  const auto reshaped = [&](Value x, llvm::ArrayRef<int64_t> shape) -> Value {
    return ReshapeOp::create(builder, place, type.clone(shape), x, mlir::ValueRange());
  };
  std::vector<int64_t> shape = type.getShape().vec();
  shape[0] /= groups;
  shape.insert(shape.begin(), groups);
  auto order = llvm::to_vector(llvm::seq(type.getRank() + 1));
  std::swap(order[1], order[2]);
  const Value swapped = permuted(builder, place, reshaped(w, shape), order);
  const Value flipped = FlipOp::create(builder, place, swapped.getType(), swapped,
                                       builder.getI64ArrayAttr(llvm::ArrayRef(order).drop_front(3)));
  shape[0] *= shape[2];
  shape.erase(shape.begin() + 2);
  return reshaped(flipped, shape);
}

}  // namespace kernelc::ir
