// grouped_matmul: for each set of panels, lists the tiles on the device and starts a persistent product. The host
// knows only the most tiles that there can be.
#include <algorithm>
#include <optional>

#include "backends/common/ops/experts/linear/grouped_matmul.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/experts/linear/arguments.hpp"
#include "backends/cuda/ops/linear/matmul_operand.hpp"

namespace kernelc::cuda {
namespace {

using backends::GroupedMatmulOp;
using Tiled = MatmulKernels::Tiled;

// With these, all of its scratch leaves room in the smallest workspace.
constexpr int64_t kPanelBytes = 8 << 20;
// For a gate that has a pass of its own: a tile of 128 by 256 for each of 160 multiprocessors.
constexpr int64_t kMostGateBytes = 20 << 20;

// Groups are ragged, so every other one ends in a pair whose second block has no rows. With fewer rows in a group
// on average, that costs more than pairs save.
constexpr int64_t kLeastPairedRows = 1024;

// The groups, all their rows, and the columns.
Extent grouped_extent_of(const GroupedMatmulOp::Launch& launch) {
  return {launch.sizes.groups, launch.sizes.m, launch.sizes.n};
}

// Each group that has rows may end in a tile that it doesn't fill, and so may the rows in no group.
int64_t most_row_tiles(const Extent& extent, const Tiled& tile) {
  return std::min(extent.m, extent.m / tile.rows + extent.batch + 1) * tile.kernel.cluster_blocks;
}

int64_t most_passes(const MatmulKernels& kernels, const Extent& extent, const Tiled& tile) {
  return most_row_tiles(extent, tile) * divide_up(extent.n, kernels.result_columns(tile));
}

int64_t tile_bytes(const Tiled& tile) {
  return int64_t{tile.rows} / tile.kernel.cluster_blocks * tile.columns * int64_t{sizeof(float)};
}

// The operands of a launch, and how they share its scratch with the list and the gate's sums.
struct Operands {
  // A group may start at any row of a, so no copy along its rows would be aligned.
  Operands(const MatmulKernels& kernels, const GroupedMatmulOp::Launch& launch)
      : a(launch.a, launch.a_scales, kernels, {kPanelBytes, false}),
        b(launch.b, launch.b_scales, kernels, {kPanelBytes, true}) {
    for (const Tiled& tile : kernels.tiles) {
      const int64_t entries = 1 + most_row_tiles(grouped_extent_of(launch), tile);
      list_bytes = std::max(list_bytes, round_up(entries * int64_t{sizeof(RowTile)}, kScratchAlignment));
      if (launch.gate == nullptr || kernels.has_gate_in_tile) continue;
      const int64_t blocks =
          std::min(most_passes(kernels, grouped_extent_of(launch), tile), kMostGateBytes / tile_bytes(tile));
      gate_bytes = std::max(gate_bytes, blocks * tile_bytes(tile));
    }
    if (launch.gate == nullptr) return;
    gate.emplace(*launch.gate, launch.gate_scales, kernels, MatmulOperand::Limits{kPanelBytes, b.is_transposed()});
    if (!gate->is_transposed()) b = {launch.b, launch.b_scales, kernels, {kPanelBytes, false}};
  }

  int64_t bytes() const { return list_bytes + gate_bytes + a.room() + b.room() + (gate ? gate->room() : 0); }

  void share(uint8_t* scratch, GroupedArguments& job) {
    job.list = {reinterpret_cast<uint32_t*>(scratch), reinterpret_cast<RowTile*>(scratch) + 1};
    job.gate_sums = reinterpret_cast<float*>(scratch += list_bytes);
    a.set_room(scratch += gate_bytes);
    b.set_room(scratch += a.room());
    if (gate) gate->set_room(scratch + b.room());
  }

  Extent panels() const {
    const MatmulOperand& other = gate ? *gate : b;
    return {std::min(b.panel_matrices(), other.panel_matrices()), a.panel_rows(),
            std::min(b.panel_rows(), other.panel_rows())};
  }

  MatmulOperand a;
  MatmulOperand b;
  std::optional<MatmulOperand> gate;
  int64_t list_bytes = 0;
  int64_t gate_bytes = 0;
};

class GroupedMatmul : public OperationOf<GroupedMatmulOp> {
 public:
  GroupedMatmul(const Target& target, const plugin::Op& source)
      : OperationOf(target, source),
        kernels_(target, op(), "experts/linear/", "grouped",
                 {op().gated, op().has_bias ? op().types.bias.element : KC_ELEMENT_NONE, 0}),
        slots_(op().epilogue),
        list_kernel_(kernels_.all().size()) {}

  TranslationUnit unit() const override {
    std::vector<Kernel> kernels = kernels_.all();
    kernels.emplace_back("list_tiles").is_helper = true;
    return generated_unit("grouped_matmul", kernels_.file, std::move(kernels),
                          expr_source("EpilogueExpr", op().epilogue) + kernels_.traits_source);
  }

  void check_limits(const Launch& launch) const override {
    MatmulKernels::require_short_k(launch.sizes.k);
    backends::require(most_passes(kernels_, grouped_extent_of(launch), kernels_.tiles[0]) <= INT32_MAX / 2,
                      "grouped_matmul", "on a GPU, it must have fewer than 2^30 tiles");
  }

