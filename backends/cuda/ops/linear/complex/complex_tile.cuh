// One tile of a complex product on the FP64 tensor cores.
//
// The stages hold both operands interleaved, so a slice of k is two complex terms. Multiplying a by b, with the
// sign of some terms changed, gives the real parts. Doing so with b's two parts swapped gives the imaginary ones.
#pragma once

#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/ops/linear/complex/arguments.hpp"

namespace kernelc::cuda {

// On the integer units, since some GPUs have few FP64 ones.
KC_HD double with_sign_flipped(double x, bool flips) {
  return numerics::double_from(numerics::bits_of(x) ^ (flips ? uint64_t{1} << 63 : 0));
}

KC_HD void write_complex(const Results& results, int64_t matrix, int64_t row, int64_t column, double real,
                         double imaginary) {
  const numerics::Epilogue& epilogue = results.epilogue;
  const double c_real = epilogue.has_c ? results.c.at(matrix, row, column)[0] : 0.0;
  const double c_imaginary = epilogue.has_c ? results.c.at(matrix, row, column)[1] : 0.0;
  double* out = results.out.at(matrix, row, column);
  out[0] = epilogue.apply(real, c_real);
  out[1] = epilogue.apply(imaginary, c_imaginary);
}

// A *product* of mma_loop.cuh. A band has the blocks of the real parts, and then those of the imaginary ones.
template <class Shape>
struct ComplexProduct : WarpTile<double, Shape> {
  using Place = WarpTile<double, Shape>;
  using Band = SumFragment<double, 2 * Place::kBlocksAcross>;

  struct Slice {
    F64Operand::Fragment a[Place::kBands];
    F64Operand::Fragment b[2][Place::kBlocksAcross / 2];  // for each part of the result
  };

  // A lane holds the same part of a's entries in every slice.
  KC_HD explicit ComplexProduct(numerics::Conjugation conjugation)
      : negates{conjugation.negates(0, lane_index() % 2), conjugation.negates(1, lane_index() % 2)} {}

  template <class Visit>
  KC_HD void with_reader(const Visit& visit) const {
    visit([&](uint32_t stage, int half) {
      Slice slice;
      read_fragments<F64Operand>(stage + this->row * kStepBytes, F64Operand::offset_a(lane_index()), half, slice.a);
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        read_fragments<F64Operand>(stage + Shape::kBytesOfA + this->column * kStepBytes,
                                   F64Operand::offset_b(lane_index() ^ part), half, slice.b[part]);
      }
      return slice;
    });
  }

  KC_HD void multiply(const Slice& slice, int /*half*/, Band (&bands)[Place::kBands]) const {
#pragma unroll
    for (int part = 0; part < 2; ++part) {
      Place::for_each_block([&](int i, int j) {
        const double b = with_sign_flipped(slice.b[part][j / 2].halves[j % 2], negates[part]);
        F64Operand::multiply(bands[i].blocks[part * Place::kBlocksAcross + j], slice.a[i], {{b, b}}, 0);
      });
    }
  }

  bool negates[2];
};

// Writes those entries of a tile for which wanted(row, column) holds.
template <class Wanted>
struct ComplexEpilogue {
  const Results& results;
  const Tile& tile;
  int rows;
  int columns;
  Wanted wanted;

  template <class Band>
  KC_HD void operator()(int first_row, int first_column, const Band& sums) const {
    constexpr int kEntries = Band::kInRow / 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + Band::row(half);
#pragma unroll
      for (int i = 0; i < kEntries; ++i) {
        const int column = first_column + Band::column(i);
        if (row < rows && column < columns && wanted(row, column)) {
          write_complex(results, tile.matrix, tile.row + row, tile.column + column, sums.at(half, i),
                        sums.at(half, kEntries + i));
        }
      }
    }
  }
};

// The tile is a SmallF64Tile of complex entries. It multiplies as much for each byte that it loads as a large real
// one.
template <class Wanted>
KC_HD void multiply_complex_tile(const GemmArguments& gemm, numerics::Conjugation conjugation, const Tile& tile,
                                 const Wanted& wanted) {
  using Shape = SmallF64Tile;
  using Loader = StridedLoader<Shape::kRows, Shape::kThreads, 2>;
  static_assert(Shape::kRows == Shape::kColumns);
  const Extent& extent = gemm.results.extent;
  const int rows = places_inside(tile.row, Shape::kRows, extent.m);
  const int columns = places_inside(tile.column, Shape::kColumns, extent.n);
  MmaLoop<ComplexProduct<Shape>, Shape, Loader, Loader>({gemm.a, tile.matrix, tile.row, extent.m, gemm.size_k},
                                                        {gemm.b, tile.matrix, tile.column, extent.n, gemm.size_k},
                                                        ComplexProduct<Shape>(conjugation))
      .run(divide_up(gemm.size_k, Loader::kStepK), rows, columns,
           [&] { return ComplexEpilogue<Wanted>{gemm.results, tile, rows, columns, wanted}; });
}

}  // namespace kernelc::cuda
