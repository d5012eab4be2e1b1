// The op `gemm`: native FP64, real or complex. Threads take whole blocks of the result, so they never wait for each
// other.
#include <cmath>

#include "backends/common/ops/linear/gemm.hpp"
#include "backends/common/triangle.hpp"
#include "backends/cpu/core/blocking.hpp"
#include "backends/cpu/core/step.hpp"
#include "backends/cpu/mainloop/destination.hpp"
#include "backends/cpu/ops/linear/complex_product.hpp"
#include "backends/cpu/ops/linear/thin_complex_product.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kMostBlockRows = 1024;
constexpr int64_t kMostBlockColumns = 4096;
// The blocks of a triangle differ in work, so each thread needs several.
constexpr int64_t kTriangleBlocksEach = 4;

// What fits in one thread's scratch.
struct GemmRoom {
  int64_t run_k;
  int64_t a_rows;
  int64_t b_rows;
  int64_t partial_side;  // of a square of sums, for when the result can't hold them

  int64_t doubles() const { return (a_rows + b_rows) * run_k + partial_side * partial_side; }
};

class Gemm : public OperationOf<backends::GemmOp> {
 public:
  using OperationOf::OperationOf;

  std::string_view kernel_suffix() const override { return op_.is_complex ? "_complex_f64" : "_f64"; }

  size_t scratch_size(const Launch& launch) const override {
    return greater<size_t>(team_for(launch).scratch_bytes(),
                           op_.is_complex ? ThinComplexProduct(machine_, op_, launch).scratch_bytes() : 0);
  }

  void run(const Launch& launch) const override {
    if (op_.is_complex) {
      if (const ThinComplexProduct thin(machine_, op_, launch); thin.suits()) return thin.run();
    } else {
      if (suits_dot_products(launch)) return run_dot_products(launch);
      if (run_if_small(launch)) return;
    }
    const Team team = team_for(launch);
    const GemmRoom room = room_for(launch);
    const bool swapped = is_better_transposed(launch);
    const Destination whole = oriented(launch, 0, swapped);
    // Partial sums can't go where c still has to be read, nor can a tile's that reaches over the diagonal.
    const bool overwrites_c = op_.epilogue.has_c && whole.c.data == whole.out.data;
    const bool sums_in_result = room.partial_side == 0 || (whole.out.column_stride == parts_ && !overwrites_c &&
                                                           op_.triangle == backends::ops::Triangle::kFull);
    Shape shape(launch.out);
    if (swapped) std::swap(shape.rows, shape.columns);
    const bool is_uneven = team.size() > 1 && !whole.triangle.covers(shape.rows, shape.columns);
    const int64_t shares = team.size() * (is_uneven ? kTriangleBlocksEach : 1);
    // The longest rows come first, so that the last tasks are short.
    const bool from_bottom = is_uneven && whole.triangle.contains(shape.rows, 0);
    const Grid grid = sums_in_result
                          ? cut(shape, shares, room.a_rows, kMostBlockColumns)
                          : cut(shape, shares, lesser(room.a_rows, room.partial_side), room.partial_side);

    team.run(launch, grid.count(), [&](int64_t task, char* scratch) {
      const auto [batch, row, column] = grid[from_bottom ? grid.count() - 1 - task : task];
      const Destination to = oriented(launch, batch, swapped).block(row, column, grid.height(), grid.width());
      if (to.is_untouched()) return;
      auto* packed_a = reinterpret_cast<double*>(scratch);
      double* packed_b = packed_a + room.a_rows * room.run_k;
      const Matrix spare{packed_b + room.b_rows * room.run_k, grid.height(), parts_ * grid.width(),
                         parts_ * grid.width(), 1};
      const Matrix in_result = op_.is_complex ? interleaved(to.out) : to.out;
      const BlockProduct product{kernels_,   packed_a, packed_b, room.b_rows, sums_in_result ? in_result : spare,
                                 to.triangle};
      multiply(product, matrix_of(swapped ? launch.b : launch.a, batch).row_block(row, grid.height()),
               matrix_of(swapped ? launch.a : launch.b, batch).row_block(column, grid.width()), to, swapped);
    });
  }

 private:
  void multiply(const BlockProduct& product, const Matrix& a, const Matrix& b, const Destination& to,
                bool swapped) const {
    const int64_t width = kernels_.tile_columns;
    if (!op_.is_complex) {
      return product.run(a, b, [&](int64_t i, int64_t j, const double* sums) {
        prefetch_c(to.block(i, j + width, kernels_.tile_rows, width));
        kernels_.store(sums, width, nullptr, to.block(i, j, kernels_.tile_rows, width));
      });
    }
    const ComplexBlockProduct complex{product,
                                      swapped ? numerics::Conjugation{op_.conj_b, op_.conj_a} : op_.conjugation};
    complex.run(a, b, [&](int64_t i, int64_t j, const double* sums) {
      prefetch_c(to.block(i, j + width / 2, kernels_.tile_rows, width / 2));
      store_complex(kernels_, sums, width, nullptr, to.block(i, j, kernels_.tile_rows, width / 2));
    });
  }

  // The next tile's c arrives while that is multiplied. With a short k, waiting for it would take nearly as long.
  void prefetch_c(const Destination& tile) const {
    const int64_t doubles = parts_ * tile.c.columns;
    if (!tile.epilogue.has_c || tile.c.column_stride != parts_ || doubles <= 0) return;
    for (int64_t i = 0; i < tile.c.rows; ++i) {
      const double* row = &tile.c(i, 0);
      for (int64_t j = 0; j < doubles; j += kLineBytes / kDouble) __builtin_prefetch(row + j, 0, 2);
      __builtin_prefetch(row + doubles - 1, 0, 2);
    }
  }

