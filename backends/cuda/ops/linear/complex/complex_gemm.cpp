// A complex gemm: by tiles, unless one side has only a few rows. Then the terms are cut into runs, where the other
// side's rows alone would leave the device idle.
#include "backends/cuda/ops/linear/complex/complex_gemm.hpp"

#include <algorithm>

#include "backends/common/ops/linear/gemm.hpp"
#include "backends/common/triangle.hpp"
#include "backends/cuda/ops/linear/complex/arguments.hpp"
#include "backends/cuda/ops/linear/gemm_launch.hpp"

namespace kernelc::cuda {
namespace {

// A constant, so that every device cuts a sum into the same runs, and so rounds it alike.
constexpr int64_t kWantedWarps = 4096;
// The least that a lane sums.
constexpr int64_t kLaneTerms = 16;
constexpr int64_t kBlockWarps = kBlockThreads / kWarpThreads;

Matrices transposed(const Matrices& x) { return {x.data, x.batch_stride, x.column_stride, x.row_stride}; }

class ComplexGemm : public OperationOf<backends::GemmOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return {"complex_gemm",
            "linear/complex/complex_gemm.cuh",
            {Kernel::tiled<SmallF64Tile>("complex_gemm"), {"thin_complex_gemm"}, {"add_complex_runs"}}};
  }

  // Strides are not known yet, so it allows for a row in each lane.
  size_t scratch_size(const Launch& launch) const override {
    const int64_t most_runs = std::min(launch.sizes.k / kLaneTerms, kWantedWarps);
    if (!is_thin(launch) || most_runs < 2) return 0;
    const auto [vectors, rows] = std::minmax(launch.sizes.m, launch.sizes.n);
    const auto sums = static_cast<int64_t>(size_product({launch.sizes.batch, rows, most_runs}));
    return std::min(sums, kWantedWarps * kWarpThreads) * vectors * 2 * sizeof(double);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    ComplexGemmArguments job{gemm_of(launch, op().epilogue, backends::triangle_of(op(), launch)), op().conjugation};
    const Extent& extent = job.gemm.results.extent;
    if (!is_thin(launch)) return queue.start(0, extent.tiles(SmallF64Tile::kRows, SmallF64Tile::kColumns), job);
    if (extent.m < extent.n) swap_operands(job);
    launch_thin(job, static_cast<double*>(launch.scratch), queue);
  }

 private:
  static bool is_thin(const Launch& launch) {
    return std::min(launch.sizes.m, launch.sizes.n) <= ThinComplexArguments::kMostVectors;
  }

  static void swap_operands(ComplexGemmArguments& job) {
    Results& results = job.gemm.results;
    std::swap(job.gemm.a, job.gemm.b);
    std::swap(job.conjugation.a, job.conjugation.b);
    std::swap(results.extent.m, results.extent.n);
    results.out = transposed(results.out);
    results.c = transposed(results.c);
    results.triangle = results.triangle.transposed();
  }

  static void launch_thin(const ComplexGemmArguments& product, double* partials, Queue& queue) {
    const GemmArguments& gemm = product.gemm;
    const Extent& extent = gemm.results.extent;
    const bool is_along_k = !gemm.a.rows_are_closer() && gemm.size_k >= kWarpThreads;
    ThinComplexArguments job{gemm, product.conjugation, is_along_k ? 1 : kWarpThreads, 1, 0, partials};
    const int64_t lanes = kWarpThreads / job.warp_rows;
    const int64_t wanted = std::min(gemm.size_k / (lanes * kLaneTerms), kWantedWarps / job.warps_in_run());
    job.run_k = round_up(std::max<int64_t>(divide_up(gemm.size_k, std::max<int64_t>(wanted, 1)), 1), lanes);
    job.runs = static_cast<int32_t>(std::max<int64_t>(divide_up(gemm.size_k, job.run_k), 1));
    queue.start(1, divide_up(job.warps_in_run() * job.runs, kBlockWarps), job);
    if (job.runs > 1) queue.start(2, divide_up(extent.batch * extent.m * extent.n, kBlockWarps), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_complex_gemm(const Target& target, const plugin::Op& op) {
  return std::make_unique<ComplexGemm>(target, op);
}

}  // namespace kernelc::cuda
