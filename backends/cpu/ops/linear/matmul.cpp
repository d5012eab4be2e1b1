// The op `matmul`. A task is a block of the result, and where those are few, a share of its terms.
#include "backends/common/ops/linear/matmul.hpp"

#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/fusion/epilogue.hpp"
#include "backends/cpu/mainloop/narrow_product.hpp"
#include "backends/cpu/ops/linear/matmul_operand.hpp"

namespace kernelc::cpu {
namespace {

using backends::MatmulOp;
using Form = NarrowProduct::Form;

constexpr int64_t kLeastSplitK = 1024;
// A wide product's terms are split only if its result has a few blocks of this size.
constexpr int64_t kSplitRows = 8 * kRowUnit;
constexpr int64_t kSplitColumns = numerics::kScaleBlock;
constexpr int64_t kMostSplitBlocks = 8;

struct Sizes {
  explicit Sizes(const MatmulOp::Launch& launch) : result(launch.a), size_k(launch.sizes.k) {
    result.columns = launch.sizes.n;
    form = NarrowProduct::form_for(result.rows, result.columns);
  }

  // The sums of one task whose terms are split.
  int64_t share_floats() const {
    if (size_k < 2 * kLeastSplitK) return 0;
    return greater(
        NarrowProduct::thin_sum_floats(result.rows, result.columns),
        round_up(lesser(result.rows, kSplitRows), kRowUnit) * spaced(lesser(result.columns, kSplitColumns)));
  }

  Shape result;
  int64_t size_k;
  Form form;
};

struct TileConfig {
  Grid grid;
  int64_t splits;
};

// One block of the result.
struct MatmulBlock {
  Grid::Place place;
  GemmOperand a;
  GemmOperand b;
};

class Matmul : public OperationOf<MatmulOp> {
 public:
  Matmul(const Machine& machine, const plugin::Op& op)
      : OperationOf(machine, op),
        products_(product_kernels(machine)),
        epilogue_(machine, op_.epilogue, op_.scaled_output) {}

  size_t scratch_size(const Launch& launch) const override {
    const Sizes sizes(launch);
    return team_for(sizes).scratch_bytes() + kSplitTasks * sizes.share_floats() * sizeof(float);
  }

  void run(const Launch& launch) const override {
    const Sizes sizes(launch);
    if (sizes.result.entries() == 0) return;
    const Team team = team_for(sizes);
    const TileConfig cut =
        sizes.form == Form::kWide ? cut_wide(sizes, team.size()) : cut_thin(launch, sizes, team.size());
    if (cut.splits > 1) return run_split(launch, sizes, team, cut);
    const ExprArguments arguments = epilogue_.expr().bind(launch);
    team.run(launch, cut.grid.count(), [&](int64_t task, char* memory) {
      Scratch scratch = scratch_in(memory, sizes);
      Epilogue::Writer writer(epilogue_, launch.data, launch.scales, arguments, scratch.expr);
      const MatmulBlock block = block_at(launch, cut.grid, task);
      scratch.product.run(sizes.form, block.a, block.b, scratch.sums,
                          [&](const Sums& sums) { writer.write(block.place, sums); });
    });
  }

 private:
  struct Scratch {
    float* expr;
    float* sums;
    NarrowProduct product;
    int64_t bytes;
  };

  NarrowProduct::Room room_for(const Sizes& sizes) const {
    return {machine_, sizes.result.rows, sizes.result.columns, sizes.size_k};
  }

  Scratch scratch_in(char* memory, const Sizes& sizes) const {
    const NarrowProduct::Room room = room_for(sizes);
    FloatArena arena(memory);
    return {arena.take(epilogue_.scratch_floats()),
            arena.take(room.sum_floats),
            {products_, room, arena},
            arena.bytes_taken()};
  }