  // Strides are not known yet, so either side of the result may end up as the rows.
  GemmRoom room_for(const Launch& launch) const {
    const Shape shape(launch.out);
    const int64_t side = round_up(parts_ * greater(shape.rows, shape.columns), kMostTileColumns);
    const int64_t third = kProductBudget / kDouble / machine_.threads / 3;
    const int64_t cached = machine_.cache_bytes / 2 / kDouble;
    // An update in place always sums in the square, so there it is as large as a block, to pack the operands less
    // often.
    const int64_t most_sums = kMostBlockRows * (op_.epilogue.has_c ? kMostBlockRows : kRunK);
    const auto square = static_cast<int64_t>(std::sqrt(lesser(third, most_sums)));
    return {
        .run_k = lesser(parts_ * launch.sizes.k, kRunK),
        .a_rows = lesser(side, whole_units(lesser(third / kRunK, kMostBlockRows), kernels_.tile_rows)),
        .b_rows = lesser(side, whole_units(lesser(third, cached) / kRunK, kernels_.tile_columns)),
        .partial_side = parts_ * launch.sizes.k > kRunK ? lesser(side, whole_units(square, kMostTileColumns)) : 0,
    };
  }

  Team team_for(const Launch& launch) const {
    const Shape shape(launch.out);
    const double per_term = static_cast<double>(shape.entries()) / (2 * kernels_.lanes) +
                            static_cast<double>(shape.batches * (shape.rows + shape.columns));
    return {machine_, per_term * static_cast<double>(parts_ * parts_ * launch.sizes.k + 8),
            room_for(launch).doubles() * kDouble, kProductBudget};
  }

  Destination oriented(const Launch& launch, int64_t batch, bool swapped) const {
    const Destination to = destination_of(launch, op_.epilogue, batch, backends::triangle_of(op_, launch));
    return swapped ? to.transposed() : to;
  }

  // Weighs the padding of thin tiles against storing entries one at a time. The bits are the same either way.
  bool is_better_transposed(const Launch& launch) const {
    const auto cycles = [&](const Matrix& out) {
      constexpr double kScatteredStore = 4;
      const int64_t padded =
          round_up(out.rows, kernels_.tile_rows) * round_up(out.columns, kernels_.tile_columns / parts_);
      // Padding alone is not worth a transposition unless it is large, hence the second term.
      const double scattered = kScatteredStore + static_cast<double>(launch.sizes.k) / (16 * kernels_.lanes);
      return static_cast<double>(padded) * static_cast<double>(launch.sizes.k) / (2 * kernels_.lanes) +
             (out.column_stride == parts_ ? 0 : scattered * static_cast<double>(out.rows * out.columns));
    };
    const Matrix out = matrix_of(launch.out, 0);
    return cycles(out.transposed()) < cycles(out);
  }

  Grid cut(const Shape& shape, int64_t threads, int64_t most_rows, int64_t most_columns) const {
    return soonest_grid(shape, threads, {most_rows, kernels_.tile_rows},
                        {most_columns / parts_, kernels_.tile_columns / parts_}, kernels_.lanes);
  }

  bool run_if_small(const Launch& launch) const {
    // A second thread starts to pay at about this many multiply-adds, and both operands still fit the first cache.
    constexpr double kMostSmallWork = 64 * 64 * 64;
    const kc_operand& out = launch.out;
    const int64_t size_k = launch.sizes.k;
    if (size_k > kRunK ||
        static_cast<double>(Shape(out).entries()) * static_cast<double>(size_k + 1) > kMostSmallWork)
      return false;
    const bool swapped = out.strides[2] != 1;
    const kc_operand& along_rows = swapped ? launch.a : launch.b;
    if (size_k == 0 || along_rows.strides[1] != 1 || along_rows.shape[1] < kernels_.lanes) return false;
    for (int64_t batch = 0; batch < out.shape[0]; ++batch) {
      kernels_.multiply_small(matrix_of(swapped ? launch.b : launch.a, batch), matrix_of(along_rows, batch),
                              oriented(launch, batch, swapped));
    }
    return true;
  }

  // With so few uses of each entry, packing would take longer than the product.
  static bool suits_dot_products(const Launch& launch) {
    const Shape shape(launch.out);
    return lesser(shape.rows, shape.columns) <= 2 && launch.sizes.k >= 32 && launch.a.strides[2] == 1 &&
           launch.b.strides[2] == 1;
  }

  void run_dot_products(const Launch& launch) const {
    constexpr int64_t kSide = 8;
    const Grid grid(Shape(launch.out), kSide, kSide);
    team_for(launch).run(launch, grid.count(), [&](int64_t task, char*) {
      const auto [batch, row, column] = grid[task];
      const Matrix a = matrix_of(launch.a, batch).row_block(row, kSide);
      const Matrix b = matrix_of(launch.b, batch).row_block(column, kSide);
      double sums[kSide * kSide];
      for (int64_t i = 0; i < a.rows; ++i) {
        for (int64_t j = 0; j < b.rows; ++j) sums[i * kSide + j] = kernels_.dot(&a(i, 0), &b(j, 0), a.columns);
      }
      kernels_.store(sums, kSide, nullptr, oriented(launch, batch, false).block(row, column, kSide, kSide));
    });
  }

  const int64_t parts_ = op_.is_complex ? 2 : 1;  // the doubles of an entry
};

}  // namespace

std::unique_ptr<Operation> make_gemm(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Gemm>(machine, op);
}

}  // namespace kernelc::cpu
