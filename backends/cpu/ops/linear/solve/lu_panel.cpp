// The op `lu_panel`. It packs the panel, and halves its columns until they are a strip. Threads take matrices of
// their own, or else share the rows of each copy and product.
#include "backends/cpu/ops/core/row_team.hpp"
#include "backends/cpu/ops/linear/solve/leaves.hpp"

namespace kernelc::cpu {
namespace {

// The factorisation of one panel that is not empty.
class Panel {
 public:
  static int64_t scratch_bytes(const LeafPacking& packing, int64_t m, int64_t n) {
    const int64_t pivots = lesser(m, n);
    return packing.panel_bytes(m, n) + packing.factor_bytes(pivots, pivots) + packing.tile_bytes(pivots);
  }

  Panel(const LeafPacking& packing, const backends::LuPanelOp::Launch& launch, int64_t matrix,
        const RowThreads& threads, char* scratch)
      : packing_(packing),
        launch_(launch),
        matrix_(matrix),
        threads_(threads),
        pivots_(launch.pivots.shape[1]),
        a_(packing.panel(scratch, launch.sizes.m, launch.sizes.n)),
        factors_(scratch + packing.panel_bytes(a_.rows, a_.columns)),
        tile_(factors_ + packing.factor_bytes(pivots_, pivots_)) {}

  // Gives the first pivot that fails, counted from 1, or else 0.
  int64_t factor() {
    const LeafMatrix given = leaf_matrix(launch_.a, matrix_);
    copy(given, a_);
    factor_columns(0, pivots_);
    if (pivots_ < a_.columns) solve_right(0, pivots_, a_.columns);
    copy(a_, given);
    return failed_;
  }

 private:
  // Calls work(first row, rows) for shares of the rows from `first` on.
  template <class Work>
  void share_rows(int64_t first, double cycles_of_a_row, const Work& work) const {
    constexpr double kLeastCycles = 20e3;
    const int64_t rows = a_.rows - first;
    const auto worthwhile = static_cast<int64_t>(static_cast<double>(rows) * cycles_of_a_row / kLeastCycles);
    const int64_t height =
        even_block(rows, std::clamp<int64_t>(worthwhile, 1, threads_.size()), packing_.kernels.tile_rows);
    threads_.run(divide_up(rows, height), [&](int64_t task) { work(first + task * height, height); });
  }

  void copy(const LeafMatrix& from, const LeafMatrix& to) const {
    share_rows(0, packing_.cycles(0, static_cast<double>(a_.columns)), [&](int64_t row, int64_t rows) {
      packing_.kernels.copy(from.row_block(row, rows), to.row_block(row, rows));
    });
  }

  void factor_columns(int64_t begin, int64_t end) {
    if (end - begin <= kLeafStrip) return factor_strip(begin, end);
    const int64_t middle = begin + round_up((end - begin) / 2, kLeafStrip);
    const int64_t terms = middle - begin;
    const int64_t width = end - middle;
    factor_columns(begin, middle);
    solve_right(begin, middle, end);
    packing_.kernels.pack_factors(a_.block(begin, middle, terms, width).transposed(), {.negated = true}, factors_);
    share_rows(middle, packing_.cycles(static_cast<double>(terms * width), 0), [&](int64_t row, int64_t rows) {
      packing_.kernels.add_products(a_.block(row, middle, rows, width), a_.block(row, begin, rows, terms),
                                    factors_);
    });
    factor_columns(middle, end);
  }

  void factor_strip(int64_t begin, int64_t end) {
    int64_t rows[kLeafStrip];
    const int64_t found = packing_.kernels.factor_lu(a_, begin, end, rows);
    if (failed_ == 0) failed_ = found;
    for (int64_t j = begin; j < end; ++j)
      pivot_of(launch_.pivots, matrix_, j) = static_cast<int32_t>(launch_.first + rows[j - begin]);
  }

  // Finds the rows of U from `begin` to `middle`, in the columns from `middle` to `end`.
  void solve_right(int64_t begin, int64_t middle, int64_t end) const {
    const int64_t size = middle - begin;
    packing_.kernels.pack_factors(a_.block(begin, begin, size, size),
                                  {.negated = true, .is_triangle = true, .unit_diagonal = true}, factors_);
    packing_.apply_triangle(/*solves=*/true, factors_, /*lower=*/true, /*unit_diagonal=*/true,
                            a_.block(begin, middle, size, end - middle), tile_);
  }

  const LeafPacking& packing_;
  const backends::LuPanelOp::Launch& launch_;
  const int64_t matrix_;
  const RowThreads& threads_;
  const int64_t pivots_;
  const LeafMatrix a_;
  char* const factors_;
  char* const tile_;
  int64_t failed_ = 0;
};

class LuPanel : public OperationOf<backends::LuPanelOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override { return team_for(launch).scratch_bytes(); }

  void run(const Launch& launch) const override {
    const int64_t most_threads = divide_up(launch.sizes.m, kLeastRowsOfAThread);
    team_for(launch).run(
        launch, launch.sizes.batch, most_threads, [&](int64_t matrix, const RowThreads& threads, char* scratch) {
          const bool is_empty = launch.pivots.shape[1] == 0;
          const int64_t failed = is_empty ? 0 : Panel(packing_, launch, matrix, threads, scratch).factor();
          report_status(launch, matrix, failed);
        });
  }

 private:
  static constexpr int64_t kLeastRowsOfAThread = 256;

  RowTeam team_for(const Launch& launch) const {
    const auto [batch, m, n] = launch.sizes;
    const auto entries = static_cast<double>(batch * m * n);
    return {machine_, packing_.cycles(entries * static_cast<double>(lesser(m, n)) / 2, 2 * entries),
            Panel::scratch_bytes(packing_, m, n)};
  }

  const LeafPacking packing_{machine_, op_.types.a.element};
};

}  // namespace

std::unique_ptr<Operation> make_lu_panel(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<LuPanel>(machine, op);
}

}  // namespace kernelc::cpu
