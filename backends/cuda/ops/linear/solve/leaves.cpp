// Launches the leaves of the dense solves. Each is one kernel.
#include "backends/common/ops/linear/solve/leaves.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/linear/solve/leaf_arguments.hpp"

namespace kernelc::cuda {
namespace {

TranslationUnit leaf_unit(std::string_view file, std::string_view function, kc_element element, int shared_bytes) {
  const std::string type = fmt::format("Leaf{}F{}", is_complex_element(element) ? "Complex" : "",
                                       element_info(part_element(element)).bits);
  return {fmt::format("{}_{}", function, type),
          fmt::format("linear/solve/{}.cuh", file),
          {Kernel(function, type, kBlockThreads, shared_bytes)}};
}

LeafOperand leaf_operand(const kc_operand& x) {
  return {x.data, x.strides[0], x.rank > 1 ? x.strides[1] : 0, x.rank > 2 ? x.strides[2] : 0};
}

template <class Launch>
LeafStatus status_of(const Launch& launch) {
  return {leaf_operand(launch.status), launch.first, counter_of(launch, KC_COUNTER_BAD_INDEX)};
}

// Kernels count rows in 32 bits, and step past the last.
void require_few_rows(std::string_view op, int64_t rows) {
  backends::require(rows <= int64_t{1} << 30, op, "on a GPU, a matrix can have at most 2^30 rows");
}

class LuPanel : public OperationOf<backends::LuPanelOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const kc_element element = op().types.a.element;
    return leaf_unit("lu_panel", "lu_panel", element, StripShape::shared_bytes(element_bytes(element)));
  }

  void check_limits(const Launch& launch) const override { require_few_rows(op().kName, launch.sizes.m); }

  // There are never fewer blocks for a larger launch, and a team needs the most for each block if it has two.
  size_t scratch_size(const Launch& launch) const override {
    if (teams_for(launch).blocks == 1) return 0;
    const TeamArguments pair{.message_words = StripShape::message_words(2)};
    return blocks_for(launch) * pair.team_words() / 2 * sizeof(uint64_t);
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const LuPanelArguments job{extent_of(launch.a), leaf_operand(launch.a), leaf_operand(launch.pivots),
                               status_of(launch), teams_for(launch)};
    if (job.teams.blocks == 1 || job.extent.batch == 0) return queue.start(0, job.extent.batch, job);
    const int64_t blocks = blocks_for(launch);
    queue.zero(launch.scratch, blocks / job.teams.blocks * job.teams.team_words() * sizeof(uint64_t));
    queue.start_cooperative(0, blocks, job);
  }

 private:
  // More than any GPU holds at once.
  static constexpr int64_t kMostBlocks = 1024;

  static TeamArguments teams_for(const Launch& launch) {
    const int64_t blocks = std::clamp<int64_t>(divide_up(launch.sizes.m, kBlockThreads), 1, kMostBlocks);
    return {static_cast<int>(blocks), StripShape::message_words(blocks), static_cast<uint64_t*>(launch.scratch)};
  }

  static int64_t blocks_for(const Launch& launch) {
    return std::min(std::min(launch.sizes.batch, kMostBlocks) * teams_for(launch).blocks, kMostBlocks);
  }
};

class CholeskyBlock : public OperationOf<backends::CholeskyBlockOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const kc_element element = op().types.a.element;
    return leaf_unit("cholesky_block", "cholesky_block", element, StripShape::shared_bytes(element_bytes(element)));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    queue.start(
        0, launch.sizes.batch,
        CholeskyBlockArguments{extent_of(launch.a), leaf_operand(launch.a), status_of(launch), op().zero_upper});
  }
};

class TriangularBlock : public OperationOf<backends::TriangularBlockOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    const kc_element element = op().types.a.element;
    return leaf_unit("triangular_block", op().solve ? "solve_triangular_block" : "multiply_triangular_block",
                     element, SubstitutionShape::shared_bytes(element_bytes(element)));
  }

  void check_limits(const Launch& launch) const override { require_few_rows(op().kName, launch.sizes.n); }

  void launch(const Launch& launch, Queue& queue) const override {
    const auto [batch, n, columns] = launch.sizes;
    if (batch == 0 || n == 0 || columns == 0) return;
    TriangularBlockArguments job{extent_of(launch.x), leaf_operand(launch.a), leaf_operand(launch.x), op().conj,
                                 op().unit_diagonal};
    if (!op().lower) {
      reverse(job.a.data, job.a.row_stride, n);
      reverse(job.a.data, job.a.column_stride, n);
      reverse(job.x.data, job.x.row_stride, n);
    }
    queue.start(0, batch * divide_up(columns, SubstitutionShape::kColumns), job);
  }

 private:
  void reverse(void*& data, int64_t& stride, int64_t size) const {
    // A launch that only selects kernels may have no addresses.
    if (data != nullptr)
      data = static_cast<char*>(data) + (size - 1) * stride * element_bytes(op().types.a.element);
    stride = -stride;
  }
};

class SwapRows : public OperationOf<backends::SwapRowsOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override { return leaf_unit("swap_rows", "swap_rows", op().types.x.element, 0); }

  void launch(const Launch& launch, Queue& queue) const override {
    if (launch.sizes.swaps == 0) return;
    const SwapRowsArguments job{extent_of(launch.x),
                                leaf_operand(launch.x),
                                leaf_operand(launch.pivots),
                                static_cast<int>(launch.first),
                                static_cast<int>(launch.sizes.swaps),
                                op().backward,
                                counter_of(launch, KC_COUNTER_BAD_INDEX)};
    queue.start(0, divide_up(job.extent.batch * job.shares(), kBlockThreads / kWarpThreads), job);
  }
};

}  // namespace

std::unique_ptr<Operation> make_lu_panel(const Target& target, const plugin::Op& op) {
  return std::make_unique<LuPanel>(target, op);
}

std::unique_ptr<Operation> make_cholesky_block(const Target& target, const plugin::Op& op) {
  return std::make_unique<CholeskyBlock>(target, op);
}

std::unique_ptr<Operation> make_triangular_block(const Target& target, const plugin::Op& op) {
  return std::make_unique<TriangularBlock>(target, op);
}

std::unique_ptr<Operation> make_swap_rows(const Target& target, const plugin::Op& op) {
  return std::make_unique<SwapRows>(target, op);
}

}  // namespace kernelc::cuda
