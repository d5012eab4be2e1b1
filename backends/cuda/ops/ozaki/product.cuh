// The residue product on mma.sync: every plane that the Choice asks for, in one launch.
#pragma once

#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/ops/ozaki/residue_work.cuh"

namespace kernelc::cuda {

template <class Operand>
struct DigitsOf;
template <>
struct DigitsOf<Int8Operand> {
  using Type = Int8Digits;
};
template <>
struct DigitsOf<F16Operand> {
  using Type = F16Digits;
};
template <>
struct DigitsOf<PromotedE4m3Operand> {
  using Type = E4m3Digits;
};

template <class Operand>
__global__ void __launch_bounds__(Operand::Shape::kThreads, 1) residue_product(const ProductArguments product) {
  using Shape = typename Operand::Shape;
  using Digits = typename DigitsOf<Operand>::Type;
  await_prior_grids();
  using Loop = MmaLoop<PlainProduct<Operand, Shape>, Shape, PaddedLoader<Shape::kRows, Shape::kThreads>,
                       PaddedLoader<Shape::kColumns, Shape::kThreads>>;
  for_each_residue_pass<Shape::kRows, Shape::kColumns>(product, product.extent(), [&](const ResiduePass& pass) {
    const Tile& tile = pass.tile;
    const int64_t skipped = int64_t{pass.first_term} * Digits::kBytes;
    Loop({product.a.row(pass.plane(), tile.matrix, tile.row) + skipped, product.a.row_bytes, pass.rows},
         {product.b.row(pass.plane(), tile.matrix, tile.column) + skipped, product.b.row_bytes, pass.columns})
        .run(static_cast<int>(divide_up(pass.size_k, kStepBytes / Digits::kBytes)), pass.rows, pass.columns,
             [&] { return ResidueEpilogue<typename Digits::Residue>(product, pass); });
  });
}

}  // namespace kernelc::cuda
