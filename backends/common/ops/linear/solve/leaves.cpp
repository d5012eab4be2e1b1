#include "backends/common/ops/linear/solve/leaves.hpp"

#include <algorithm>

namespace kernelc::backends {
namespace {

// Pivots and statuses are i32.
void require_places(std::string_view op, int64_t first, int64_t count) {
  require(first >= 0, op, "the place of the first pivot is negative");
  require(count <= INT32_MAX - first, op, "the matrix has 2^31 rows or more");
}

}  // namespace

void LuPanelOp::check_shapes(const Launch& launch) {
  require_shapes(launch.pivots.shape[1] == std::min(launch.sizes.m, launch.sizes.n), kName);
  require_places(kName, launch.first, launch.sizes.m);
}

void CholeskyBlockOp::check_shapes(const Launch& launch) { require_places(kName, launch.first, launch.sizes.n); }

TriangularBlockOp::TriangularBlockOp(const plugin::Op& op) : TriangularBlock(op) {
  require_types(types.a.element == types.x.element, kName);
}

void SwapRowsOp::check_shapes(const Launch& launch) {
  require_places(kName, launch.first, launch.sizes.swaps);
  require(launch.sizes.swaps == 0 || launch.first + launch.sizes.swaps <= launch.sizes.m, kName,
          "there are more pivots than rows");
}

}  // namespace kernelc::backends
