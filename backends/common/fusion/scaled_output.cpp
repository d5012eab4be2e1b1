#include "backends/common/fusion/scaled_output.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

std::vector<int64_t> blocks_along_rows(Scaling scaling, int rank) {
  const bool whole = scaling == Scaling::kTensor || scaling == Scaling::kDelayed;
  std::vector<int64_t> block(rank, whole ? 0 : 1);
  if (!whole) block.back() = scaling == Scaling::kBlock ? numerics::kScaleBlock : numerics::kMxBlock;
  return block;
}

}  // namespace

ScaledOutput::ScaledOutput(std::string_view op, Scaling recipe, ops::Rounding mx_rounding,
                           const kc_operand_type& data, const kc_operand_type& scales, Shape blocks)
    : scaling(recipe),
      element(data.element),
      rounding(mx_rounding == ops::Rounding::kUp ? numerics::MxRounding::kUp : numerics::MxRounding::kFloor) {
  require(data.rank > 0 && scales.rank == data.rank, op, "its data and scales must have one rank, of 1 at least");
  require(scales.element == scale_type_of(scaling), op, "the type of its scales does not suit its scaling");
  block = blocks_along_rows(scaling, data.rank);
  if (blocks.empty() || std::ranges::equal(blocks, block)) return;
  if (scaling == Scaling::kBlock && data.rank > 1) block[data.rank - 2] = numerics::kScaleBlock;
  require(std::ranges::equal(blocks, block), op, "its block does not suit its scaling");
}

bool ScaledOutput::fits(const kc_operand* data, const kc_operand* scales, Shape shape) const {
  return !*this || (has_shape(*data, shape) && has_blocks_of(*scales, shape, block));
}

}  // namespace kernelc::backends
