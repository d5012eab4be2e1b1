// The op `grouped_matmul`. A task is a block of one group's results, so all groups share the threads.
#include "backends/common/ops/experts/linear/grouped_matmul.hpp"
#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/fusion/epilogue.hpp"
#include "backends/cpu/ops/linear/matmul_operand.hpp"

namespace kernelc::cpu {
namespace {

using backends::GroupedMatmulOp;
using Form = NarrowProduct::Form;

// Each group has an entry, and then the rows that are in none. A last entry ends them all.
struct Start {
  int64_t row;
  int64_t task;
};

using GroupedSizes = GroupedMatmulOp::Launch::Sizes;

// Those of b, or of the gate.
struct Weights {
  const kc_operand& matrices;
  const kc_operand* scales;
  const kc_operand* tensor_scales;
  const kc_operand* bias;
};

class GroupedMatmul : public OperationOf<GroupedMatmulOp> {
 public:
  GroupedMatmul(const Machine& machine, const plugin::Op& op)
      : OperationOf(machine, op),
        products_(product_kernels(machine)),
        epilogue_(machine, op_.epilogue, op_.scaled_output) {}

  size_t scratch_size(const Launch& launch) const override {
    const GroupedSizes& sizes = launch.sizes;
    return team_for(sizes).scratch_bytes() + (sizes.groups + 2) * sizeof(Start);
  }

  void run(const Launch& launch) const override {
    const GroupedSizes& sizes = launch.sizes;
    const Team team = team_for(sizes);
    const std::span starts(reinterpret_cast<Start*>(static_cast<char*>(launch.scratch) + team.scratch_bytes()),
                           sizes.groups + 2);
    read_offsets(launch, sizes, starts);
    if (sizes.m == 0 || sizes.n == 0) return;
    const auto grid_of = [&](int64_t group) {
      return cut(launch, sizes, starts[group + 1].row - starts[group].row, team.size());
    };
    for (int64_t group = 0; group <= sizes.groups; ++group)
      starts[group + 1].task = starts[group].task + grid_of(group).count();
    const ExprArguments arguments = epilogue_.expr().bind(launch);
    team.run(launch, starts.back().task, [&](int64_t task, char* memory) {
      const int64_t group = std::ranges::upper_bound(starts, task, {}, &Start::task) - starts.begin() - 1;
      const Grid grid = grid_of(group);
      const Grid::Place place = grid[task - starts[group].task];
      const int64_t rows = starts[group + 1].row - starts[group].row;
      const Block block{group,
                        starts[group].row + place.row,
                        place.column,
                        lesser(grid.height(), rows - place.row),
                        lesser(grid.width(), sizes.n - place.column),
                        form_for(rows)};
      Scratch scratch = scratch_in(memory, sizes);
      Epilogue::Writer writer(epilogue_, launch.data, launch.scales, arguments, scratch.expr);
      compute(launch, block, scratch, writer);
    });
  }

 private:
  struct Scratch {
    float* expr;
    float* bias;
    float* sums;
    float* gate;
    NarrowProduct product;
    int64_t bytes;
  };

  struct Block {
    int64_t group;
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
    Form form;
  };

  static Form form_for(int64_t rows) { return rows <= kThinRows ? Form::kFewRows : Form::kWide; }

  // With room for a wide product even if n is small, since few columns get no form of their own here.
  NarrowProduct::Room room_for(const GroupedSizes& sizes) const {
    return {machine_, sizes.m, greater(sizes.n, kThinRows + 1), sizes.k};
  }

  Scratch scratch_in(char* memory, const GroupedSizes& sizes) const {
    const NarrowProduct::Room room = room_for(sizes);
    FloatArena arena(memory);
    return {arena.take(epilogue_.scratch_floats()),
            arena.take(spaced(lesser(sizes.n, room.sum_floats))),
            arena.take(room.sum_floats),
            arena.take(op_.gated ? room.sum_floats : 0),
            {products_, room, arena},
            arena.bytes_taken()};
  }

  Team team_for(const GroupedSizes& sizes) const {
    const double rows = static_cast<double>(sizes.m + 8 * lesser(sizes.groups, sizes.m));
    const double cycles =
        rows * static_cast<double>(sizes.n) * static_cast<double>(sizes.k + 8) / (2 * kernels_.lanes);
    return {machine_, cycles, scratch_in(nullptr, sizes).bytes, kProductBudget};
  }

