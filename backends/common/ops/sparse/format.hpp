// The op `sparse.format`.
#pragma once

#include <algorithm>
#include "backends/common/checks.hpp"
#include "plan/ops/sparse/format.gen.hpp"

namespace kernelc::backends {

struct SparseFormatOp : ops::SparseFormat {
  using SparseFormat::SparseFormat;

  static void check_shapes(const Launch& launch) {
    require(std::ranges::max(shape_of(launch.pattern)) < INT32_MAX, kName,
            "a sparse matrix must have fewer than 2^31 - 1 rows, columns and entries");
  }
};

}  // namespace kernelc::backends
