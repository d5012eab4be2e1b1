// The op `cholesky_block`. A task is a matrix, which it factors from the left, a strip of columns at a time.
#include "backends/cpu/ops/linear/solve/leaves.hpp"

namespace kernelc::cpu {
namespace {

class CholeskyBlock : public OperationOf<backends::CholeskyBlockOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    team_for(launch).run(launch, launch.sizes.batch, [&](int64_t matrix, char* scratch) {
      const int64_t failed = launch.sizes.n == 0 ? 0 : factor(leaf_matrix(launch.a, matrix), scratch);
      report_status(launch, matrix, failed);
    });
  }

 private:
  Team team_for(const Launch& launch) const {
    const auto [batch, n] = launch.sizes;
    const auto entries = static_cast<double>(batch * n * n);
    return {machine_, packing_.cycles(entries * static_cast<double>(n) / 6, entries),
            packing_.panel_bytes(n, n) + packing_.factor_bytes(kLeafStrip, n)};
  }

  int64_t factor(const LeafMatrix& given, char* scratch) const {
    const TypedLeafKernels& kernels = packing_.kernels;
    const int64_t n = given.rows;
    // The kernels' vectors reach above the diagonal.
    std::memset(scratch, 0, packing_.panel_bytes(n, n));
    const LeafMatrix a = packing_.panel(scratch, n, n);
    char* const factors = scratch + packing_.panel_bytes(n, n);
    kernels.copy_lower(given, a);
    int64_t failed = 0;
    for (int64_t j = 0; j < n; j += kLeafStrip) {
      kernels.pack_factors(a.block(j, 0, kLeafStrip, j), {.negated = true, .conj = true}, factors);
      kernels.add_products(a.block(j, j, n, kLeafStrip), a.block(j, 0, n, j), factors);
      const int64_t found = kernels.factor_cholesky(a, j, lesser(j + kLeafStrip, n));
      if (failed == 0) failed = found;
    }
    // The products leave partial sums above the diagonal.
    for (int64_t j = 0; op_.zero_upper && j < n; ++j) {
      for (int64_t part = 0; part < kernels.parts; ++part)
        std::memset(a.at(0, j) + part * a.part_stride, 0, j * kernels.part_bytes);
    }
    (op_.zero_upper ? kernels.copy : kernels.copy_lower)(a, given);
    return failed;
  }

  const LeafPacking packing_{machine_, op_.types.a.element};
};

}  // namespace

std::unique_ptr<Operation> make_cholesky_block(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<CholeskyBlock>(machine, op);
}

}  // namespace kernelc::cpu