  // A bad offset is moved to the nearest good one.
  void read_offsets(const Launch& launch, const GroupedSizes& sizes, std::span<Start> starts) const {
    const kc_operand& offsets = launch.offsets;
    for (int64_t i = 0; i <= sizes.groups; ++i) {
      const int64_t offset = static_cast<const int32_t*>(offsets.data)[i * offsets.strides[0]];
      starts[i] = {i == 0 ? 0 : std::clamp(offset, starts[i - 1].row, sizes.m)};
      if (starts[i].row != offset) note_fault(launch, KC_COUNTER_BAD_OFFSET, i);
    }
    starts.back() = {sizes.m};
  }

  // A group gets tasks by its share of the rows, so that a thread's last one is short.
  Grid cut(const Launch& launch, const GroupedSizes& sizes, int64_t rows, int64_t threads) const {
    constexpr int64_t kTasksEach = 4;
    Shape shape(launch.a);
    shape.columns = sizes.n;
    shape.rows = rows;
    if (rows == 0) return {shape, 1, 1};
    const NarrowProduct::Room room = room_for(sizes);
    int64_t height = kThinRows;
    int64_t most_width = NarrowProduct::streamed_rows(Plane(launch.b, 0));
    if (form_for(rows) == Form::kWide) {
      height = even_block(rows, divide_up(rows, room.a_rows), kRowUnit);
      most_width = room.b_rows;
    } else if (op_.gated) {
      most_width = lesser(most_width, NarrowProduct::streamed_rows(Plane(*launch.gate, 0)));
    }
    const int64_t wanted = threads == 1 ? 1 : divide_up(kTasksEach * threads * lesser(height, rows), sizes.m);
    const int64_t across = greater(wanted, divide_up(sizes.n, most_width));
    return {shape, height, even_block(sizes.n, across, epilogue_.column_unit())};
  }

  void compute(const Launch& launch, const Block& block, Scratch& scratch, Epilogue::Writer& writer) const {
    const auto write = [&](const Sums& sums) {
      writer.write_rows({0, block.row + sums.row, block.column + sums.column}, sums.rows, sums.columns, sums.values,
                        op_.gated ? scratch.gate + (sums.values.data - scratch.sums) : nullptr);
    };
    if (op_.gated)
      multiply(launch, block, {*launch.gate, launch.gate_scales, launch.gate_tensor_scales, launch.gate_bias},
               scratch, scratch.gate, [](const Sums&) {});
    multiply(launch, block, {launch.b, launch.b_scales, launch.b_tensor_scales, launch.bias}, scratch, scratch.sums,
             write);
  }

  template <class Finish>
  void multiply(const Launch& launch, const Block& block, const Weights& weights, Scratch& scratch, float* memory,
                const Finish& finish) const {
    if (block.group == launch.sizes.groups) {
      const Sums zeros = NarrowProduct::all_of(block.form, block.rows, block.columns, memory);
      clear_rows(zeros.values, 0, block.rows, block.columns);
      return finish(zeros);
    }
    if (op_.has_bias) widen_row(products_, *weights.bias, block.group, block.column, block.columns, scratch.bias);
    scratch.product.run(
        block.form, operand_of(op_.a, launch.a, launch.a_scales, 0).row_block(block.row, block.rows),
        weights_of(op_.b, weights.matrices, weights.scales, weights.tensor_scales, block.group, launch.sizes.k)
            .row_block(block.column, block.columns),
        memory, [&](const Sums& sums) {
          if (op_.has_bias) add_bias(scratch.bias + sums.column, sums);
          finish(sums);
        });
  }

  static void add_bias(const float* bias, const Sums& sums) {
    for (int64_t i = 0; i < sums.rows; ++i) {
      float* row = sums.values[i];
#pragma omp simd
      for (int64_t j = 0; j < sums.columns; ++j) row[j] += bias[j];
    }
  }

  const ProductKernels& products_;
  const Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Operation> make_grouped_matmul(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<GroupedMatmul>(machine, op);
}

}  // namespace kernelc::cpu
