#include "bindings/blas/call.hpp"

#include <algorithm>

namespace kernelc::blas {
namespace {

Call block_of_product(Call call, int64_t row, int64_t column, int64_t rows, int64_t columns) {
  call.a = call.a.block(row, 0, rows, call.a.columns);
  call.b = call.b.block(0, column, call.b.rows, columns);
  call.c = call.c.block(row, column, rows, columns);
  return call;
}

std::vector<Call> halves_of_batch(const Call& call) {
  std::vector halves{call, call};
  halves[0].batches = call.batches / 2;
  halves[1].batches -= halves[0].batches;
  for (Matrix* matrix : {&halves[1].a, &halves[1].b, &halves[1].c})
    matrix->data += halves[0].batches * matrix->batch_stride;
  return halves;
}

// A triangle is a rectangle and two smaller triangles. A symmetric operand stays whole.
std::vector<Call> pieces_of_product(const Call& call) {
  const int64_t m = call.c.rows;
  const int64_t n = call.c.columns;
  const auto block = [&](auto... place) { return block_of_product(call, place...); };
  const int64_t half = n / 2;
  if (call.c.part != Part::kAll && n > 1) {
    return {block(0, 0, half, half), block(half, half, n - half, n - half),
            call.c.part == Part::kUpper ? block(0, half, half, n - half) : block(half, 0, n - half, half)};
  }
  const bool can_cut_rows = m > 1 && call.a.part == Part::kAll;
  const bool can_cut_columns = n > 1 && call.b.part == Part::kAll;
  if (can_cut_rows && (m > n || !can_cut_columns)) return {block(0, 0, m / 2, n), block(m / 2, 0, m - m / 2, n)};
  if (can_cut_columns) return {block(0, 0, m, half), block(0, half, m, n - half)};
  return {};
}

}  // namespace

Matrix Matrix::transposed() const {
  Matrix other = *this;
  std::swap(other.rows, other.columns);
  std::swap(other.row_stride, other.column_stride);
  if (part != Part::kAll) other.part = part == Part::kUpper ? Part::kLower : Part::kUpper;
  return other;
}

Matrix Matrix::block(int64_t row, int64_t column, int64_t height, int64_t width) const {
  Matrix block = *this;
  block.data = at(row, column);
  block.rows = height;
  block.columns = width;
  if (row != column || height != width) static_cast<Structure&>(block) = {.conjugate = conjugate};
  return block;
}

int64_t Call::pivot_count() const { return kind == Kind::kLu ? std::min(a.rows, a.columns) : 0; }

double Call::multiply_adds() const {
  const auto m = static_cast<double>(a.rows);
  const auto k = static_cast<double>(a.columns);
  double count = m * k * static_cast<double>(c.columns);
  if (kind == Kind::kRank2Update) count *= 2;
  if (c.part != Part::kAll || kind == Kind::kTriangularMultiply || kind == Kind::kTriangularSolve) count /= 2;
  if (factors) {
    const double steps = std::min(m, k);
    count += (m * k - (m + k) * steps / 2 + steps * steps / 3) * steps / (kind == Kind::kCholesky ? 2 : 1);
  }
  return count * width * width * static_cast<double>(batches);
}

bool Call::simplify() {
  if (batches == 0 || (factors ? a : c).is_empty()) return false;
  const bool has_no_alpha = alpha.data != nullptr && !has_scalars_on_device && alpha.equals(0);
  if (a.columns != 0 && !has_no_alpha) return true;
  static constexpr double kZero[2] = {};
  if (has_scalars_on_device) return true;
  if (!is_product()) beta = {kZero};
  if (beta.equals(1)) return false;
  kind = Kind::kProduct;
  alpha = {kZero};
  a = {.rows = c.rows};
  b = {.columns = c.columns};
  return true;
}

Call Call::transposed() const {
  Call other = *this;
  other.a = b.transposed();
  other.b = a.transposed();
  other.c = c.transposed();
  return other;
}

std::vector<Call> Call::pieces() const {
  if (batches > 1) return halves_of_batch(*this);
  if (kind == Kind::kProduct) return pieces_of_product(*this);
  if (is_product() || factors || c.columns <= 1) return {};
  // Each right-hand side is solved for by itself.
  const int64_t half = c.columns / 2;
  std::vector halves{*this, *this};
  halves[0].c = c.block(0, 0, c.rows, half);
  halves[1].c = c.block(0, half, c.rows, c.columns - half);
  return halves;
}

}  // namespace kernelc::blas
