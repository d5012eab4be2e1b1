// The op `triangular_block`. A task packs the triangle, and takes a share of x's columns.
#include "backends/cpu/ops/linear/solve/leaves.hpp"

namespace kernelc::cpu {
namespace {

class TriangularBlock : public OperationOf<backends::TriangularBlockOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const auto [batch, n, columns] = launch.sizes;
    if (batch == 0 || n == 0 || columns == 0) return;
    const Team team = team_for(launch);
    const int64_t width = even_block(columns, divide_up(team.size(), batch), packing_.kernels.tile_rows);
    const int64_t shares = divide_up(columns, width);
    team.run(launch, batch * shares, [&](int64_t task, char* scratch) {
      LeafMatrix a = leaf_matrix(launch.a, task / shares);
      if (!op_.lower) a = a.mirrored().transposed().mirrored().transposed();
      packing_.kernels.pack_factors(
          a, {.negated = op_.solve, .conj = op_.conj, .is_triangle = true, .unit_diagonal = op_.unit_diagonal},
          scratch);
      packing_.apply_triangle(op_.solve, scratch, op_.lower, op_.unit_diagonal,
                              leaf_matrix(launch.x, task / shares).block(0, task % shares * width, n, width),
                              scratch + packing_.factor_bytes(n, n));
    });
  }

 private:
  Team team_for(const Launch& launch) const {
    const auto [batch, n, columns] = launch.sizes;
    const auto entries = static_cast<double>(batch * n * round_up(columns, packing_.kernels.tile_rows));
    return {machine_, packing_.cycles(entries * static_cast<double>(n) / 2, entries),
            packing_.factor_bytes(n, n) + packing_.tile_bytes(n)};
  }

  const LeafPacking packing_{machine_, op_.types.x.element};
};

}  // namespace

std::unique_ptr<Operation> make_triangular_block(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<TriangularBlock>(machine, op);
}

}  // namespace kernelc::cpu
