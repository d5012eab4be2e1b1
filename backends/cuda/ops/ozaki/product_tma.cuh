// The residue product on the loops that TMA feeds: every plane that the Choice asks for, in one persistent launch.
#pragma once

#include "backends/cuda/device/mainloop/tcgen05_loop.cuh"
#include "backends/cuda/device/mainloop/wgmma_loop.cuh"
#include "backends/cuda/ops/ozaki/residue_work.cuh"

namespace kernelc::cuda {

template <class Digits>
using DigitOperand = OperandForm<sizeof(typename Digits::Residue) == 1 ? Element::kInt8 : Element::kE4m3>;
template <class Digits>
using DigitProduct = ProductForm<DigitOperand<Digits>, DigitOperand<Digits>, true>;

template <class Loop, class Digits, int Columns>
KC_HD void multiply_planes(const TmaProductArguments& job) {
  static_assert(Digits::kBytes == 1 && DigitPlanes::kBlockBytes == TmaShape::kStepBytes);
  using Residue = typename Digits::Residue;
  const ProductArguments& product = job.product;
  Loop().run(job.operands, {}, [&](const auto& visit) {
    for_each_residue_pass<TmaShape::kRows, Columns>(product, job.tiled, [&](const ResiduePass& pass) {
      visit(TmaPass::of(pass.tile, pass.plane() * product.a.batch + pass.tile.matrix, pass.rows, pass.columns,
                        pass.first_term / TmaShape::kStepBytes, (pass.size_k - 1) / TmaShape::kStepBytes + 1),
            [&] { return ResidueEpilogue<Residue>(product, pass); });
    });
  });
}

template <class Digits, int Columns>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    residue_product_wgmma(const __grid_constant__ TmaProductArguments job) {
  multiply_planes<WgmmaLoop<DigitProduct<Digits>, Columns>, Digits, Columns>(job);
}

template <class Digits, int Columns, int Blocks>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    residue_product_tcgen05(const __grid_constant__ TmaProductArguments job) {
  multiply_planes<Tcgen05Loop<DigitProduct<Digits>, Columns, Blocks>, Digits, Columns>(job);
}

}  // namespace kernelc::cuda
