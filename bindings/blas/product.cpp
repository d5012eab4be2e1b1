#include "bindings/blas/product.hpp"

#include <algorithm>
#include <complex>
#include <cstring>

namespace kernelc::blas {
namespace {

bool has_contiguous_columns(const MatrixArgument& matrix, Order order) {
  return (order == Order::kColumnMajor) == (matrix.operation == Operation::kPlain);
}

template <class Number>
Number number_at(const double* place, bool conjugate = false) {
  if constexpr (std::is_same_v<Number, double>) {
    return *place;
  } else {
    return {place[0], conjugate ? -place[1] : place[1]};
  }
}

template <class Number>
void multiply_as(const Product& product) {
  for (int64_t column = 0; column < product.n; ++column) {
    for (int64_t row = 0; row < product.m; ++row) {
      if (!product.holds(row, column)) continue;
      Number sum = 0;
      for (int64_t term = 0; term < product.k; ++term) {
        sum += number_at<Number>(product.a.at(row, term), product.a.conjugate) *
               number_at<Number>(product.b.at(term, column), product.b.conjugate);
      }
      double* entry = product.c.at(row, column);
      sum *= number_at<Number>(product.alpha);
      if (product.reads_c()) sum += number_at<Number>(product.beta) * number_at<Number>(entry);
      std::memcpy(entry, &sum, sizeof sum);
    }
  }
}

}  // namespace

Product Product::block(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
  Product block = *this;
  block.m = rows;
  block.n = columns;
  block.a = a.from(0, row, 0);
  block.b = b.from(0, 0, column);
  block.c = c.from(0, row, column);
  block.part = Part::kAll;
  return block;
}

Product Product::transposed() const {
  Product other = *this;
  std::swap(other.m, other.n);
  other.a = b.transposed();
  other.b = a.transposed();
  other.c = c.transposed();
  return other;
}

std::vector<Product> Product::pieces() const {
  if (part != Part::kAll) {
    const int64_t half = n / 2;
    std::vector all{block(0, 0, half, half), block(half, half, n - half, n - half),
                    part == Part::kUpper ? block(0, half, half, n - half) : block(half, 0, n - half, half)};
    all[0].part = all[1].part = part;
    return all;
  }
  if (batches == 1 && m > n) return {block(0, 0, m / 2, n), block(m / 2, 0, m - m / 2, n)};
  if (batches == 1) return {block(0, 0, m, n / 2), block(0, n / 2, m, n - n / 2)};
  auto [first, second] = std::pair(*this, *this);
  first.batches = batches / 2;
  second.batches -= first.batches;
  for (Matrix* matrix : {&second.a, &second.b, &second.c}) *matrix = matrix->from(first.batches, 0, 0);
  return {first, second};
}

void multiply_plainly(const Product& product) {
  if (product.width == 1) return multiply_as<double>(product);
  multiply_as<std::complex<double>>(product);
}

int GemmArguments::first_illegal() const {
  const auto is_short = [&](const MatrixArgument& matrix, int64_t rows, int64_t columns) {
    return matrix.leading < std::max<int64_t>(has_contiguous_columns(matrix, order) ? rows : columns, 1);
  };
  if (a.operation == Operation::kInvalid) return 1;
  if (b.operation == Operation::kInvalid) return 2;
  if (m < 0) return 3;
  if (n < 0) return 4;
  if (k < 0) return 5;
  if (is_short(a, m, k)) return 8;
  if (is_short(b, k, n)) return 10;
  return is_short(c, m, n) ? 13 : 0;
}

Product GemmArguments::product() const {
  const auto view = [&](const MatrixArgument& given) {
    const Matrix by_columns{static_cast<double*>(const_cast<void*>(given.data)), width, width * given.leading,
                            width * given.batch_stride, width == 2 && given.operation == Operation::kAdjoint};
    return has_contiguous_columns(given, order) ? by_columns : by_columns.transposed();
  };
  return {width,
          1,
          m,
          n,
          k,
          view(a),
          view(b),
          view(c),
          static_cast<const double*>(alpha),
          static_cast<const double*>(beta)};
}

}  // namespace kernelc::blas