  Team team_for(const Sizes& sizes) const {
    const Shape& shape = sizes.result;
    const auto entries = static_cast<double>(shape.entries());
    const double per_term =
        (entries + 4 * static_cast<double>(shape.batches * (shape.rows + shape.columns))) / (2 * kernels_.lanes);
    return {machine_, per_term * static_cast<double>(sizes.size_k + 8) + entries * epilogue_.expr().cycles(),
            scratch_in(nullptr, sizes).bytes, kProductBudget};
  }

  // Whether and where the terms are split never depends on the threads.
  TileConfig cut_wide(const Sizes& sizes, int64_t threads) const {
    const Grid small(sizes.result, kSplitRows, kSplitColumns);
    const int64_t splits = count_splits(small.count(), sizes.size_k, kLeastSplitK);
    if (splits > 1 && small.count() <= kMostSplitBlocks) return {small, splits};
    const NarrowProduct::Room room = room_for(sizes);
    return {soonest_grid(sizes.result, threads, {room.a_rows, kRowUnit}, {room.b_rows, epilogue_.column_unit()},
                         2 * int64_t{kernels_.lanes}),
            1};
  }

  TileConfig cut_thin(const Launch& launch, const Sizes& sizes, int64_t threads) const {
    const bool streams_b = sizes.form == Form::kFewRows;
    const auto grid_of = [&](int64_t rows) {
      return Grid(sizes.result, streams_b ? kThinRows : rows, streams_b ? rows : kThinRows);
    };
    const kc_operand& streamed = streams_b ? launch.b : launch.a;
    const int64_t most = NarrowProduct::streamed_rows(Plane(streamed, 0));
    const int64_t splits = count_splits(grid_of(most).count(), sizes.size_k, kLeastSplitK);
    const int64_t parts = divide_up(threads, sizes.result.batches * splits);
    const int64_t rows = lesser(most, even_block(streamed.shape[1], parts, epilogue_.column_unit()));
    return {grid_of(splits > 1 ? most : rows), splits};
  }

  MatmulBlock block_at(const Launch& launch, const Grid& grid, int64_t number) const {
    const Grid::Place place = grid[number];
    return {place, operand_of(op_.a, launch.a, launch.a_scales, place.batch).row_block(place.row, grid.height()),
            weights_of(op_.b, launch.b, launch.b_scales, launch.b_tensor_scales, place.batch, launch.sizes.k)
                .row_block(place.column, grid.width())};
  }

  void run_split(const Launch& launch, const Sizes& sizes, const Team& team, const TileConfig& cut) const {
    auto* shares = reinterpret_cast<float*>(static_cast<char*>(launch.scratch) + team.scratch_bytes());
    const int64_t share_floats = sizes.share_floats();
    const int64_t each = even_block(sizes.size_k, cut.splits, kTileK);
    const int64_t splits = divide_up(sizes.size_k, each);
    team.run(launch, cut.grid.count() * splits, [&](int64_t task, char* memory) {
      const MatmulBlock block = block_at(launch, cut.grid, task / splits);
      const int64_t first = task % splits * each;
      scratch_in(memory, sizes)
          .product.run(sizes.form, block.a.term_block(first, each), block.b.term_block(first, each),
                       shares + task * share_floats, [](const Sums&) {});
    });
    const ExprArguments arguments = epilogue_.expr().bind(launch);
    team.run(launch, cut.grid.count(), [&](int64_t task, char* memory) {
      const MatmulBlock block = block_at(launch, cut.grid, task);
      const auto whole =
          NarrowProduct::all_of(sizes.form, block.a.rows, block.b.rows, shares + task * splits * share_floats);
      for (int64_t split = 1; split < splits; ++split) whole.add(whole.values.data + split * share_floats);
      Epilogue::Writer(epilogue_, launch.data, launch.scales, arguments, scratch_in(memory, sizes).expr)
          .write(block.place, whole);
    });
  }

  const ProductKernels& products_;
  const Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Operation> make_matmul(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Matmul>(machine, op);
}

}  // namespace kernelc::cpu
