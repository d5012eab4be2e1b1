// gemm: the native FP64 product, on large tiles where they fill the device and on small ones elsewhere.
#include <algorithm>

#include "backends/common/ops/linear/gemm.hpp"
#include "backends/common/triangle.hpp"
#include "backends/cuda/host/tiling.hpp"
#include "backends/cuda/ops/linear/complex/complex_gemm.hpp"
#include "backends/cuda/ops/linear/gemm_launch.hpp"

namespace kernelc::cuda {
namespace {

class Gemm : public OperationOf<backends::GemmOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return {"gemm",
            "linear/gemm.cuh",
            {Kernel::tiled<LargeF64Tile>("native_gemm", "LargeF64Tile"),
             Kernel::tiled<SmallF64Tile>("native_gemm", "SmallF64Tile")}};
  }

  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    const Extent extent = rectangle_for(backends::triangle_of(op(), launch), extent_of(launch.out));
    const Tiling large(kSides[0], kSides[0], extent, 1, multiprocessors);
    const Tiling small(kSides[1], kSides[1], extent, 1, multiprocessors);
    if (large.tiles >= multiprocessors && std::min(extent.m, extent.n) > small.rows)
      return {large.variant(0), small.variant(1)};
    return {small.variant(1), large.variant(0)};
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const GemmArguments gemm = gemm_of(launch, op().epilogue, backends::triangle_of(op(), launch));
    const int side = kSides[launch.variant];
    queue.start(launch.variant, gemm.results.extent.tiles(side, side), gemm);
  }

 private:
  static constexpr int kSides[] = {LargeF64Tile::kRows, SmallF64Tile::kRows};
};

}  // namespace

std::unique_ptr<Operation> make_gemm(const Target& target, const plugin::Op& op) {
  if (backends::GemmOp(op).is_complex) return make_complex_gemm(target, op);
  return std::make_unique<Gemm>(target, op);
}

}  // namespace kernelc::cuda
