// The op `matmul_siblings`, which a backend takes apart into ops and launches of `matmul`.
#pragma once

#include <functional>

#include "backends/common/checks.hpp"
#include "plan/ops/linear/matmul_siblings.gen.hpp"

namespace kernelc::backends {

struct MatmulSiblingsOp : ops::MatmulSiblings {
  static constexpr size_t kMostProducts = 3;

  explicit MatmulSiblingsOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  size_t count() const { return input_counts.size(); }
  // Calls `read` with each product's `matmul`, which lasts only for the call. `op` is the one that this was made
  // from.
  void for_each_product(const plugin::Op& op, const std::function<void(const plugin::Op&)>& read) const;
  // That product's part of the launch.
  kc_launch launch_of(size_t product, const Launch& launch) const;
};

}  // namespace kernelc::backends
