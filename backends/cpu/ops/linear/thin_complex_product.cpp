#include "backends/cpu/ops/linear/thin_complex_product.hpp"

#include <algorithm>

#include "backends/common/triangle.hpp"
#include "backends/cpu/mainloop/destination.hpp"
#include "backends/cpu/ops/linear/complex_product.hpp"
#include "backends/cpu/ops/linear/thin_kernels.hpp"

namespace kernelc::cpu {
namespace {

constexpr int64_t kMostVectors = 4;
constexpr int64_t kLeastTerms = 8;
// A task's rows. Where they are contiguous it takes more, so that it reads long runs.
constexpr int64_t kRowsAlongK = 64;
constexpr int64_t kContiguousRows = 256;
constexpr int64_t kCopiedTerms = 1024;
constexpr int64_t kSumStride = 2 * kContiguousRows;
constexpr int64_t kSums = 2 * kMostVectors * kSumStride;
constexpr int64_t kScratchDoubles = kSums + 4 * kMostVectors * kCopiedTerms;

// As [2 vector + the result's part][2 term + the other operand's part], with the signs of those terms.
Matrix expanded(const Matrix& vectors, numerics::Conjugation conjugation, double* to) {
  const Matrix copy{to, 2 * vectors.rows, 2 * vectors.columns, 2 * vectors.columns, 1};
  for (int64_t row = 0; row < copy.rows; ++row) {
    const int part = static_cast<int>(row % 2);
    const double first_sign = conjugation.negates(part, 0) ? -1 : 1;
    const double second_sign = conjugation.negates(part, 1) ? -1 : 1;
    for (int64_t t = 0; t < vectors.columns; ++t) {
      const double* entry = &vectors(row / 2, t);
      copy(row, 2 * t) = first_sign * entry[part];
      copy(row, 2 * t + 1) = second_sign * entry[1 - part];
    }
  }
  return copy;
}

// As [2 vector + part][term].
Matrix separated(const Matrix& vectors, double* to) {
  const Matrix copy{to, 2 * vectors.rows, vectors.columns, vectors.columns, 1};
  for (int64_t row = 0; row < copy.rows; ++row) {
    for (int64_t t = 0; t < vectors.columns; ++t) copy(row, t) = (&vectors(row / 2, t))[row % 2];
  }
  return copy;
}

}  // namespace

ThinComplexProduct::ThinComplexProduct(const Machine& machine, const backends::GemmOp& op,
                                       const backends::GemmOp::Launch& launch)
    : machine_(machine),
      op_(op),
      launch_(launch),
      is_swapped_(launch.sizes.m < launch.sizes.n),
      large_(is_swapped_ ? launch.b : launch.a),
      vectors_(is_swapped_ ? launch.a : launch.b),
      team_(machine, 2 * static_cast<double>(Shape(large_).entries()), kScratchDoubles * kDouble) {}

bool ThinComplexProduct::suits() const {
  return vectors_.shape[1] <= kMostVectors && launch_.sizes.k >= kLeastTerms &&
         (large_.strides[1] == 1 || large_.strides[2] == 1);
}

void ThinComplexProduct::run() const {
  const Shape shape(large_);
  const Grid grid(shape, large_.strides[2] == 1 ? kRowsAlongK : kContiguousRows, shape.columns);
  team_.run(launch_, grid.count(), [&](int64_t task, char* scratch) {
    const Grid::Place at = grid[task];
    const Destination whole = destination_of(launch_, op_.epilogue, at.batch, backends::triangle_of(op_, launch_));
    multiply(matrix_of(large_, at.batch).row_block(at.row, grid.height()), matrix_of(vectors_, at.batch),
             (is_swapped_ ? whole.transposed() : whole).block(at.row, 0, grid.height(), kMostVectors),
             reinterpret_cast<double*>(scratch));
  });
}

void ThinComplexProduct::multiply(const Matrix& large, const Matrix& vectors, const Destination& to,
                                  double* scratch) const {
  const ThinKernels& loops = thin_kernels(machine_);
  const numerics::Conjugation conjugation =
      is_swapped_ ? numerics::Conjugation{op_.conj_b, op_.conj_a} : op_.conjugation;
  const bool is_along_k = large.column_stride == 2;
  const Matrix sums{scratch, 2 * vectors.rows, kSumStride, kSumStride, 1};
  std::fill_n(sums.data, sums.rows * kSumStride, 0.0);
  for (int64_t term = 0; term < large.columns; term += kCopiedTerms) {
    const Matrix some = large.column_block(term, kCopiedTerms);
    const Matrix factors = vectors.column_block(term, kCopiedTerms);
    if (is_along_k) {
      loops.multiply_along_k(interleaved(some), expanded(factors, conjugation, scratch + kSums), sums.data,
                             kSumStride);
    } else {
      loops.multiply_along_rows(interleaved(some.transposed()).transposed(), separated(factors, scratch + kSums),
                                sums.data, kSumStride);
    }
  }
  // Along the rows, each part of an entry has two sums: one for each part of the large operand.
  const auto total = [&](int64_t row, int64_t vector, int part) {
    if (is_along_k) return sums(2 * vector + part, row);
    double both = 0;
    for (const int own : {0, 1}) {
      const double sum = sums(2 * vector + (own ^ part), 2 * row + own);
      both += conjugation.negates(part, own) ? -sum : sum;
    }
    return both;
  };
  double* products = scratch + kSums;
  for (int64_t row = 0; row < large.rows; ++row) {
    for (int64_t i = 0; i < sums.rows; ++i)
      products[row * sums.rows + i] = total(row, i / 2, static_cast<int>(i % 2));
  }
  store_complex(*machine_.path.kernels, products, sums.rows, nullptr, to);
}

}  // namespace kernelc::cpu