  size_t scratch_size(const Launch& launch) const override { return Operands(kernels_, launch).bytes(); }

  // As if the rows were shared out evenly.
  std::vector<plugin::Variant> variants(const Launch& launch, int multiprocessors) const override {
    const Extent whole = grouped_extent_of(launch);
    const int64_t groups = std::clamp<int64_t>(whole.m, 1, whole.batch);
    const int64_t rows = divide_up(whole.m, groups);
    std::vector<plugin::Variant> offered = kernels_.variants({groups, rows, whole.n}, 1, multiprocessors);
    if (groups > 1 && rows < kLeastPairedRows) {
      std::ranges::stable_partition(
          offered, [&](const plugin::Variant& x) { return kernels_.tiles[x.id].kernel.cluster_blocks == 1; });
    }
    return offered;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const Extent whole = grouped_extent_of(launch);
    Operands operands(kernels_, launch);
    operands.b.set_tensor_scales(launch.b_tensor_scales);
    if (operands.gate) operands.gate->set_tensor_scales(launch.gate_tensor_scales);
    GroupedArguments job = arguments_of(launch);
    operands.share(static_cast<uint8_t*>(launch.scratch), job);
    MatmulWork& work = job.product.work;
    // The offsets are checked even so.
    if (whole.m == 0 || whole.n == 0) return list_tiles(job, launch, queue);
    kernels_.bind_subtiles(job.product, {1, whole.m, whole.n}, queue, target().loop);
    const Extent most = operands.panels();
    for (work.first_row = 0; work.first_row < whole.m; work.first_row += most.m) {
      work.extent.m = std::min(most.m, whole.m - work.first_row);
      work.operands.a = operands.a.place({0, 1, work.first_row, work.extent.m}, queue);
      for (work.first_matrix = 0; work.first_matrix < whole.batch; work.first_matrix += most.batch) {
        work.extent.batch = std::min(most.batch, whole.batch - work.first_matrix);
        list_tiles(job, launch, queue);
        for (work.first_column = 0; work.first_column < whole.n; work.first_column += most.n) {
          work.extent.n = std::min(most.n, whole.n - work.first_column);
          multiply(job, operands, launch.variant, queue);
        }
      }
    }
  }

 private:
  GroupedArguments arguments_of(const Launch& launch) const {
    using backends::strided_of;
    GroupedArguments job{{.epilogue = slots_.bind(launch)}};
    job.product.work.operands.size_k = static_cast<int32_t>(launch.sizes.k);
    if (op().scaled_output) {
      job.product.data = strided_of(*launch.data);
      job.product.scales = strided_of(*launch.scales);
    }
    if (op().has_bias) {
      job.bias = strided_of(*launch.bias);
      job.gate_bias = strided_of(op().gated ? *launch.gate_bias : *launch.bias);
    }
    return job;
  }

  void list_tiles(const GroupedArguments& job, const Launch& launch, Queue& queue) const {
    const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
    const MatmulWork& work = job.product.work;
    const Tiled& tile = kernels_.tiles.at(launch.variant);
    queue.start(list_kernel_, 1,
                ListTilesArguments{data_of<const int32_t>(launch.offsets), launch.offsets.strides[0],
                                   counter_of(launch, KC_COUNTER_BAD_OFFSET), job.list,
                                   narrow(grouped_extent_of(launch).batch), narrow(grouped_extent_of(launch).m),
                                   narrow(work.first_matrix), narrow(work.first_matrix + work.extent.batch),
                                   narrow(work.first_row), narrow(work.first_row + work.extent.m),
                                   tile.rows / tile.kernel.cluster_blocks, tile.kernel.cluster_blocks});
  }

  void multiply(GroupedArguments& job, Operands& operands, int32_t variant, Queue& queue) const {
    MatmulWork& work = job.product.work;
    const Tiled& tile = kernels_.tiles.at(variant);
    const int blocks = tile.kernel.cluster_blocks;
    work.operands.tile_columns = kernels_.result_columns(tile);
    job.column_tiles = static_cast<int32_t>(divide_up(work.extent.n, work.operands.tile_columns));
    const Panel panel{work.first_matrix, work.extent.batch, work.first_column, work.extent.n};
    work.operands.b = operands.b.place(panel, queue);
    if (operands.gate) job.gate = operands.gate->place(panel, queue);
    if (kernels_.is_fed_by_tma()) {
      const MainLoop loop = target().loop;
      job.product.maps = {operands.a.tensor_map(work.operands.a, tile.rows / blocks, queue, loop),
                          operands.b.tensor_map(work.operands.b, kernels_.box_rows(tile), queue, loop)};
      if (operands.gate) job.gate_map = operands.gate->tensor_map(job.gate, kernels_.box_rows(tile), queue, loop);
    }
    int64_t items = most_passes(kernels_, work.extent, tile);
    if (operands.gate_bytes > 0) items = std::min(items, kMostGateBytes / tile_bytes(tile));
    queue.start_persistent(variant, items, job);
  }

  MatmulKernels kernels_;
  backends::ExprSlots slots_;
  size_t list_kernel_;
};

}  // namespace

std::unique_ptr<Operation> make_grouped_matmul(const Target& target, const plugin::Op& op) {
  return std::make_unique<GroupedMatmul>(target, op);
}

}  // namespace kernelc::cuda
