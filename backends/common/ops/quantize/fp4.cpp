#include "backends/common/ops/quantize/fp4.hpp"

#include <algorithm>

#include "backends/common/fusion/expr_slots.hpp"

namespace kernelc::backends {
namespace {

using numerics::kMxBlock;
using numerics::kNvBlock;

template <class Op>
void check_types(const Op& op, int rank) {
  require(op.block == kMxBlock || op.block == kNvBlock, Op::kName, "a block has 16 or 32 values");
  const kc_element scales = op.types.scales.element;
  require_types(rank > 0 && op.types.data.rank == rank && op.types.scales.rank == rank &&
                    (!op.has_tensor_scale || (op.block == kNvBlock && op.types.tensor_scale.rank == rank)) &&
                    scales != (op.block == kMxBlock ? KC_ELEMENT_F8E4M3FN : KC_ELEMENT_F8E8M0FNU),
                Op::kName);
}

// The tensor scale is for blocks of the last `scaled_axes` axes.
template <class Launch>
bool fits(const Launch& launch, int64_t block, size_t scaled_axes) {
  const Shape shape = launch.sizes.shape;
  const auto along_rows = [&](int64_t length) {
    std::vector<int64_t> sizes(shape.size(), 1);
    sizes.back() = length;
    return sizes;
  };
  std::vector<int64_t> whole = along_rows(1);
  std::fill_n(whole.rbegin(), std::min(scaled_axes, shape.size()), 0);
  return has_blocks_of(launch.data, shape, along_rows(2)) &&
         has_blocks_of(launch.scales, shape, along_rows(block)) &&
         (launch.tensor_scale == nullptr || has_blocks_of(*launch.tensor_scale, shape, whole));
}

template <class Launch>
Fp4Tensors tensors_with(const Launch& launch, const kc_operand& wide) {
  Fp4Tensors tensors{strided_of(wide), strided_of(launch.data), strided_of(launch.scales), {}, {}, 1};
  if (launch.tensor_scale != nullptr) tensors.tensor_scale = strided_of(*launch.tensor_scale);
  tensors.tensor_scale.strides[kRowAxis] = tensors.tensor_scale.strides[kColumnAxis] = 0;
  std::ranges::fill(tensors.sizes, 1);
  std::ranges::copy_backward(launch.sizes.shape, std::end(tensors.sizes));
  if (std::ranges::min(tensors.sizes) == 0) tensors.all_rows = 0;
  for (int axis = 0; axis < kColumnAxis; ++axis) tensors.all_rows *= tensors.sizes[axis];
  return tensors;
}

}  // namespace

QuantizeFp4Op::QuantizeFp4Op(const plugin::Op& op)
    : QuantizeFp4(op),
      mx_rounding(rounding == ops::Rounding::kUp ? numerics::MxRounding::kUp : numerics::MxRounding::kFloor) {
  check_types(*this, types.x.rank);
  require(has_tensor_scale == (block == kNvBlock), kName, "blocks of 16 need a tensor scale");
}

void QuantizeFp4Op::check_shapes(const Launch& launch) const { require_shapes(fits(launch, block, kAxes), kName); }

Fp4Tensors QuantizeFp4Op::tensors_of(const Launch& launch) { return tensors_with(launch, launch.x); }

DequantizeFp4Op::DequantizeFp4Op(const plugin::Op& op) : DequantizeFp4(op) { check_types(*this, types.out.rank); }

void DequantizeFp4Op::check_shapes(const Launch& launch) const {
  require_shapes(fits(launch, block, 2) && launch.sizes.shape.back() % 2 == 0, kName);
}

Fp4Tensors DequantizeFp4Op::tensors_of(const Launch& launch) { return tensors_with(launch, launch.out); }

}  // namespace kernelc::backends
